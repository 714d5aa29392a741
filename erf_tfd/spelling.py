"""Guess the setting that a misspelt or misplaced key stands for."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import get_args

from erf_tfd.section import Section
from erf_tfd.settings import Settings


def suggest_setting(wrong: str) -> str:
    """The end of a message about a dotted key."""
    places = defaultdict(set)
    for key in _keys(Settings):
        places[key.rpartition(".")[2]].add(key)
    for name in get_close_matches(wrong.rpartition(".")[2], places, n=1):
        return f". Did you mean {get_close_matches(wrong, places[name], n=1, cutoff=0)[0]}?"
    return ". A model folder's settings.json shows them all."


def _keys(section: type[Section]) -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type(Section)) and issubclass(kind, Section):
                yield from (f"{name}.{key}" for key in _keys(kind))
