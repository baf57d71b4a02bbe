"""`since` and `until`, which every route reads alike: as a time, or as a span back from now."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from litestar.params import QueryParameter

from ..model.spans import read_span
from .problems import refusal

_LONGEST_SECONDS = 1e9

Moment = Annotated[
    str | None, QueryParameter(max_length=64, description="A span back from now, such as 7d; or an RFC 3339 time.")
]


def read_moment(text: str | None) -> datetime | None:
    if not text or text == "all":
        return None
    if (span := read_span(text)) is not None:
        return datetime.now(UTC) - timedelta(seconds=min(span, _LONGEST_SECONDS))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise refusal(400, f"Write a span such as 7d, or a time such as 2026-05-04T00:00:00Z; not {text!r}.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def span_since(text: str | None) -> float | None:
    """In seconds. A span is kept as it is, so that asking again gives the same number."""
    if (moment := read_moment(text)) is None:
        return None
    return read_span(text or "") or (datetime.now(UTC) - moment).total_seconds()
