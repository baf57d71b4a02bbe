"""Flags that take a length of time. All take the same forms: `90`, `30m`, `1.5d`."""

import time
from collections.abc import Callable

import click

from ..model.spans import read_span, write_span

_LONGEST_SECONDS = 100 * 365 * 86400


class Span(click.ParamType):
    """Gives seconds."""

    name = "span"

    def __init__(self, least: float = 0, most: float = _LONGEST_SECONDS) -> None:
        self._least, self._most = least, most

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if (seconds := read_span(value)) is None:
            self.fail(f"write a span such as 90, 30m or 7d, not {value!r}.", param, ctx)
        if not self._least <= seconds <= self._most:
            self.fail(f"it must be from {write_span(self._least)} to {write_span(self._most)}.", param, ctx)
        return seconds


class SpanOrAll(click.ParamType):
    """Gives seconds, or None for `all`."""

    name = "span"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float | None:
        if (seconds := read_span(value)) is None and value != "all":
            self.fail(f"write a span such as 30m, 12h or 7d, or 'all', not {value!r}.", param, ctx)
        return seconds


class Since(SpanOrAll):
    """Gives the time that long ago."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float | None:
        seconds = super().convert(value, param, ctx)
        return None if seconds is None else time.time() - seconds


def span_option(
    flag: str, default: str, text: str, *, least: float = 0, most: float = _LONGEST_SECONDS
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(flag, type=Span(least, most), default=default, show_default=True, help=text)
