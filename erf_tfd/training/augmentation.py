"""What training does to a clip between the decoder and the encoder."""

import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from erf_tfd.core.clock import Modality
from erf_tfd.forge.transmission import apply_channels
from erf_tfd.media.blocks import Block, join
from erf_tfd.training.examples import Examples


@dataclass(frozen=True)
class Stretch:
    """Keep some frames, and decode none after them."""

    frames: range

    def __call__(self, modality: Modality, blocks: Iterable[Block]) -> Iterator[Block]:
        start, stop = self.frames.start, self.frames.stop
        for block in blocks:
            if kept := block[max(0, start) : stop]:
                yield kept
            start, stop = start - len(block), stop - len(block)
            if stop <= 0:
                return


@dataclass(frozen=True)
class Augmentation:
    """Another recording of the same scene. Nothing moves in time, so the labels hold."""

    seed: int

    def __call__(self, modality: Modality, blocks: Iterable[Block]) -> Iterator[Block]:
        rng = np.random.default_rng(self.seed)
        if modality == "visual":
            change = _camera(rng)
            for block in blocks:
                yield Block(np.stack([change(frame) for frame in block.values]), block.present)
        elif whole := join(blocks):
            samples, _ = apply_channels(whole.values.ravel(), rng)
            yield Block(samples.reshape(whole.values.shape), whole.present)


def with_copies(examples: Examples, n_copies: int) -> Examples:
    """Each clip, followed by its augmented copies."""

    def filters(file: str, copy: int) -> tuple[Augmentation, ...]:
        return (Augmentation(zlib.crc32(ascii((file, copy)).encode())),) if copy else ()

    if not n_copies:
        return examples
    return Examples(
        replace(example, source=replace(example.source, filters=filters(example.label.file, copy)))
        for example in examples
        for copy in range(1 + n_copies)
    )


def _camera(rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """One framing, colour, focus and compression for a whole clip: a change would be a cue."""
    zoom, mirrored = rng.uniform(0.8, 1), rng.random() < 0.5
    corner = rng.uniform(0, 1 - zoom, 2)
    enhancers = (ImageEnhance.Brightness, ImageEnhance.Color)
    factors = rng.uniform(0.75, 1.25, len(enhancers))
    blur, quality = max(0, rng.uniform(-0.005, 0.005)), int(rng.integers(40, 100))

    def change(frame: np.ndarray) -> np.ndarray:
        size = len(frame)
        left, top, right, bottom = size * np.concatenate([corner, corner + zoom])
        image = Image.fromarray(frame).resize((size, size), box=(left, top, right, bottom))
        image = ImageOps.mirror(image) if mirrored else image
        for enhancer, factor in zip(enhancers, factors, strict=True):
            image = enhancer(image).enhance(factor)
        file = io.BytesIO()
        image.filter(ImageFilter.GaussianBlur(float(blur * size))).save(
            file, "JPEG", quality=quality
        )
        return np.asarray(Image.open(file))

    return change
