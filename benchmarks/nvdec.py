"""Clips a second that a GPU's NVDEC decodes to RGB through PyAV, against a processor's threads.

python benchmarks/nvdec.py
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel, hwdevices_available
from clips import MEAN_CLIP_SECONDS, write_clips

N_THREADS, SECONDS = 4, 1.5


def open_clip(path: Path, on_gpu: bool) -> av.container.InputContainer:
    if not on_gpu:
        return av.open(str(path))
    options = {"primary_ctx": "1"}  # Or each file would make a CUDA context.
    return av.open(
        str(path), hwaccel=HWAccel("cuda", allow_software_fallback=False, options=options)
    )


def measure(path: Path, on_gpu: bool) -> str:
    def count_clips(deadline: float) -> int:
        n_clips = 0
        while not n_clips or time.perf_counter() < deadline:
            with open_clip(path, on_gpu) as container:
                container.streams.video[0].cctx.thread_count = 1
                for frame in container.decode(video=0):
                    frame.to_ndarray(format="rgb24")
            n_clips += 1
        return n_clips

    with open_clip(path, on_gpu) as held, ThreadPoolExecutor(N_THREADS) as pool:
        next(held.decode(video=0))  # It keeps the context alive.
        start, processor = time.perf_counter(), time.process_time()
        n_clips = sum(pool.map(count_clips, [start + SECONDS] * N_THREADS))
        rate, cost = n_clips / (time.perf_counter() - start), time.process_time() - processor
    return f"{rate:.1f} clips a second, {1000 * cost / n_clips:.0f} core-ms each"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        [path] = write_clips(Path(scratch, "clips"), 1, [MEAN_CLIP_SECONDS])
        print(f"{N_THREADS} threads. The processor: {measure(path, False)}", flush=True)
        if "cuda" not in (devices := hwdevices_available()):
            print(f"NVDEC is unavailable: PyAV's FFmpeg has only these devices: {devices}")
            return
        try:
            print(f"NVDEC: {measure(path, True)}")
        except (av.FFmpegError, RuntimeError, NotImplementedError) as error:
            print(f"NVDEC is unavailable: {error}")


if __name__ == "__main__":
    main()
