"""The arguments and options that several commands take."""

from collections import Counter
from enum import StrEnum
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand, TyperOption


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one. Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args([*args])
        for option, count in Counter(given).items():
            single = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if single and count > 1:
                ctx.fail(f"{option.opts[0]} takes one value, but is given {count} times.")
        return super().parse_args(ctx, args)


class Export(StrEnum):
    """The kinds of export. Typer takes a repeated choice only as an enum."""

    jsonl = "jsonl"
    vtt = "vtt"
    wav = "wav"


def export_names(chosen: list[Export] | None) -> list[Any]:
    return [choice.value for choice in chosen or ()]


Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT", help="Files, folders, a data set's root, or a text or CSV list."),
]
Out = Annotated[str, Option(metavar="DIR", help="The folder to write.")]
Model = Annotated[
    str | None, Option(metavar="DIR", help="A model folder. [default: the shipped model]")
]
Models = Annotated[
    list[str] | None,
    Option(metavar="DIR", help="A model folder. Repeat it for an ensemble. [default: shipped]"),
]
Cache = Annotated[
    str | None, Option(metavar="URL", help="The feature cache, or none. [default: DIR/cache]")
]
Split = Annotated[
    str | None, Option(metavar="NAME", help="One split of a data set. [default: all]")
]
Face = Annotated[
    Literal["auto", "whole", "track"],
    Option(help="Use whole frames, or follow each face. auto uses face crops whole."),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto takes a GPU if there is one.")]
Workers = Annotated[
    int | None, Option(min=1, metavar="N", help="How many at once. [default: by the cores]")
]
Dask = Annotated[
    str | None, Option(metavar="ADDRESS", help="Do the work on this Dask scheduler's cluster.")
]
Submission = Literal["ddl-av", "av1m", "none"]
CacheUrl = Annotated[str, Argument(metavar="URL", help="The feature cache.")]
Threshold = Annotated[
    float | None,
    Option(min=0, max=1, metavar="P", help="A video is fake above this. [default: the model's]"),
]
Exports = Annotated[
    list[Export] | None,
    Option(
        metavar="jsonl|vtt|wav",
        help="Also write JSON lines, or the segments as subtitles or sound. Repeatable.",
    ),
]
