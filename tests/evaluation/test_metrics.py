import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from upath import UPath

from erf_tfd.datasets.labels import Label
from erf_tfd.evaluation.evaluate import evaluate
from erf_tfd.evaluation.metrics import measure
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.outputs.submission import Prediction


def iou(a, b):
    return max(0, min(a[1], b[1]) - max(a[0], b[0])) / (max(a[1], b[1]) - min(a[0], b[0]))


def slow_ap(videos, threshold, official):
    pooled, n_true = [], sum(len(truth) for truth, _ in videos)
    for truth, proposals in videos:
        if not truth and not official:
            continue
        claimed = set()
        for segment in truth:
            for index, (_, *span) in enumerate(proposals):
                overlap = iou(segment, span)
                if index not in claimed and (
                    overlap > threshold if official else overlap >= threshold
                ):
                    claimed.add(index)
                    break
        pooled += [(row[0], index in claimed) for index, row in enumerate(proposals)]
    hits = [hit for _, hit in sorted(pooled, key=lambda pair: -pair[0])]
    precisions = [sum(hits[: k + 1]) / (k + 1) for k in range(len(hits))]
    return sum(hits[k] / n_true * max(precisions[k:]) for k in range(official, len(hits)))


# Whole numbers make ties in score, and IoUs that equal a threshold.
spans = st.builds(lambda a, n: (a, a + n), st.integers(0, 4), st.integers(1, 4))
rows = st.builds(lambda score, span: (score / 5, *span), st.integers(0, 5), spans)
videos = st.lists(
    st.tuples(st.lists(spans, max_size=3), st.lists(rows, max_size=8)), min_size=1, max_size=5
)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(videos.filter(lambda videos: any(truth for truth, _ in videos)))
def test_ap_agrees_with_the_obvious_loop(protocol, videos):
    labels = [Label(file="a", fake_segments=truth) for truth, _ in videos]
    predictions = [Prediction(0.5, np.reshape(proposals, (-1, 3))) for _, proposals in videos]
    metrics = measure(predictions, labels, PROTOCOLS[protocol], 0.5)
    for threshold in (0.5, 0.75, 0.95):
        expected = slow_ap(videos, threshold, official=protocol != "ddl-av")
        assert metrics[f"ap@{threshold}"] == pytest.approx(expected)


def test_a_worked_case_with_overlapping_sound_and_picture_segments():
    labels = [
        Label(file="fake", audio_fake_segments=[(1.0, 2.0)], visual_fake_segments=[(1.2, 2.2)]),
        Label(file="real", modify_type="real"),
    ]
    predictions = [
        Prediction(0.8, np.array([[0.9, 1.0, 2.0], [0.7, 5.0, 6.0], [0.6, 1.2, 2.0]])),
        Prediction(0.6, np.array([[0.95, 0.0, 8.0]])),
    ]
    # The first proposal is the sound's segment. The third has IoU 0.8 with the picture's.
    # To 0.75 the ranks are hit, miss, hit: (1 + 2/3) / 2. Above, only the first hits: 1/2.
    # The sound is recalled at all ten thresholds, and the picture at seven: 17/20.
    localization = (3 * 5 / 6 + 5 * 1 / 2 + 8 * 17 / 20) / 16
    assert measure(predictions, labels, PROTOCOLS["ddl-av"], 0.5) == pytest.approx(
        {"auc": 1, "ap@0.5": 5 / 6, "ap@0.75": 5 / 6, "ap@0.9": 1 / 2, "ap@0.95": 1 / 2}
        | {f"ar@{n}": 17 / 20 for n in (5, 10, 20, 30)}
        | {"localization": localization, "final": (1 + localization) / 2}
        | {"accuracy": 1 / 2, "precision": 1 / 2, "recall": 1, "f1": 2 / 3}
    )
    # AV-Deepfake1M counts the real video's proposal first: miss, hit, miss, hit.
    assert measure(predictions, labels, PROTOCOLS["av1m"], 0.5)["ap@0.5"] == pytest.approx(1 / 2)


@pytest.mark.parametrize("protocol", PROTOCOLS.values())
def test_a_fake_with_no_times_counts_in_auc_and_not_in_localization(protocol):
    labels = [Label(file="a", fake_segments=[(1, 2), (3, 4)]), Label(file="b", modify_type="real")]
    predictions = [
        Prediction(0.8, np.array([[0.7, 1, 2], [0.6, 3, 4]])),
        Prediction(0.6, np.empty((0, 3))),
    ]
    timed = measure(predictions, labels, protocol, 0.5)
    labels.append(Label(file="c", fake_segments=[], untimed=["any"]))
    mixed = measure([*predictions, Prediction(0.1, np.array([[0.9, 0, 1]]))], labels, protocol, 0.5)
    assert (timed["auc"], mixed["auc"]) == (1, 0.5)
    assert mixed["ap@0.5"] == timed["ap@0.5"] > 0


def test_figures_that_the_videos_do_not_define_are_none():
    metrics = measure(
        [Prediction(0.1, np.empty((0, 3)))],
        [Label(file="a", modify_type="real")],
        PROTOCOLS["ddl-av"],
        0.5,
    )
    assert [metrics[name] for name in ("auc", "ap@0.5", "final", "accuracy")] == [
        None,
        None,
        None,
        1,
    ]


@pytest.mark.parametrize("protocol", ["av1m", "ddl-av"])
def test_the_reference_case_is_reproduced(data, protocol):
    folder = UPath(data / "metrics")
    expected = json.loads((folder / "expected.json").read_text())[protocol]
    metrics = evaluate(folder, folder / "val_metadata.json", protocol)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4)
