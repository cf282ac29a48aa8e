"""The bars of a log timeline, in percent of the picture, so that it fits any width."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

_FILLED = 0.8  # of each step's width
# So that one record among thousands still shows.
_LOWEST_PERCENT = 3


class Bar(NamedTuple):
    since: datetime
    total: int
    errors: int
    x: float
    width: float
    height: float
    errors_height: float


def bars(since: str, step_seconds: int, totals: Sequence[int], errors: Sequence[int] = ()) -> list[Bar]:
    """Of the steps that have any record."""
    start, pitch, peak = datetime.fromisoformat(since), 100 / max(len(totals), 1), max(totals, default=0)

    def height(count: int) -> float:
        return count and round(max(100 * count / peak, _LOWEST_PERCENT), 1)

    return [
        Bar(
            start + timedelta(seconds=place * step_seconds),
            total,
            failed,
            round((place + (1 - _FILLED) / 2) * pitch, 2),
            round(_FILLED * pitch, 2),
            height(total),
            height(failed),
        )
        for place, (total, failed) in enumerate(zip(totals, errors or [0] * len(totals), strict=True))
        if total
    ]
