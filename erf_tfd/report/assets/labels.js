// The marks as the label CSV that `train`, `calibrate` and `evaluate` read.

// One video for each marked content, so that ten uploads of a clip do not count ten times.
function markedVideos(videos) {
  const marked = videos.filter((video) => marks.of(video).mark && !video.duplicateOf);
  const present = new Set(marked.filter((video) => !video.isRemoved).map(({ content }) => content));
  return marked.filter((video) => !video.isRemoved || !present.has(video.content));
}

const hasLabel = (video) => !video.isRemoved && marks.of(video).mark !== "unsure";

function showLabelCounts(videos) {
  const marked = markedVideos(videos);
  const counts = MARKS.map((mark) => `${count(marked.filter((video) => marks.of(video).mark === mark).length)} ${mark}`);
  const nLabelled = marked.filter(hasLabel).length;
  const sentences = [
    marked.length ? `Marked: ${counts.join(", ")}.` : "No video is marked yet.",
    nLabelled < marked.length && "Unsure and removed videos get no label.",
    !marks.areStored && "This browser is not keeping the marks: download them before you leave.",
  ];
  find("#marks span").textContent = sentences.filter(Boolean).join(" ");
  find("#marks span").classList.toggle("wrong", !marks.areStored);
  find("#download").disabled = !nLabelled;
}

function labelRows({ mark, segments, isTimed }) {
  if (mark === "genuine") return [["genuine", "", ""]];
  if (!isTimed) return [["any", "", ""]];
  return segments.filter((segment) => segment.mark === "forged").map(({ modality, start, end }) => [modality, start, end]);
}

async function downloadLabels(videos) {
  const lines = ["file,modality,start,end"];
  for (const video of markedVideos(videos).filter(hasLabel)) {
    // A full path or URL never starts as a spreadsheet's formula does, and quotes keep it one cell.
    const { labelName, source } = await detailOf(video);
    const file = `"${(labelName ?? source).replaceAll('"', '""')}"`;
    lines.push(...labelRows(marks.of(video)).map((cells) => [file, ...cells].join(",")));
  }
  const csv = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  html("a", { href: URL.createObjectURL(csv), download: "labels.csv" }).click();
}
