// One video over time: a lane each for sound and picture.

const LANE = { left: 52, right: 58, height: 46, pitch: 60 };
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];

function drawTimeline(video, scores, stretches, width, player, play) {
  const x = (seconds) => LANE.left + (width - LANE.left - LANE.right) * Math.min(1, seconds / video.seconds);
  const box = ({ start, end }) => ({ x: x(start), width: Math.max(3, x(end) - x(start)) });
  const playable = (kind, span, place, hint) =>
    svg("rect", { class: kind, rx: 2, ...box(span), ...place, onclick: () => play(span) }, svg("title", {}, hint));

  const lanes = Object.entries(STREAMS).map(([modality, name], index) => {
    const whole = { ...box({ start: 0, end: video.seconds }), y: 0, height: LANE.height };
    const seek = ({ clientX, target }) => {
      const bounds = target.getBoundingClientRect();
      play({ modality, start: (video.seconds * (clientX - bounds.left)) / bounds.width, end: Infinity });
    };
    return svg(
      "g",
      { class: modality, transform: `translate(0 ${index * LANE.pitch})` },
      svg("text", { class: "name", x: 0, y: LANE.height / 2 + 4 }, name),
      svg("rect", { class: "lane", rx: 3, ...whole, onclick: seek }),
      drawScores(scores[index] ?? "", (share) => x(share * video.seconds)),
      drawProbability(video[modality], width),
      stretches
        .filter((segment) => segment.modality === modality)
        .map((segment) => playable(segment.isFlagged ? "segment" : "candidate", segment, { y: 0, height: LANE.height }, `Play ${during(segment)}`)),
      (video.truth?.segments ?? [])
        .filter((span) => span.modality === modality || span.modality === "unstated")
        .map((span) => playable("truth", span, { y: LANE.height + 3, height: 6 }, `Labelled forged, ${during(span)}`)),
    );
  });

  const step = TICK_SECONDS.find((seconds) => video.seconds / seconds <= (width - LANE.left - LANE.right) / 55) ?? video.seconds;
  const ticks = Array.from({ length: Math.floor((0.97 * video.seconds) / step) + 1 }, (_, n) => {
    const text = video.seconds < 60 ? `${Number((n * step).toFixed(1))} s` : clock(n * step);
    return caption(text, x(n * step), 2 * LANE.pitch + 9);
  });
  const playhead = line("playhead", 0, -3, 0, 2 * LANE.pitch - 6);
  playhead.setAttribute("visibility", "hidden");
  player.onTime = (seconds) => fill(playhead, { visibility: "visible", transform: `translate(${x(seconds)})` }, []);
  const viewBox = `0 0 ${width} ${2 * LANE.pitch + 12}`;
  return svg("svg", { class: "timeline", viewBox, role: "img", "aria-label": "Scores over time" }, lanes, ticks, playhead);
}

// A stream's probability as a bar beside its lane, and the threshold that the bar must pass.
function drawProbability(value, width) {
  if (value === null) return null;
  const [x, y] = [width - LANE.right + 8, (share) => LANE.height * (1 - share)];
  return svg(
    "g",
    {},
    svg("rect", { class: "gauge", x, width: 12, y: 0, height: LANE.height }),
    svg("rect", { class: "mark probability", x, width: 12, y: y(value), height: LANE.height - y(value) }),
    line("threshold", LANE.left, y(constants.threshold), x + 15, y(constants.threshold)),
    caption(probability(value), width, LANE.height / 2 + 4, "end"),
  );
}

// A character stands for a score, and a space for no evidence.
function drawScores(text, x) {
  return [...text.matchAll(/ +|[^ ]+/g)].map(({ 0: run, index }) => {
    const at = (offset) => x((index + offset) / text.length);
    const [left, right] = [at(0), at(run.length)];
    if (run[0] === " ") {
      if (right - left < 4) return null;
      const gap = svg("rect", { class: "gap", x: left, width: right - left, y: 0, height: LANE.height });
      return svg("g", {}, gap, right - left > 80 && caption("no evidence", (left + right) / 2, LANE.height / 2 + 4));
    }
    const points = [...run].map((character, offset) => {
      const score = (character.charCodeAt(0) - constants.lowestCode) / constants.nLevels;
      return `${at(offset + 0.5)},${LANE.height * (1 - score)}`;
    });
    return svg("polygon", { class: "scores", points: `${left},${LANE.height} ${points.join(" ")} ${right},${LANE.height}` });
  });
}

// The same at a glance, for a row of the table.
function drawStrip(video) {
  const percent = (seconds) => (100 * seconds) / video.seconds;
  const marks = video.segments.map(({ modality, start, end }) => {
    const width = `${Math.max(1.5, percent(end - start))}%`;
    return svg("rect", { class: `mark ${modality}`, x: `${percent(start)}%`, width, y: modality === "audio" ? 0 : 7, height: 7 });
  });
  return svg("svg", { class: "strip", role: "img", "aria-label": `${marks.length} flagged` }, marks);
}
