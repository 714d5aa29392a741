// The chosen video: its player, its timeline and its segments.

const MOST_LIVE_THUMBNAILS = 6;
let shown = null;

async function showDetail(video) {
  const panel = find("#detail");
  const own = (shown = { video });
  const block = video && (await unpack(`details-${Math.floor(video.index / constants.videosPerBlock)}`));
  if (shown !== own) return;
  panel.querySelectorAll("video").forEach(release);
  panel.replaceChildren();
  if (!video) return;

  const detail = block[video.index % constants.videosPerBlock];
  const title = html("div", { class: "title" }, html("h2", {}, video.name.split("/").at(-1)), badge(video.verdict));
  if (video.score !== null) title.append(html("b", {}, probability(video.score)));
  panel.append(html("div", {}, title, html("p", { class: "facts" }, detail.source)));
  if (video.verdict === "failed") return panel.append(html("p", {}, `It could not be scored: ${video.note}`));

  const player = (own.player = new Player(detail));
  const width = title.clientWidth;
  fill(panel, {}, [
    player.node,
    video.seconds && drawTimeline(video, detail.timeline, width, player),
    video.truth && html("p", { class: "hint" }, describeTruth(video.truth)),
    video.segments.length && html("div", { class: "segments" }, segmentCards(video, detail, player)),
    video.verdict === "real" && html("p", { class: "hint" }, describeUnflagged(detail)),
    video.note && html("p", { class: "hint" }, `Note: ${video.note}.`),
  ]);
}

function playBestSegment() {
  const best = shown.video?.segments.reduce((a, b) => (b.score > a.score ? b : a), { start: 0, end: Infinity, score: -1 });
  shown.player?.play(best);
}

function segmentCards(video, detail, player) {
  let nLive = 0;
  return video.segments.map((segment, index) => {
    const jpeg = detail.thumbnails[index];
    const picture = jpeg
      ? html("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "" })
      : nLive++ < MOST_LIVE_THUMBNAILS && liveThumbnail(player.main, (segment.start + segment.end) / 2);
    const words = [
      html("b", {}, `▶ ${STREAMS[segment.modality]}`),
      html("span", {}, during(segment)),
      html("span", { class: "hint" }, `score ${segment.score.toFixed(2)}`),
    ];
    return html("button", { class: segment.modality, onclick: () => player.play(segment) }, picture, html("span", {}, words));
  });
}

function liveThumbnail(urls, seconds) {
  const media = mediaElement(urls.map((url) => `${url}#t=${seconds}`), { hidden: "" }, () => {});
  media.onloadeddata = () => (media.hidden = !media.videoWidth);
  return media;
}

function describeTruth({ isFake, segments }) {
  if (!segments.length) return `Labelled ${isFake ? "fake, with no segments" : "real"}.`;
  return [html("span", { class: "key" }, "▬ "), `Labelled forged: ${segments.map(during).join(", ")}`];
}

function describeUnflagged({ timeline }) {
  const omitted = timeline.length ? "" : " In a run this large, the least suspicious videos have no curves.";
  return `Its score is not above the threshold of ${probability(constants.threshold)}.${omitted}`;
}
