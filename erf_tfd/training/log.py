"""The metrics log, and its plot."""

import io

import pandas as pd
from matplotlib.figure import Figure
from upath import UPath

from erf_tfd.storage.paths import write_atomically

LOG_FILE, PLOT_FILE = "metrics.csv", "metrics.png"
LOG_START = b"stage,epoch,step,learning rate"
PLOTTED = ("val score", "val auc", "val ap@0.5", "val ap@0.95")

Row = dict[str, float | None]


class MetricsLog:
    def __init__(self, folder: UPath) -> None:
        self._folder = folder
        self._stages: dict[str, list[Row]] = {}

    def write(self, stage: str, rows: list[Row]) -> None:
        """Take all of a stage's rows so far, so that a resumed run repeats and loses none."""
        if not rows or rows == self._stages.get(stage):
            return
        self._stages[stage] = list(rows)
        table = pd.DataFrame(
            {"stage": name, **row} for name, own in self._stages.items() for row in own
        )
        write_atomically(
            self._folder / LOG_FILE, table.to_csv(index=False, float_format="%.6g").encode()
        )
        write_atomically(self._folder / PLOT_FILE, _plot(table))


def _plot(table: pd.DataFrame) -> bytes:
    panels = [
        (title, rows, columns)
        for stage, rows in table.groupby("stage", sort=False)
        for title, names in ((stage, ["loss"]), ("validation", PLOTTED))
        if (columns := [name for name in names if name in rows and rows[name].notna().any()])
    ]
    figure = Figure(figsize=(4 * len(panels), 3.2), layout="constrained")
    grid = figure.subplots(ncols=len(panels), squeeze=False)
    for axes, (title, rows, columns) in zip(grid.flat, panels, strict=True):
        for name in columns:
            known = rows.dropna(subset=name)
            axes.plot(known["epoch"], known[name], ".-", label=name.removeprefix("val "))
        axes.set(title=title, xlabel="epoch")
        axes.grid(alpha=0.3)
        axes.legend()
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
