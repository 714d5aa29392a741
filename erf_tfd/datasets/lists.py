"""Lists and tables of files, as editors and spreadsheets save them."""

import csv
import io
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath
from urllib.parse import unquote_to_bytes

from upath import UPath

from erf_tfd.core.limits import LARGEST_TABLE_BYTES, check_bytes
from erf_tfd.errors import UsageError
from erf_tfd.storage.paths import is_local, locate

TABLE_SUFFIXES = (".csv", ".tsv")
LIST_SUFFIXES = (".txt", *TABLE_SUFFIXES)
FILE_COLUMNS = ("file", "source", "path", "video")
DELIMITERS = ",;\t|"
N_TITLE_LINES = 20


@dataclass(frozen=True)
class Row:
    cells: dict[str, str]
    """By column name, in lower case."""
    place: str
    """The file and the line, for messages."""
    delimiter: str


def read_list(path: UPath) -> list[str]:
    """The names in a text file with one on each line, or in a table's column of files."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        rows = read_table(path, [FILE_COLUMNS])
        entries = [next(r.cells[name] for name in FILE_COLUMNS if name in r.cells) for r in rows]
    else:  # Windows puts quotes around a copied path.
        lines = _read_text(path).split("\n")
        entries = [re.sub(r'^"(.*)"$', r"\1", line.strip()) for line in lines]
    return [tidy_name(entry) for entry in entries if entry]


def read_table(path: UPath, wanted: Collection[Collection[str]]) -> Iterator[Row]:
    """Read the rows below the first line that has the wanted columns, under any of their names."""
    text = _read_text(path)
    n_skipped, delimiter, header = _find_header(path, text, wanted)
    lines = io.StringIO(text.split("\n", n_skipped)[-1])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"{path}, line {n_skipped + 1}"
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise UsageError(
                    f"{place} has more cells than the header: quote a value that has a "
                    f"{delimiter!r} in it"
                )
            if any(cells) and [cell.lower() for cell in cells[: len(header)]] != header:
                yield Row(
                    dict(zip(header, cells + [""] * len(header), strict=False)), place, delimiter
                )
            place = f"{path}, line {n_skipped + reader.line_num + 1}"
    except csv.Error as error:
        raise UsageError(f"{place} has a misplaced quotation mark: {error}") from error


def _find_header(
    path: UPath, text: str, wanted: Collection[Collection[str]]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(text.split("\n", N_TITLE_LINES)[:N_TITLE_LINES]):
        for delimiter in DELIMITERS:
            header = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if all(set(names) & set(header) for names in wanted):
                if repeated := [n for names in wanted for n in names if header.count(n) > 1]:
                    raise UsageError(f"{path} has two columns named {repeated[0]}")
                return number, delimiter, header
    columns = "; ".join(" or ".join(names) for names in wanted)
    raise UsageError(f"{path} needs a header row with these columns: {columns}")


def _read_text(path: UPath) -> str:
    check_bytes(path, path.stat().st_size, LARGEST_TABLE_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise ValueError
    except ValueError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    return text


def tidy_name(entry: str) -> str:
    """A listed path, with forward slashes."""
    return entry if "://" in entry else posixpath.normpath(entry.replace("\\", "/"))


def quote_name(path: UPath) -> str:
    """Name a file for a list: by its path, or by its URL if reading would change that path."""
    would_change = re.search(r"[\\\r\n\ud800-\udfff]|\s$", name := str(path))
    return path.as_uri() if would_change and is_local(path) else name


def locate_listed(name: str, folder: UPath) -> UPath:
    """Turn a listed name into a path. A relative one counts from the folder."""
    if name.startswith("file:///"):
        return locate(os.fsdecode(unquote_to_bytes(name.removeprefix("file://"))))
    path = locate(name if "://" in name else folder / name)
    if PureWindowsPath(name).is_absolute() and not path.exists():
        raise UsageError(f"there is no {name} on this machine: list paths from {folder} instead")
    return path
