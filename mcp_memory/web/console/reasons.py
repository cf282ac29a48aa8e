"""The parts of a search result's score, in words."""

from collections.abc import Mapping
from typing import NamedTuple

_WORDS = {
    "meaning": "Close in meaning",
    "words": "The same or like words",
    "keywords": "Exact keywords",
    "neighbours": "The turns around it",
    "speaker": "You named its speaker",
    "date": "Near the date you named",
    "length": "How much the turn says",
    "standing": "Age, use, source, confidence",
    "newer": "Newest of its like first",
    "repeats": "Repeats a better result",
}


class Reason(NamedTuple):
    words: str
    part: float
    percent: int  # of a whole score, for its bar


def reasons(why: Mapping[str, float]) -> list[Reason]:
    """What helped most comes first, and what hurt last."""
    ordered = sorted(why.items(), key=lambda reason: -reason[1])
    return [Reason(_WORDS.get(name, name), part, min(max(round(100 * abs(part)), 1), 100)) for name, part in ordered]
