// The chosen video: why it got its verdict, its player, its timeline, its segments and its marks.

const MOST_LIVE_THUMBNAILS = 6;
const WHOLE = { start: 0, end: Infinity };
let shown = null;

async function showDetail(name, video, table) {
  const panel = find("#detail");
  shown?.player?.close();
  const own = (shown = { name });
  if (!video) return panel.replaceChildren(name && html("p", {}, `This report has no video named ${name}.`));

  // Keys that are pressed before the details are unpacked count too.
  const opening = fillDetail(own, video, table);
  own.play = async (step) => (await opening)?.play(step);
  own.mark = async (mark, isOfSegment) => (isOfSegment ? (await opening)?.mark(mark) : video.verdict !== "failed" && marks.toggle(video, mark));
}

async function fillDetail(own, video, table) {
  const copies = table.videos.filter((other) => other.content === video.content && other !== video && !other.isRemoved);
  const original = copies.find(({ name }) => name === video.duplicateOf);
  const detail = await detailOf(video);
  const { previews } = original ? await detailOf(original) : detail;
  if (shown !== own) return null;

  const panel = find("#detail");
  const hadFocus = panel.contains(document.activeElement) && document.activeElement.id;
  const title = html("div", { class: "title" }, html("h2", {}, video.name.split("/").at(-1)), video.isNew && badge("new"), badge(video.verdict));
  const step = (id, by, text) => html("button", { id, onclick: () => table.choose(table.place + by) }, text);
  const isFailed = video.verdict === "failed";
  const marking = !isFailed && markButtons("Mark the video", () => marks.of(video).mark, (mark) => marks.toggle(video, mark));
  panel.replaceChildren(
    html("div", {}, title, html("p", { class: "facts" }, detail.source), describeCopies(original, copies, table)),
    html("p", { id: "why" }, explainVerdict(video)),
    html("div", { class: "actions" }, marking.node, step("previous-video", -1, "‹ Previous"), step("next-video", 1, "Next ›")),
  );
  if (hadFocus) document.getElementById(hadFocus)?.focus({ preventScroll: true });
  if (isFailed) return null;

  const stretches = listStretches(video, detail, previews);
  let current = stretches.reduce((a, b) => (b.isFlagged === a.isFlagged && b.score > a.score ? b : a), stretches[0]);
  const player = (own.player = new Player(video, detail, current ?? WHOLE));
  const play = (stretch) => {
    if (stretches.includes(stretch)) current = stretch;
    own.showMarks();
    player.play(stretch);
  };
  const cards = stretches.map((stretch, index) => segmentCard(video, stretch, index < MOST_LIVE_THUMBNAILS && player, play));
  own.showMarks = () => {
    for (const { update } of [marking, ...cards]) update();
    cards.forEach(({ node }, index) => (stretches[index] === current ? node.setAttribute("aria-current", "true") : node.removeAttribute("aria-current")));
  };
  own.showMarks();
  fill(panel, {}, [
    player.node,
    video.seconds && drawTimeline(video, detail.timeline, stretches, title.clientWidth, player, play),
    video.truth && html("p", { class: "hint" }, describeTruth(video.truth)),
    cards.length && html("div", { class: "segments" }, cards.map(({ node }) => node)),
    video.score !== null && html("p", { class: "hint" }, explainScales(detail)),
    video.note && html("p", { class: "hint" }, `Note: ${video.note}.`),
  ]);
  return {
    play(by) {
      const index = (stretches.indexOf(current) + by + stretches.length) % stretches.length;
      play(stretches[index] ?? WHOLE);
      cards[index]?.node.scrollIntoView({ block: "nearest" });
    },
    mark: (mark) => current && marks.toggleSegment(video, current, mark),
  };
}

// The flagged segments, then the other streams' best suspects, then what an earlier model's report had marked.
function listStretches(video, { thumbnails, candidates }, previews) {
  const flagged = video.segments.map((segment, index) => ({ ...segment, isFlagged: true, jpeg: thumbnails[index], preview: previews[index] }));
  const found = [...flagged, ...candidates.map(asSegment)];
  return [...found, ...marks.of(video).segments.filter((marked) => !found.some((other) => isSameStretch(marked, other)))];
}

function markButtons(title, read, toggle) {
  const buttons = MARKS.map((mark) => html("button", { class: mark, value: mark, onclick: () => toggle(mark) }, mark[0].toUpperCase() + mark.slice(1)));
  return {
    node: html("div", { class: "marking", role: "group", "aria-label": title }, buttons),
    update: () => buttons.forEach((button) => button.setAttribute("aria-pressed", button.value === read())),
  };
}

function segmentCard(video, stretch, player, play) {
  const { modality, track, start, end, score, jpeg, isFlagged } = stretch;
  const picture = jpeg ? html("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "" }) : player && player.liveThumbnail((start + end) / 2);
  const standing = score === undefined ? "marked in an earlier report" : `score ${score.toFixed(2)}${isFlagged ? "" : ", best suspect, not flagged"}`;
  const words = [html("b", {}, `▶ ${STREAMS[modality]}`, track && `, ${track}`), html("span", {}, during(stretch)), html("span", { class: "hint" }, standing)];
  const { node, update } = markButtons("Mark the segment", () => marks.ofSegment(video, stretch), (mark) => marks.toggleSegment(video, stretch, mark));
  const button = html("button", { class: "play", onclick: () => play(stretch) }, picture, html("span", {}, words));
  return { node: html("div", { class: modality }, button, node), update };
}

function describeCopies(original, copies, table) {
  const link = ({ name }) => {
    const onclick = (event) => (event.preventDefault(), table.go({ video: name }));
    return html("a", { href: `#${new URLSearchParams({ video: name })}`, onclick }, name);
  };
  if (!copies.length) return null;
  const more = !original && copies.length > 1 ? ` and ${count(copies.length - 1)} more` : "";
  return html("p", { class: "hint", id: "copies" }, original ? "A duplicate of " : "The same content as ", link(original ?? copies[0]), `${more}. Copies share their marks.`);
}

function explainVerdict(video) {
  if (video.verdict === "failed") return `It could not be scored: ${video.note}`;
  if (video.score === null) return "No verdict: it has no sound and no face that could be examined.";
  const stream = video.audio === video.score ? "sound" : video.visual === video.score ? "picture" : "video";
  // As many digits as it takes to tell the two apart.
  const digits = probability(video.score) === probability(constants.threshold) ? 4 : 3;
  const [opening, relation] = video.verdict === "fake" ? ["Flagged", "above"] : ["Not flagged", "not above"];
  const threshold = video.isRemoved ? "the threshold of its run" : `the threshold of ${constants.threshold.toFixed(digits)}`;
  return `${opening}: the ${stream} is forged with probability ${video.score.toFixed(digits)}, which is ${relation} ${threshold}.`;
}

function explainScales({ timeline }) {
  const curves = timeline.length ? "A curve scores each moment, and a" : "In a run this large, the least suspicious videos have no curves. A";
  return `The bar beside a lane is that stream's probability, and the dashed red line is the threshold. Only a bar above it flags the video. ${curves} segment's score ranks it among the others: these show where to look, and are not probabilities.`;
}

function describeTruth({ isFake, segments }) {
  if (!segments.length) return `Labelled ${isFake ? "fake, with no segments" : "real"}.`;
  return [html("span", { class: "key" }, "▬ "), `Labelled forged: ${segments.map(during).join(", ")}`];
}
