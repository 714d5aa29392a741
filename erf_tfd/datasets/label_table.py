"""Users' own labels: a table with a row for each forged segment, or one for a whole file."""

import math
import re
from typing import Any

from upath import UPath

from erf_tfd.core.clock import MODALITIES
from erf_tfd.datasets.labels import ForgedStream, Label, parse_label
from erf_tfd.datasets.lists import FILE_COLUMNS, Row, read_table, tidy_name
from erf_tfd.errors import UsageError

COLUMNS = ("file", "modality", "start", "end")
FORGED: dict[str, tuple[ForgedStream, ...]] = {
    **dict.fromkeys(("audio", "sound"), ("audio",)),
    **dict.fromkeys(("visual", "video", "picture"), ("visual",)),
    "both": MODALITIES,
    "any": ("any",),
    **dict.fromkeys(("", "none", "real", "genuine"), ()),
}
SPLITS = {"": "train", "train": "train", "test": "test"} | dict.fromkeys(
    ("val", "dev", "valid", "validation"), "val"
)


def is_label_table(path: UPath) -> bool:
    return "modality" in next((row.cells for row in read_table(path, [FILE_COLUMNS])), ())


def read_label_table(path: UPath) -> list[Label]:
    rows: dict[str, list[Row]] = {}
    for row in read_table(path, [[column] for column in COLUMNS]):
        if not row.cells["file"]:
            raise UsageError(f"{row.place} names no file")
        rows.setdefault(tidy_name(row.cells["file"]), []).append(row)
    return [_label(file, own) for file, own in rows.items()]


def _label(file: str, rows: list[Row]) -> Label:
    first = rows[0]
    # Other columns are kept for `evaluate --by`, unless a label gives their name a meaning.
    reserved = {*COLUMNS, *Label.model_fields} - {"original"}
    record: dict[str, Any] = {
        name: list(dict.fromkeys(row.cells[name] for row in rows if row.cells[name]))
        for name in first.cells.keys() - reserved
    }
    record["original"] = next(iter(record.get("original", ())), None)
    record |= {f"{modality}_fake_segments": [] for modality in MODALITIES}
    untimed: set[ForgedStream] = set()
    for row in rows:
        modalities = _choose(row, "modality", FORGED)
        if _choose(row, "split", SPLITS) != _choose(first, "split", SPLITS):
            raise UsageError(f"{row.place} puts {file} in a second split")
        if bool(modalities) != bool(_choose(first, "modality", FORGED)):
            raise UsageError(f"{row.place}: {file} is listed both as genuine and as forged")
        if not (row.cells["start"] or row.cells["end"]):
            untimed.update(modalities)
            continue
        if modalities in ((), ("any",)):
            raise UsageError(f"{row.place} has times, so its modality is audio, visual or both")
        for modality in modalities:
            span = _seconds(row, "start"), _seconds(row, "end")
            if span[1] <= span[0]:
                raise UsageError(f"{row.place}: {file}'s segment must end after it starts")
            if span not in (spans := record[f"{modality}_fake_segments"]):
                spans.append(span)
    # The row that says the most holds, as when a reviewer marks a video and then its segment.
    timed = {modality for modality in MODALITIES if record[f"{modality}_fake_segments"]}
    named = untimed - timed - {"any"}
    record["untimed"] = sorted(named if named or timed else untimed)
    record |= {"file": file, "split": _choose(first, "split", SPLITS)}
    return parse_label(record, first.place)


def _choose(row: Row, column: str, meanings: dict[str, Any]) -> Any:
    if (value := row.cells.get(column, "").lower()) not in meanings:
        accepted = ", ".join(filter(None, meanings))
        raise UsageError(f"{row.place}: the {column} {value!r} is none of {accepted}")
    return meanings[value]


def _seconds(row: Row, column: str) -> float:
    text = row.cells[column]
    # Spreadsheets write semicolons where a comma is the decimal mark. Elsewhere it may be either.
    if row.delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UsageError(f"{row.place}: the {column} {text!r} is ambiguous: use a decimal point")
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise UsageError(f"{row.place}: the {column} should be seconds, as 1.25, and not {text!r}")
    return seconds
