"""What the commands print on stdout when they finish."""

from typing import TYPE_CHECKING

import pandas as pd

from erf_tfd.feature_cache.pruning import Folder, Prunable
from erf_tfd.outputs.folder import REPORT_FILE
from erf_tfd.outputs.summary import Summary, Suspect
from erf_tfd.outputs.tables import SKIPPED_FILE
from erf_tfd.runtime.progress import escape_controls
from erf_tfd.segments.threshold import Caught, Threshold

if TYPE_CHECKING:  # It imports scikit-learn, for which `score` need not wait.
    from erf_tfd.evaluation.comparison import Difference
    from erf_tfd.evaluation.evaluate import Comparison
    from erf_tfd.evaluation.metrics import Metrics

N_SEGMENTS_SHOWN = 3
BREAKDOWN_COLUMNS = (
    *("videos", "flagged", "auc", "auc_low", "auc_high"),
    *("ap@0.5", "ap@0.95", "ar@10", "localization", "final"),
)


def print_summary(summary: Summary, folder: str) -> None:
    counts = summary.counts
    noun = "video" if counts.videos == 1 else "videos"
    print(
        f"{counts.videos} {noun}: {counts.extracted} extracted, {counts.cached} cached, "
        f"{counts.failed} failed"
    )
    if summary.n_unchanged:
        print(f"{summary.n_unchanged} are unchanged since an earlier run, and keep its results")
    for video, cause in summary.failures.items():
        print(f"  failed  {escape_controls(video)}: {escape_controls(cause)}")
    if n_unlisted := counts.failed - len(summary.failures):
        print(f"  and {n_unlisted} more")
    if counts.removed:
        print(
            f"{counts.removed} removed: no longer among the inputs, or not there. Their results "
            "are kept until you pass --drop-removed."
        )
    if counts.skipped:
        print(f"{counts.skipped} other {'file' if counts.skipped == 1 else 'files'} skipped:")
    for path, reason in summary.skipped.items():
        print(f"  skipped  {escape_controls(path)}: {escape_controls(reason)}")
    if n_unlisted := counts.skipped - len(summary.skipped):
        print(f"  and {n_unlisted} more" + f", in {SKIPPED_FILE}" * (SKIPPED_FILE in summary.files))
    if summary.verdicts:
        print("Verdicts:", ", ".join(f"{n} {verdict}" for verdict, n in summary.verdicts.items()))
    if news := summary.news:
        among = f", of which {news.flagged} flagged and {news.duplicates} duplicates"
        print(f"New in this run: {news.videos}" + among * bool(news.videos))
    if summary.suspects:
        print("Most suspicious:")
    for suspect in summary.suspects:
        judged = f"{suspect.fake_probability:.3f}  {suspect.verdict}"
        print(f"  {judged}  {escape_controls(suspect.video)}  {_where(suspect)}".rstrip())
    if summary.skipped_submission:
        print(f"No submission: {summary.skipped_submission}")
    others = [name for name in summary.files if name != REPORT_FILE]
    print(f"In {escape_controls(folder)}: {', '.join(others) or 'the features'}")
    if REPORT_FILE in summary.files:
        report = f"{escape_controls(folder.rstrip('/'))}/{REPORT_FILE}"
        print(f"Open {report} in a browser to see the whole run.")


def print_metrics(metrics: "Metrics") -> None:
    for name, value in metrics.items():
        if "/" not in name:
            print(f"{name:<14}{_figure(value)}")
    _print_groups(metrics)


def print_comparison(comparison: "Comparison") -> None:
    columns = {}
    for run, metrics in comparison.runs.items():
        name = escape_controls(run)
        columns[name] = {key: _figure(value) for key, value in metrics.items() if "/" not in key}
        if differences := comparison.differences.get(run):
            columns[f"{name} - first (95%)"] = {k: _interval(d) for k, d in differences.items()}
    print(pd.DataFrame(columns).to_string())
    for run, metrics in comparison.runs.items():
        _print_groups(metrics, f"{escape_controls(run)}\n")


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"


def _interval(found: "Difference") -> str:
    if found.difference is None:
        return "undefined"
    bounds = "" if found.low is None else f" [{found.low:+.4f}, {found.high:+.4f}]"
    return f"{found.difference:+.4f}{bounds}"


def _print_groups(metrics: "Metrics", heading: str = "") -> None:
    groups: dict[str, Metrics] = {}
    for key, value in metrics.items():
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {})[name] = value
    del groups[""]
    if not groups:
        return
    table = (
        pd.DataFrame(groups, dtype=float).T.rename(index=escape_controls).astype({"videos": int})
    )
    shown = table[[name for name in BREAKDOWN_COLUMNS if name in table]]
    print(f"\n{heading}{shown.to_string(float_format='{:.3f}'.format, na_rep='-')}")


def print_threshold(threshold: Threshold, former: float) -> None:
    print(
        f"The threshold is {threshold.value:.4f}, and was {former:.4f}. By these "
        f"{threshold.n_videos} videos, it flags under {threshold.highest_rate:.1%} of like "
        "footage, with 95% confidence."
    )


def print_caught(caught: Caught | None) -> None:
    if not caught:
        print("What it costs in forgeries caught is not known: name some with --fakes.")
        return
    whose = f"your {caught.n_fakes}" if caught.own else "the model's validation"
    print(
        f"It catches {caught.n_after / caught.n_fakes:.1%} of {whose} forgeries, where the former "
        f"caught {caught.n_before / caught.n_fakes:.1%}."
    )
    if not caught.n_after or caught.n_after < caught.n_before / 2:
        print(
            "It misses most of them. Check that the footage is all genuine, allow more "
            "--false-alarms, or fine-tune on it with `erf-tfd train`."
        )


def print_cache(folders: list[Folder]) -> None:
    print(f"{'encoder':<24}{'videos':>10}{'MB':>12}{'orphans':>10}{'MB to prune':>14}")
    for folder in folders:
        n_orphans = sum(waste.n_orphans for waste in folder.waste)
        wasted = sum(waste.n_bytes for waste in folder.waste)
        figures = f"{folder.n_videos:>10}{folder.n_bytes / 1e6:>12.1f}{n_orphans:>10}"
        print(f"{folder.name:<24}{figures}{wasted / 1e6:>14.1f}")


def print_waste(wastes: list[Prunable], removed: bool) -> None:
    for waste in wastes:
        print(f"{escape_controls(str(waste.path))}: {waste.cause}")
    amount = f"about {sum(waste.n_bytes for waste in wastes) / 1e6:.1f} MB"
    if not wastes:
        print("There is nothing to prune.")
    else:
        print(f"Freed {amount}." if removed else f"Nothing is deleted. --yes would free {amount}.")


def _where(suspect: Suspect) -> str:
    shown, rest = suspect.segments[:N_SEGMENTS_SHOWN], suspect.segments[N_SEGMENTS_SHOWN:]
    spans = [
        f"{s.modality} {s.start_seconds:.2f}-{s.end_seconds:.2f} s"
        + (s.track_name and f" ({s.track_name})")
        for s in shown
    ]
    return ", ".join(spans + [f"{len(rest)} more"] * bool(rest))
