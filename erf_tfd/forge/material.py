"""Divide the recordings among the splits, and draw from one split's."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from erf_tfd.forge.recordings import AMBIENT_KINDS, Kind, Recording

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

HELD_OUT_SHARE = 0.12
"""Of a corpus's speakers, for each of `val` and `test`; and of a family's generators, for both."""


@dataclass
class Material:
    """The recordings of one split."""

    genuine: dict[Kind, list[list[Recording]]] = field(default_factory=dict)
    """For each kind, a list for each speaker. A video's sound track counts as a sound too."""
    generated: dict[str | None, list[list[Recording]]] = field(default_factory=dict)
    """For each corpus, a list for each generator. None stands for those with no genuine speech."""
    pairs: list[list[tuple[Recording, Recording]]] = field(default_factory=list)
    """For each generator, its files that follow a genuine one in time, each after that one."""
    ambience: dict[Kind, list[Recording]] = field(default_factory=dict)
    generated_videos: list[list[Recording]] = field(default_factory=list)
    """A list for each generator."""

    def pick(self, kind: Kind, rng: np.random.Generator) -> Recording:
        """Choose a genuine recording by corpus, then by speaker. Size counts only a little."""
        corpora = list(group_by(self.genuine[kind], lambda own: own[0].corpus).values())
        speakers = _pick_by_size(corpora, list(map(self._corpus_size, corpora)), rng)
        sizes = [sum(recording.n_bytes for recording in own) for own in speakers]
        return _pick(_pick_by_size(speakers, sizes, rng), rng)

    def pick_generated(self, corpus: str, rng: np.random.Generator) -> Recording | None:
        """Choose a generated file that imitates a corpus, so that its sound is in both classes."""
        return _pick_by_generator(self.generated.get(corpus) or self.generated.get(None, []), rng)

    def pick_imitation(self, genuine: Recording, rng: np.random.Generator) -> Recording | None:
        """Choose a generated file in the voice of a recording's speaker."""
        generators = self.generated.get(genuine.corpus, [])
        imitations = ([r for r in own if r.speaker == genuine.speaker] for own in generators)
        return _pick_by_generator([own for own in imitations if own], rng)

    def pick_generated_video(self, rng: np.random.Generator) -> Recording | None:
        return _pick_by_generator(self.generated_videos, rng)

    def pick_pair(self, rng: np.random.Generator) -> tuple[Recording, Recording]:
        """Choose a genuine recording and a generated one that follows it in time."""
        sizes = [len({genuine.speaker for genuine, _ in own}) * len(own) for own in self.pairs]
        return _pick(_pick_by_size(self.pairs, sizes, rng), rng)

    def _corpus_size(self, speakers: list[list[Recording]]) -> float:
        """Weigh a corpus by its speakers, its files and the generators that imitate it."""
        n_generators = len(self.generated.get(speakers[0][0].corpus, ()))
        return min(len(speakers), 100) * min(sum(map(len, speakers)), 200) * (1 + n_generators)


def split_material(recordings: Sequence[Recording], seed: int) -> dict[str, Material]:
    """Divide genuine recordings by speaker, and generated ones by generator.

    Too few speakers fill `train` alone. `val` and `test` share the held-out generators.
    """
    rng = np.random.default_rng(seed)
    ambient = [r for r in recordings if r.kind in AMBIENT_KINDS.values()]
    generated = [r for r in recordings if r.generator]
    genuine = [r for r in recordings if not r.generator and r.kind not in AMBIENT_KINDS.values()]
    split_of = _assign(genuine, lambda r: (r.kind, r.corpus), lambda r: r.speaker, 2, rng)
    held_out = _assign(generated, lambda r: r.family, lambda r: str(r.generator), 1, rng)
    originals = {r.aligned_pair: r for r in genuine if r.aligned_pair}
    materials = {}
    for split, own in sorted(group_by(genuine, lambda r: split_of[r.speaker]).items()):
        is_training = split == "train"
        fakes = [r for r in generated if (held_out[str(r.generator)] == "train") == is_training]
        videos = [r for r in fakes if r.kind == "video"]
        fakes = [r for r in fakes if r.kind == "sound"]
        # An unseen generator is worth hearing whoever speaks, but no held-out speaker may train.
        pairs = [
            (original, fake)
            for fake in fakes
            if (original := originals.get(fake.aligned_pair or ""))
            and split_of[original.speaker] in ("train", split)
        ]
        materials[split] = Material(
            _by_kind_and_speaker(own),
            _by_corpus_and_generator(fakes, {r.corpus for r in own}),
            list(group_by(pairs, lambda pair: pair[1].generator).values()),
            group_by(ambient, lambda r: r.kind),
            list(group_by(videos, lambda r: r.generator).values()),
        )
    return materials


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _assign(
    recordings: Sequence[Recording],
    stratum: Callable[[Recording], Hashable],
    name_of: Callable[[Recording], str],
    n_held_out_splits: int,
    rng: np.random.Generator,
) -> dict[str, str]:
    """Give each name its split, holding out a share of those in every stratum."""
    split_of: dict[str, str] = {}
    for own in group_by(recordings, stratum).values():
        names = sorted(set(map(name_of, own)) - split_of.keys())
        n_held = max(1, round(HELD_OUT_SHARE * len(names))) if len(names) > 2 else 0
        places = ["val", "test"][:n_held_out_splits] * n_held
        places += ["train"] * (len(names) - len(places))
        split_of |= dict(zip(names, map(str, rng.permutation(places)), strict=True))
    return split_of


def _by_kind_and_speaker(genuine: Sequence[Recording]) -> dict[Kind, list[list[Recording]]]:
    kinds = group_by(genuine, lambda r: r.kind)
    if sounds := [r for r in genuine if r.has_sound]:
        kinds["sound"] = sounds
    return {
        kind: list(group_by(own, lambda r: (r.corpus, r.speaker)).values())
        for kind, own in kinds.items()
    }


def _by_corpus_and_generator(
    generated: Sequence[Recording], corpora: set[str]
) -> dict[str | None, list[list[Recording]]]:
    groups = group_by(generated, lambda r: r.corpus if r.corpus in corpora else None)
    return {c: list(group_by(own, lambda r: r.generator).values()) for c, own in groups.items()}


def _pick(items: Sequence[T], rng: np.random.Generator) -> T:
    return items[int(rng.integers(len(items)))]


def _pick_by_generator(
    generators: Sequence[Sequence[Recording]], rng: np.random.Generator
) -> Recording | None:
    if not generators:
        return None
    return _pick(_pick_by_size(generators, list(map(len, generators)), rng), rng)


def _pick_by_size(items: Sequence[T], sizes: Sequence[float], rng: np.random.Generator) -> T:
    weights = np.array(sizes, float) ** 0.3
    return items[rng.choice(len(items), p=weights / weights.sum())]
