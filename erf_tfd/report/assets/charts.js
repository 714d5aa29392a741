// The run as a whole: the spread of its scores and, with labels, how good they are.

const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const caption = (text, x, y, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);

function drawHistogram(videos) {
  const [width, top, bottom, nBins] = [320, 16, 70, 40];
  const bins = Array.from({ length: nBins }, () => ({ real: 0, fake: 0 }));
  for (const { score, verdict } of videos) {
    if (score !== null) bins[Math.min(nBins - 1, Math.floor(score * nBins))][verdict]++;
  }
  const tallest = Math.max(...bins.map(({ real, fake }) => real + fake));
  if (!tallest) return;
  const bars = bins.map((bin, index) => {
    let y = bottom;
    return Object.entries(bin).filter(([, n]) => n).map(([verdict, n]) => {
      const height = Math.max(2, (n / tallest) * (bottom - top));
      const box = { x: (index * width) / nBins, y: (y -= height), width: width / nBins - 1, height };
      const hint = `${count(n)} ${verdict}, from ${index / nBins} to ${(index + 1) / nBins}`;
      return svg("rect", { class: `mark ${verdict}`, ...box }, svg("title", {}, hint));
    });
  });
  const x = constants.threshold * width;
  find("#histogram").append(
    svg(
      "svg",
      { viewBox: `0 0 ${width} 86`, role: "img", "aria-label": "The number of videos by probability" },
      line("grid", 0, bottom, width, bottom),
      bars,
      line("guide", x, top - 3, x, bottom),
      caption(`flagged above ${probability(constants.threshold)}`, x, 8, x > width / 2 ? "end" : "start"),
      caption("0", 0, 84, "start"),
      caption("videos by probability", width / 2, 84),
      caption("1", width, 84, "end"),
    ),
  );
}

function drawCurve(figure, { title, across, up, points, chance, point, reading }) {
  const x = (value) => 42 + 200 * value;
  const y = (value) => 166 - 160 * value;
  const ticks = [0, 0.5, 1].map((tick) => [
    line("grid", x(tick), y(0), x(tick), y(1)),
    line("grid", x(0), y(tick), x(1), y(tick)),
    caption(`${tick}`, x(tick), y(0) + 14),
    caption(`${tick}`, x(0) - 5, y(tick) + 4, "end"),
  ]);
  figure.append(
    html("figcaption", {}, title),
    svg(
      "svg",
      { viewBox: "0 0 250 198", role: "img", "aria-label": title },
      ticks,
      line("guide", x(0), y(chance[0]), x(1), y(chance[1])),
      svg("polyline", { class: "curve", points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }),
      point[1] !== null && svg("circle", { class: "operating-point", cx: x(point[0]), cy: y(point[1]), r: 4.5 }),
      caption(across, x(0.5), 195),
      svg("g", { transform: `translate(10 ${y(0.5)}) rotate(-90)` }, caption(up, 0, 0)),
    ),
    html("p", { class: "hint" }, reading),
  );
}

function showEvaluation({ labels, protocol, threshold, metrics, curves, truth }) {
  find("#measured").hidden = false;
  const nLabelled = count(truth.filter(Boolean).length);
  find("#labels").textContent =
    `${labels} · ${nLabelled} videos · the ${protocol} protocol · accuracy to F1 at ${probability(threshold)}`;
  for (const [key, value] of Object.entries(metrics)) {
    const name = key.replace(/^(auc|ap|ar|f1)\b/, (short) => short.toUpperCase());
    find("#metrics").append(html("div", {}, html("dt", {}, name), html("dd", {}, probability(value))));
  }
  if (!curves) return find("#roc").append(html("p", { class: "hint" }, "Curves need both real and fake videos."));
  const { falseAlarms, recall, precision } = curves.operatingPoint;
  const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
  const at = `● At ${probability(threshold)}:`;
  drawCurve(find("#roc"), {
    title: "ROC",
    across: "share of real videos flagged",
    up: "share of fakes flagged",
    points: curves.roc,
    chance: [0, 1],
    point: [falseAlarms, recall],
    reading: `${at} ${percent(recall)} of fakes, and ${percent(falseAlarms)} of real videos`,
  });
  drawCurve(find("#precision-recall"), {
    title: "Precision and recall",
    across: "recall: share of fakes flagged",
    up: "precision: flags that are right",
    points: curves.precisionRecall,
    chance: [curves.shareFake, curves.shareFake],
    point: [recall, precision],
    reading: precision === null ? `${at} nothing is flagged` : `${at} ${percent(precision)} of the flags are right`,
  });
}
