"""Replace a run's files all together, and only where erf-tfd wrote them."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from erf_tfd.errors import foreign_file_error
from erf_tfd.outputs.submission import SUBMISSION_FILE
from erf_tfd.outputs.summary import RunRecord
from erf_tfd.outputs.tables import (
    FORMAT_KEY,
    RESULTS_CSV,
    RESULTS_FILE,
    RESULTS_JSONL,
    SEGMENTS_CSV,
    SEGMENTS_FILE,
    SKIPPED_FILE,
)
from erf_tfd.storage.paths import (
    STORAGE_ERRORS,
    is_local,
    list_folder,
    move,
    remove,
    write_atomically,
    writing,
)

REPORT_FILE, RUN_FILE, STAGING = "report.html", "run.json", ".erf-tfd-staging"
FILES = (
    *(RESULTS_FILE, RESULTS_CSV, RESULTS_JSONL, SEGMENTS_FILE, SEGMENTS_CSV, SKIPPED_FILE),
    *(SUBMISSION_FILE, REPORT_FILE, RUN_FILE),
)
REPORT_MARK = " · erf-tfd</title>".encode()


def require_own_files(out: UPath, with_jsonl: bool = False) -> None:
    """Refuse a folder in which a run would replace or remove what erf-tfd did not write."""
    with writing(out):
        runs = [run for folder in (out, out / STAGING) if (run := _read_run(folder))]
        for path in (out / name for name in reversed(FILES)):  # `run.json` vouches for the rest.
            if path.name == RESULTS_JSONL and not with_jsonl:
                continue  # A user's own stays, since this run writes none.
            if path.exists() and not (path.is_file() and _is_own(path, runs)):
                raise foreign_file_error(path)


def replace_files(out: UPath, contents: Mapping[str, bytes], run: RunRecord) -> None:
    """Write every file aside before any is replaced, so that a full disk changes nothing."""
    require_own_files(out, RESULTS_JSONL in contents)
    finish_replacing(out)
    # `evaluate` adds to the report, which is known by its title instead.
    digests = {n: hashlib.sha256(c).hexdigest() for n, c in contents.items() if n != REPORT_FILE}
    described = json.dumps({**asdict(run), "files": digests}, indent=1).encode() + b"\n"
    try:
        for name, content in {**contents, RUN_FILE: described}.items():
            write_atomically(out / STAGING / name, content)
    finally:
        finish_replacing(out)


def finish_replacing(out: UPath) -> None:
    """Move the staged files into place if their `run.json` shows them whole, or discard them."""
    with writing(staging := out / STAGING):
        staged = {path.name: path for path in list_folder(staging, "*")}
        if run := _read_run(staging):
            for name in FILES:
                if name in staged:
                    move(staged.pop(name), out / name)
                elif name == RESULTS_JSONL and not _is_of_last_run(out / name):
                    continue
                elif name not in (*run["files"], REPORT_FILE):
                    remove(out / name)  # An earlier run's would pass for this one's.
        for path in staged.values():
            remove(path)
    if is_local(out):
        with suppress(*STORAGE_ERRORS):
            staging.rmdir()


def _read_run(folder: UPath) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, IsADirectoryError, ValueError):
        run = json.loads((folder / RUN_FILE).read_bytes())
        return run if isinstance(run, dict) and "erf_tfd_version" in run else None
    return None


def _is_of_last_run(path: UPath) -> bool:
    run = _read_run(path.parent)
    return bool(
        run and path.name in run.get("files", ()) and path.is_file() and _is_own(path, [run])
    )


def _is_own(path: UPath, runs: list[dict[str, Any]]) -> bool:
    if path.name == RUN_FILE:
        return bool(_read_run(path.parent))
    if path.name == REPORT_FILE:
        with path.open("rb") as file:
            return REPORT_MARK in file.read(4096)
    if described := [run["files"] for run in runs if "files" in run]:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        if any(files.get(path.name) == digest for files in described):
            return True
        if len(described) == len(runs):
            return False
    # Version 1 kept no digests.
    if path.suffix == ".parquet":
        return bool(_own_columns(path))
    if path.name == SUBMISSION_FILE:
        return any(run.get("submission") != "none" for run in runs)
    columns = _own_columns(path.with_name(RESULTS_FILE))
    return bool(columns) and path.read_bytes().startswith(f"{','.join(columns)}\r\n".encode())


def _own_columns(path: UPath) -> list[str]:
    """Read the column names. There are none for a table without erf-tfd's mark."""
    with suppress(FileNotFoundError, pa.ArrowInvalid), path.open("rb") as file:
        schema = pq.read_schema(file)
        return schema.names if FORMAT_KEY.encode() in (schema.metadata or {}) else []
    return []
