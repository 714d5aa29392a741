"""A small model and folders of tiny clips, so that whole runs are quick."""

import base64
import gzip
import json
import re

import pandas as pd
from upath import UPath

from erf_tfd.model.checkpoint import new_model, save_model
from tests.training.clips import SPANS, tiny_settings, write_clip


def write_model(folder):
    """Untrained, and with a threshold that flags everything."""
    model = new_model(tiny_settings(folder))
    model.set_threshold(0.0)
    save_model(model, UPath(folder))
    return str(folder)


def write_videos(folder, numbers):
    for number in numbers:
        write_clip(folder / f"{number:03}.mp4", SPANS[number % 4], number)
    return str(folder)


def read_run(out):
    return json.loads((UPath(out) / "run.json").read_text())


def read_results(out):
    return pd.read_parquet(f"{out}/results.parquet").set_index("video")


def assert_previews(out, n_duplicates=0):
    """The report has every video's timeline, a thumbnail of all but duplicates, and a clip."""
    [block] = re.findall(rb'id="details-0">([^<]*)', (out / "report.html").read_bytes())
    details = json.loads(gzip.decompress(base64.b64decode(block)))
    assert details and all(any(d["timeline"]) for d in details)
    assert sum(not any(d["thumbnails"] or ()) for d in details) == n_duplicates
    assert any(any(d["previews"]) for d in details)


def assert_same_results(first, second):
    tables = (
        read_results(out).drop(columns=["scored_at", "source", "new"]) for out in (first, second)
    )
    pd.testing.assert_frame_equal(*tables, atol=1e-4, rtol=0)
    segments = (pd.read_parquet(f"{out}/segments.parquet") for out in (first, second))
    pd.testing.assert_frame_equal(*segments, atol=1e-4, rtol=0)
