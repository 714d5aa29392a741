"""The competitions' zip of `prediction.txt` and `prediction.json`: written, and read back."""

import io
import json
import re
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Literal

import ijson
import numpy as np
import orjson
from upath import UPath

from erf_tfd.core.limits import LARGEST_JSON_BYTES, check_bytes
from erf_tfd.datasets.layouts import Layout
from erf_tfd.errors import UsageError
from erf_tfd.result import Result

SubmissionFormat = Literal["ddl-av", "av1m"]
SEPARATORS: dict[SubmissionFormat, str] = {"ddl-av": ",", "av1m": ";"}
SUBMISSION_FILE = "submission.zip"
PROBABILITIES_FILE, PROPOSALS_FILE = "prediction.txt", "prediction.json"


@dataclass(frozen=True)
class Prediction:
    probability: float
    proposals: np.ndarray

    @classmethod
    def of(cls, result: Result, format: SubmissionFormat) -> "Prediction":
        if result.fake_probability is None:
            # The official scorer cannot take a missing video, an empty list or a NaN.
            return cls(0.5, np.array([[0.0, 0.0, result.duration_seconds or 1.0]]))
        proposals = result.proposals if format == "ddl-av" else result.merged_proposals
        return cls(result.fake_probability, proposals)


def own_format(layout: Layout | None) -> SubmissionFormat:
    """Choose a layout's submission format. LAV-DF has none, and is scored as AV-Deepfake1M is."""
    return "av1m" if layout in ("av1m", "lav-df") else "ddl-av"


def find_obstacle(names: list[tuple[str, str]], format: SubmissionFormat) -> str | None:
    """Why a format cannot hold these (video, submission key) pairs, if it cannot."""
    seen: dict[str, str] = {}
    for video, key in names:
        if SEPARATORS[format] in key or len(key.splitlines()) > 1:
            return f"the name {key!r} has a {SEPARATORS[format]!r} or a line break"
        if key in seen:
            return f"{seen[key]!r} and {video!r} would both be listed as {key!r}"
        seen[key] = video
    return None


def check_probabilities_file(name: str) -> None:
    if not re.fullmatch(r"[^/\\]+\.txt", name):
        raise UsageError(f"the prediction file needs a bare name that ends in .txt, not {name!r}")


def pack(
    predictions: Mapping[str, Prediction],
    format: SubmissionFormat,
    probabilities_file: str = PROBABILITIES_FILE,
) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        separator = SEPARATORS[format]
        lines = (f"{key}{separator}{p.probability:.8f}\n" for key, p in predictions.items())
        archive.writestr(probabilities_file, "".join(lines))
        with archive.open(PROPOSALS_FILE, "w", force_zip64=True) as member:
            # A video at a time: a whole test set's proposals would take gigabytes as lists.
            member.write(b"{")
            for index, (key, prediction) in enumerate(predictions.items()):
                rows = orjson.dumps(
                    prediction.proposals.round(6), option=orjson.OPT_SERIALIZE_NUMPY
                )
                member.write(f"{',' if index else ''}\n{json.dumps(key)}:".encode() + rows)
            member.write(b"\n}\n")
    return file.getvalue()


def read_predictions(path: UPath) -> dict[str, Prediction]:
    """Read a submission zip, a run's folder, or a folder with the two files."""
    if (path / SUBMISSION_FILE).is_file():
        path = path / SUBMISSION_FILE
    try:
        folder = path if path.is_dir() else zipfile.Path(io.BytesIO(path.read_bytes()))
    except zipfile.BadZipFile as error:
        raise UsageError(f"{path} is neither a folder nor a zip file") from error
    files = {file.name: file for file in folder.iterdir()}
    texts = sorted(name for name in files if name.endswith(".txt"))
    name = PROBABILITIES_FILE if PROBABILITIES_FILE in texts or len(texts) != 1 else texts[0]
    if name not in files or PROPOSALS_FILE not in files:
        raise UsageError(f"{path} has neither {SUBMISSION_FILE} nor {name} and {PROPOSALS_FILE}")
    for file in (files[name], files[PROPOSALS_FILE]):
        check_bytes(f"{path}: {file.name}", _size(file), LARGEST_JSON_BYTES)
    try:
        probabilities = _parse_probabilities(files[name].read_text(encoding="utf-8-sig"))
        with files[PROPOSALS_FILE].open("rb") as stream:
            proposals = _parse_proposals(stream)
    except ijson.JSONError as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{path}: {PROPOSALS_FILE} is not JSON in UTF-8: {cause}") from error
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{path}: {error}") from error
    if unpaired := probabilities.keys() ^ proposals.keys():
        raise UsageError(f"{path}: {min(unpaired)!r} is in only one of {name} and {PROPOSALS_FILE}")
    return {key: Prediction(value, proposals[key]) for key, value in probabilities.items()}


def _size(file: UPath | zipfile.Path) -> int:
    if isinstance(file, zipfile.Path):
        return file.root.getinfo(file.at).file_size
    return file.stat().st_size


def _parse_probabilities(text: str) -> dict[str, float]:
    probabilities = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        match = re.fullmatch(r"(.+)[,;]\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)\s*", line)
        if not match or not np.isfinite(float(match[2])):
            raise ValueError(f"line {number} should be a name and a probability, not {line!r}")
        if match[1] in probabilities:
            raise ValueError(f"line {number} lists {match[1]!r} a second time")
        probabilities[match[1]] = float(match[2])
    return probabilities


def _parse_proposals(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Parse the proposals a video at a time, as they are written."""
    if file.read(len(BOM_UTF8)) != BOM_UTF8:
        file.seek(0)
    proposals = {}
    for key, rows in ijson.kvitems(file, "", use_float=True):
        try:
            proposals[key] = np.array(rows, float).reshape(len(rows), 3)
        except (TypeError, ValueError):
            proposals[key] = np.full((1, 3), np.nan)
        if not np.isfinite(proposals[key]).all():
            raise ValueError(f"the proposals of {key!r} should be [confidence, start, end] each")
    if not proposals:
        raise ValueError(f"{PROPOSALS_FILE} should map each name to its proposals")
    return proposals
