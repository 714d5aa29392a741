"""The commands that look after a feature cache."""

from typing import Annotated

from typer import Option

from erf_tfd.cli.options import CacheUrl


def info(url: CacheUrl) -> None:
    """Count each encoder's videos, bytes and orphans.

    \b
    Example:
      erf-tfd cache info results/cache
    """
    from erf_tfd.cli import printing
    from erf_tfd.feature_cache.pruning import inspect
    from erf_tfd.storage.paths import locate_existing

    printing.print_cache(inspect(locate_existing(url)))


def prune(
    url: CacheUrl,
    only_for: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Also prune what no such model (or shipped) uses. Repeatable."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Go ahead, and do not only list.")] = False,
) -> None:
    """List, or delete, damaged files and the features of videos that have changed or gone.

    \b
    Example:
      erf-tfd cache prune results/cache --yes
    """
    from erf_tfd.cli import printing
    from erf_tfd.feature_cache.pruning import inspect
    from erf_tfd.storage.paths import locate_existing

    root, in_use = locate_existing(url), None
    if only_for:
        from erf_tfd.detector import load_model

        in_use = {name for m in only_for for name in load_model(m, device="cpu").cache_folders()}
    wastes = [waste for folder in inspect(root, in_use) for waste in folder.waste]
    for waste in wastes if yes else ():
        waste.remove()
    printing.print_waste(wastes, yes)
