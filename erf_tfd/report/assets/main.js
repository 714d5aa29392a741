const [rows, evaluation] = await Promise.all([unpack("table"), unpack("evaluation")]);
const asSegment = ([modality, start, end, score]) => ({ modality, start, end, score });
const videos = rows.map(([name, verdict, score, audio, visual, seconds, note, segments], index) => {
  const label = evaluation?.truth[index];
  const truth = label && { isFake: label[0], segments: label[1].map(asSegment) };
  return { index, name, verdict, score, audio, visual, seconds, note, segments: segments.map(asSegment), truth };
});

find("#loading").hidden = true;
find("main").hidden = false;
drawHistogram(videos);
if (evaluation) showEvaluation(evaluation);
new Table(videos, Boolean(evaluation));
