"""The stretches of text that every match of an RE2 pattern holds."""

import re
from functools import lru_cache
from typing import NamedTuple

import re2

# Each item is the characters that may stand there, or GAP.
Run = tuple[str, ...]
GAP = ""  # any text, or none

_MOST_RUNS = 256
_MOST_COMBINED = 32
_MOST_COPIES = 24
_LONGEST_RUN = 240
_ASCII = "".join(map(chr, range(128)))
_COUNT = r"(?:0|[1-9]\d{0,3})"
_TOKEN = (
    r"(?as)\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    r"|(?P<anchor>[$^]|\\[AzbB])"
    r"|(?P<set>\.|\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\])"
    r"|(?P<flags>\(\?[a-zA-Z-]*\))"
    r"|(?P<open>\((?:\?[a-zA-Z-]*:|\?P?<[^>]*>)?)"
    rf"|(?P<repeat>[*+?]|\{{(?P<least>{_COUNT})(?P<more>,{_COUNT}?)?\}})\??"
    r"|."
)


class Literals(NamedTuple):
    runs: list[Run]  # a match holds every stretch of one of these
    ignores_case: bool
    spans_lines: bool


def literals_of(pattern: str) -> Literals:
    """`pattern` is valid."""
    flags = "".join(re.findall(r"\(\?([a-zA-Z-]+)[:)]", pattern))
    spans_lines = "\n" in pattern or "s" in flags
    # The open groups, each a list of alternatives, each a list of items, each the runs that it may be.
    groups: list[list[list[list[Run]]]] = [[[]]]
    for token in re.finditer(_TOKEN, pattern):
        items = groups[-1][-1]
        if token["quoted"] is not None:
            items += [[(character,)] for character in token["quoted"]]
        elif token["anchor"]:
            items.append([()])
        elif token["set"]:
            members, takes_newline = _members(token["set"])
            items.append([(members,)])
            spans_lines |= takes_newline
        elif token["repeat"] and items:
            least = int(token["least"] or token["repeat"] == "+")
            items[-1] = _repeated(items[-1], least, is_exact=bool(token["least"]) and not token["more"])
        elif token["open"]:
            groups.append([[]])
        elif token[0] == "|":
            groups[-1].append([])
        elif token[0] == ")":
            closed = _either(groups.pop())
            groups[-1][-1].append(closed)
        elif not token["flags"]:
            items.append([(token[0],)])
    return Literals(_either(groups[0]), "i" in flags, spans_lines)


@lru_cache(maxsize=256)
def _members(token: str) -> tuple[str, bool]:
    """A class's characters, or GAP unless they are surely ASCII, and whether a newline is one."""
    members = "".join(re2.findall(token, _ASCII)) if token != r"\C" else _ASCII
    is_narrow = token.isascii() and not re.search(r"^\.|\[:?\^|\\[A-Zpx\d]", token)
    return members if is_narrow else GAP, "\n" in members


def _repeated(runs: list[Run], least: int, is_exact: bool) -> list[Run]:
    copies = _joined([runs] * min(least, _MOST_COPIES))
    # The first copies follow what came before, and the last ones lead to what comes next.
    return copies if is_exact and least <= _MOST_COPIES else _joined([copies, [(GAP,)], copies])


def _either(alternatives: list[list[list[Run]]]) -> list[Run]:
    runs = list(dict.fromkeys(run for items in alternatives for run in _joined(items)))
    return runs if len(runs) <= _MOST_RUNS else [(GAP,)]


def _joined(items: list[list[Run]]) -> list[Run]:
    runs: list[Run] = [()]
    for item in items:
        is_few = len(runs) * len(item) <= max(_MOST_COMBINED, len(runs), len(item))
        runs = [_clipped(run + more) for run in runs for more in (item if is_few else [(GAP,)])]
    return runs


def _clipped(run: Run) -> Run:
    return run if len(run) <= _LONGEST_RUN else (*run[: _LONGEST_RUN // 3], GAP, *run[-_LONGEST_RUN // 3 :])
