const [rows, evaluation] = await Promise.all([unpack("table"), unpack("evaluation")]);
const videos = rows.map((row, index) => {
  const [name, verdict, score, audio, visual, seconds, note, found, content, isNew, isRemoved, duplicateOf] = row;
  const label = evaluation?.truth[index];
  const truth = label && { isFake: label[0], segments: label[1].map(asSegment) };
  const segments = found.map(asSegment);
  return { index, name, verdict, score, audio, visual, seconds, note, segments, content, isNew, isRemoved, duplicateOf, truth };
});
const allAreNew = videos.every(({ isNew }) => isNew);

find("#loading").hidden = true;
find("main").hidden = false;
drawHistogram(videos);
if (evaluation) showEvaluation(evaluation);
const table = new Table(videos, Boolean(evaluation));
document.onkeydown = (event) => onKey(event, table);
find("#download").onclick = () => downloadLabels(videos);
marks.onChange = () => {
  table.showMarks();
  shown.showMarks?.();
  showLabelCounts(videos);
};
showLabelCounts(videos);
