"""What a GPU does with batches, done by the CPU."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from copy import deepcopy
from threading import Event

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from upath import UPath

from erf_tfd.detector import Detector
from erf_tfd.errors import ErfTfdError
from erf_tfd.media.blocks import Block, join
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import new_model
from erf_tfd.model.encoders.encoder import mask_of
from erf_tfd.model.encoders.face_maps import N_FRAMES_AT_ONCE
from erf_tfd.model.encoders.factory import build_encoder
from erf_tfd.model.encoders.transients import measure_transients
from erf_tfd.pipeline.gpu_sharing import share_models, use_shared_models
from erf_tfd.pipeline.shared_extractor import SharedExtractor
from erf_tfd.pipeline.stages import run_pipeline
from erf_tfd.runtime import gpu_server, hardware
from erf_tfd.runtime.gpu_owner import OWNERS, GpuOwner
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.settings.schema import load_preset
from tests.training.clips import tiny_settings, write_clip

LENGTHS = [5, 12, 9]


@pytest.fixture(autouse=True)
def fp32(monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: False)


@pytest.fixture
def owner(monkeypatch):
    monkeypatch.setitem(OWNERS, "cpu", GpuOwner())
    return OWNERS["cpu"]


@pytest.fixture
def tiny(tmp_path):
    return new_model(tiny_settings(tmp_path))


def window(encoder, n_frames):
    """Noise, with a gap in the picture."""
    rng = np.random.default_rng(n_frames)
    if encoder.modality == "audio":
        return Block(rng.normal(0, 0.1, (n_frames, 640)).astype("f"), np.ones(n_frames, bool))
    shape = n_frames, encoder.backbone.frame_size, encoder.backbone.frame_size, 3
    return Block(rng.integers(256, size=shape, dtype=np.uint8), np.arange(n_frames) != 2)


def encode(encoder, block):
    return join(encoder.transform([block], Stopwatch())).values


def encode_together(owner, encoder, blocks):
    """Keep the owner busy until every block waits for it."""
    with ThreadPoolExecutor(len(blocks) + 1) as pool:
        busy, released = Event(), Event()
        pool.submit(owner.call, lambda: (busy.set(), released.wait()))
        busy.wait()
        futures = [pool.submit(encode, encoder, block) for block in blocks]
        while len(owner._waiting) + sum(future.done() for future in futures) < len(blocks):
            released.wait(0.01)
        released.set()
        return [future.result() for future in futures]


@pytest.mark.parametrize("modality", ["audio", "visual"])
@pytest.mark.parametrize("preset", ["base", "paper"])
@torch.inference_mode()
def test_a_padded_batch_equals_its_clips_one_at_a_time(detector, tiny, preset, modality):
    encoder = (detector.model if preset == "base" else tiny).encoders[modality]
    blocks = [window(encoder, n) for n in LENGTHS]
    clips = [(torch.from_numpy(x.values), torch.from_numpy(x.present)) for x in blocks]
    values, present = (
        torch.nn.utils.rnn.pad_sequence([*own, own[0].new_zeros(16, *own[0].shape[1:])], True)[:-1]
        for own in zip(*clips, strict=True)
    )
    for part in (encoder.backbone, encoder):
        found = part.encode_batch(values, present, LENGTHS).unflatten(1, (16, -1))
        assert found.isfinite().all()
        for row, n in enumerate(LENGTHS):
            expected = part.encode(values[row, :n], present[row, :n])
            assert_close(found[row, :n].flatten(0, 1), expected, atol=1e-4, rtol=1e-3)
        values = found.half()


def test_padding_changes_no_transient():
    samples = torch.randn(3, 16 * 640, generator=torch.Generator().manual_seed(0))
    samples[:, 5 * 640 - 30] = 20
    steps = mask_of([2 * n for n in LENGTHS], 32, samples.device)
    found = measure_transients(samples * steps.repeat_interleave(320, dim=1), 320, steps)
    for row, n in enumerate(LENGTHS):
        expected = measure_transients(samples[row, : n * 640], 320)
        assert_close(found[row, : 2 * n], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("preset", ["base", "paper"])
def test_a_batch_needs_no_value_on_the_host(tiny, preset, monkeypatch):
    """The meta device has no values, and refuses a tensor from the CPU as a GPU does."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setitem(N_FRAMES_AT_ONCE, "meta", 512)
    base = [build_encoder(load_preset("base").visual).eval()]
    for encoder in base if preset == "base" else tiny.encoders.values():
        block = window(encoder.to("meta"), 8)
        values, present = (
            torch.from_numpy(np.stack([x, x])).to("meta") for x in (block.values, block.present)
        )
        with torch.inference_mode():
            wide = encoder.backbone.encode_batch(values, present, [8, 6]).unflatten(1, (8, -1))
            assert encoder.encode_batch(wide.half(), present, [8, 6]).shape == (2, 8, encoder.width)


def test_waiting_windows_of_similar_length_share_a_batch(tiny, monkeypatch):
    blocks = [window(tiny.audio, n) for n in (140, 20, 400, 150, 510)]
    expected = [encode(tiny.audio, block) for block in blocks]
    monkeypatch.setitem(OWNERS, "cpu", owner := GpuOwner())
    found = encode_together(owner, tiny.audio, blocks[:4])
    assert owner.batch_sizes == {"MelSlabs and AudioViT": {3: 1, 1: 1}}
    found.append(encode(tiny.audio, blocks[4]))  # Two windows, so its two parts go apart.
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), 1e-3, 1e-4)


def test_running_out_of_memory_halves_an_encoders_batch(tiny, owner, monkeypatch):
    blocks, sizes = [window(tiny.audio, n) for n in range(10, 18)], []
    expected, encode_batch, room = (
        [encode(tiny.audio, x) for x in blocks],
        tiny.audio.encode_batch,
        3,
    )

    def cramped(values, present, lengths):
        sizes.append(len(lengths))
        if len(lengths) > room:
            raise torch.OutOfMemoryError
        return encode_batch(values, present, lengths)

    monkeypatch.setattr(tiny.audio, "encode_batch", cramped)
    found = encode_together(owner, tiny.audio, blocks)
    assert sizes == [8, 4, 2, 2, 2, 2]
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), 1e-3, 1e-4)
    room = 0
    with pytest.raises(ErfTfdError, match="lacks the memory for one window"):
        encode_together(owner, tiny.audio, blocks)


@pytest.mark.skipif(not hasattr(gpu_server.os, "memfd_create"), reason="it needs Linux")
@pytest.mark.parametrize("shared_bytes", [2**24, 2**12])
def test_a_worker_leaves_its_computing_to_the_owner(tiny, tmp_path, monkeypatch, shared_bytes):
    """With too little memory for two videos in the network, and one file that cannot be read."""
    paths = [tmp_path / f"{n}.mp4" for n in (14, 20, 0)]
    for path in paths[:2]:
        write_clip(path, n_frames=int(path.stem))
    paths[2].write_text("no video")
    expected = [Detector(tiny).score(path) for path in paths[:2]]
    copy, classify, refused = deepcopy(tiny).to("meta"), tiny.network.classify, []

    def cramped(fused):
        if len(fused.levels["audio"][0].mask) > 1:
            refused.append(True)
            raise torch.OutOfMemoryError
        return classify(fused)

    monkeypatch.setattr(tiny.network, "classify", cramped)
    monkeypatch.setattr(gpu_server, "SHARED_BYTES", shared_bytes)
    monkeypatch.setitem(OWNERS, "cpu", GpuOwner())
    with share_models([tiny]) as address:
        use_shared_models([copy], address)
        sources = [Source(UPath(path)) for path in paths]
        extractions, found = run_pipeline([copy], SharedExtractor([copy]), sources, Stopwatch())
    assert refused and [bool(x.error) for x in extractions] == [False, False, True]
    for own, alone in zip(found, expected, strict=True):
        assert own.fake_probability == pytest.approx(alone.fake_probability, abs=1e-4)
        np.testing.assert_allclose(own.frame_scores.fused, alone.frame_scores.fused, atol=1e-4)
