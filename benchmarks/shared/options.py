"""The kinds of option that benchmarks have."""

from collections.abc import Iterable

import click


def count(name: str, default: int, help: str, least: int = 1) -> click.Option:
    return click.Option([name], type=click.IntRange(least), default=default, metavar="N", help=help)


def counts(name: str, default: Iterable[int], help: str) -> click.Option:
    """Whole numbers, one for each time that the option is given."""
    help = f"{help} It may be repeated."
    return click.Option(
        [name], type=click.IntRange(1), multiple=True, default=[*default], metavar="N", help=help
    )


def choices(name: str, among: Iterable[str], default: Iterable[str] = ()) -> click.Option:
    """Some of a list of names. Without a `default`, that is all of them."""
    among, help = list(among), "It may be repeated."
    return click.Option(
        [name], type=click.Choice(among), multiple=True, default=[*default] or among, help=help
    )


def draw(picture: str) -> click.Option:
    return click.Option(["--draw"], is_flag=True, help=f"Renew docs/images/{picture}.")
