"""What the commands print on stdout when they finish."""

from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.outputs.run import Summary, Suspect

N_SEGMENTS_SHOWN = 3


def print_summary(summary: Summary, folder: str) -> None:
    counts = summary.counts
    noun = "video" if counts.videos == 1 else "videos"
    print(
        f"{counts.videos} {noun}: {counts.extracted} extracted, {counts.cached} cached, "
        f"{counts.failed} failed"
    )
    for video, cause in summary.failures.items():
        print(f"  failed  {_inert(video)}: {_inert(cause)}")
    if summary.verdicts:
        print("Verdicts:", ", ".join(f"{n} {verdict}" for verdict, n in summary.verdicts.items()))
    for suspect in summary.suspects:
        print(f"  {suspect.fake_probability:.3f}  {_inert(suspect.video)}  {_where(suspect)}")
    if summary.skipped_submission:
        print(f"No submission: {summary.skipped_submission}")
    print(f"In {folder}: {', '.join(summary.files) or 'the features'}")


def print_metrics(metrics: Metrics) -> None:
    for name, value in metrics.items():
        print(f"{name:<14}{'undefined' if value is None else f'{value:.4f}'}")


def _where(suspect: Suspect) -> str:
    shown, rest = suspect.segments[:N_SEGMENTS_SHOWN], suspect.segments[N_SEGMENTS_SHOWN:]
    spans = [f"{s.modality} {s.start_seconds:.2f}-{s.end_seconds:.2f} s" for s in shown]
    return ", ".join(spans + [f"{len(rest)} more"] * bool(rest))


def _inert(text: str) -> str:
    """A file's name must not be able to move the cursor or start a line."""
    return text if text.isprintable() else repr(text)
