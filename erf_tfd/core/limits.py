"""The largest inputs that are taken on. Past one, the refusal comes before the work."""

from upath import UPath

from erf_tfd.errors import MediaError, UsageError

LONGEST_SECONDS = 12 * 3600
MOST_PIXELS = 8192 * 8192
MOST_TRACKS = 32
"""Of sound tracks, and of faces on show at once. Any more are noted, and not examined."""
LARGEST_TABLE_BYTES = 256 * 10**6
"""Of a list or a CSV file, which is read whole."""
LARGEST_JSON_BYTES = 4 * 10**9


def check_seconds(seconds: float) -> None:
    if seconds > LONGEST_SECONDS:
        raise MediaError(f"it lasts over the limit of {LONGEST_SECONDS / 3600:g} hours: split it")


def check_pixels(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise MediaError(
            f"its {width}x{height} picture is over the limit of {MOST_PIXELS:,} pixels"
        )


def check_bytes(name: UPath | str, n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise UsageError(f"{name} has {n_bytes:,} bytes, over the limit of {limit:,}: split it")
