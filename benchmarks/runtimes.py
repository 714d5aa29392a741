"""Other runtimes and int8 against eager torch, on one core and one clip of 8.6 s.

pip install onnx onnxscript onnxruntime && pip install --no-deps openvino  # Without its telemetry.
python benchmarks/runtimes.py [face] [network] [transformer]

Every shape is fixed, which flatters the other runtimes: real clips have any length.
"""

import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated
from unittest.mock import patch

import numpy as np
import onnxruntime
import openvino
import torch
import typer
from onnxruntime import quantization
from torch import nn

from erf_tfd import load_model
from erf_tfd.model.encoders.face_maps import N_FRAMES_AT_ONCE
from erf_tfd.model.steps import Steps
from erf_tfd.sample import make_streams

N_FRAMES = 215


class Face(nn.Module):
    """The visual encoder's trained part."""

    def __init__(self, model):
        super().__init__()
        self.encoder = model.visual
        frames = torch.from_numpy(np.resize(make_streams({})[0], (N_FRAMES, 224, 224, 3)))
        self.example = (model.visual.backbone.encode(frames, torch.ones(N_FRAMES).bool())[None],)

    def forward(self, wide):
        return self.encoder._encode(wide, torch.arange(N_FRAMES) > 0)


class Network(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.network = model.network
        sizes = ((N_FRAMES * e.steps_per_frame, e.width) for e in (model.audio, model.visual))
        self.example = tuple(torch.randn(1, *size) for size in sizes)

    def forward(self, audio, visual):
        streams = {"audio": audio, "visual": visual}
        fused = self.network.fuse(
            {m: Steps(x, torch.ones(x.shape[:2]).bool()) for m, x in streams.items()}
        )
        points = self.network.localize(fused, self.network.classify(fused)).points
        return torch.cat([own.logits for own in points.values()], dim=1)


class Transformer(nn.Module):
    """A plain layer of wav2vec2-base's size, with random weights."""

    def __init__(self, _):
        super().__init__()
        self.qkv, self.merge = nn.Linear(768, 3 * 768), nn.Linear(768, 768)
        self.mlp = nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768))
        self.first, self.second = nn.LayerNorm(768), nn.LayerNorm(768)
        self.example = (torch.randn(1, 2 * N_FRAMES, 768),)

    def forward(self, x):
        heads = self.qkv(x).unflatten(2, (3, 12, 64)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads.unbind())
        x = self.first(x + self.merge(attended.transpose(1, 2).flatten(2)))
        return self.second(x + self.mlp(x))


def onnx_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0]


def open_vino(path, inputs):
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(path, "CPU", options)
    return lambda: compiled(inputs)[0]


def to_int8(path, inputs, is_convolutional):
    """Quantise the weights per channel. Convolutions are calibrated on the timed clip itself."""
    target = path.with_name("int8.onnx")
    if is_convolutional:
        reader = SimpleNamespace(get_next=iter([inputs, None]).__next__)
        options = {"op_types_to_quantize": ["Conv", "Relu"], "reduce_range": True}
        quantization.quant_pre_process(path, target, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            target, target, reader, per_channel=True, activation_type=unsigned, **options
        )
    else:
        quantization.quantize_dynamic(path, target, ["MatMul"], per_channel=True, reduce_range=True)
    return target


def compare(module, folder):
    example, path = module.example, folder / "model.onnx"
    inputs = {f"input{number}": x.numpy() for number, x in enumerate(example)}
    in_one_piece = patch.dict(N_FRAMES_AT_ONCE, cpu=N_FRAMES)  # A graph would unroll the loop.
    in_one_piece(torch.onnx.export)(
        module, example, path, input_names=[*inputs], verbose=False, external_data=False
    )
    quantised, compiled = to_int8(path, inputs, isinstance(module, Face)), torch.compile(module)
    expected = module(*example).numpy()
    for name, prepare in {
        "eager torch": lambda: lambda: module(*example),
        "ONNX Runtime": lambda: onnx_runtime(path, inputs),
        "ONNX Runtime, int8": lambda: onnx_runtime(quantised, inputs),
        "OpenVINO": lambda: open_vino(path, inputs),
        "torch.compile": lambda: in_one_piece(lambda: compiled(*example)),
    }.items():
        started = time.perf_counter()
        try:
            found = np.asarray((run := prepare())())
        except Exception as error:  # That a runtime cannot take a network is a result too.
            print(f"  {name:<20}fails: {str(error).strip().splitlines()[-1]}", flush=True)
            continue
        first, times = time.perf_counter() - started, []
        for _ in range(7):
            started = time.process_time()
            run()
            times.append(time.process_time() - started)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        print(f"  {name:<20}{1e3 * min(times):>8.0f}{first:>16.1f}{error:>10.1e}", flush=True)


@torch.no_grad()
def main(parts: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    warnings.simplefilter("ignore")
    onnxruntime.disable_telemetry_events()
    torch.set_num_threads(1)
    model, kinds = load_model(device="cpu").model, (Face, Network, Transformer)
    print(f"{'':<22}{'CPU ms':>8}{'first call, s':>16}{'error':>10}")
    for kind in (kind for kind in kinds if not parts or kind.__name__.lower() in parts):
        print(kind.__name__)
        with tempfile.TemporaryDirectory() as folder:
            compare(kind(model).eval(), Path(folder))


if __name__ == "__main__":
    typer.run(main)
