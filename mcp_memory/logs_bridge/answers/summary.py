"""A few sentences on a search, made from its counts. They name services and pattern ids, and quote no log."""

from mcp_memory.logs_bridge.answers.clusters import Cluster
from mcp_memory.logs_bridge.answers.tallies import Tally
from mcp_memory.logs_bridge.formats.stamps import to_datetime
from mcp_memory.text import many, shorten
from mcp_memory.times import format_time


def summarize(tally: Tally, clusters: list[Cluster], suspects: list[Cluster], is_whole: bool) -> str:
    """`suspects` are the clusters that may be named as where the trouble began."""
    scope = "" if is_whole else "Only part of the window and its baseline was read. "
    errors = sum(tally.errors)
    sentences = [
        f"{scope}{many(tally.matched, 'record')} in {many(len(clusters), 'pattern')}, {many(errors, 'error')}."
    ]
    new, surged = [it for it in clusters if it.is_new], [it for it in clusters if it.has_surged]
    if is_whole and not tally.baseline:
        sentences.append("The window before has no such records, so every pattern is new.")
    elif is_whole:
        sentences.append(f"Against the window before: {len(new)} new, {len(surged)} surging.")
    if changed := [it for it in suspects if it.has_changed and it.is_alarming]:
        # A surge was there before it began, so its first record says nothing of when.
        first = min(changed, key=lambda it: (not it.is_new, it.first))
        service = _name(first.first_example.service)
        onset = f"went wrong first, at {_time(first.first)}" if first.is_new else "has a surge"
        sentences.append(f"{service} {onset} ({first.pattern.id}, {many(first.count, 'record')}).")
        largest = max(changed, key=lambda it: it.count)
        if largest is not first:
            onset = f"from {_time(largest.first)}" if largest.is_new else "a surge"
            sentences.append(
                f"The largest change is in {_name(largest.services.most_common(1)[0][0])}, {onset} "
                f"({largest.pattern.id}, {many(largest.count, 'record')})."
            )
    elif is_whole:
        steady = any(it.is_alarming for it in suspects)
        which = "warnings and errors" if len(suspects) == len(clusters) else "warnings and errors that match best"
        sentences.append(f"The {which} were there before." if steady else "Nothing looks alarming.")
    return " ".join(sentences)


def summarize_nothing(since: int, newest: int | None, is_filtered: bool, is_whole: bool) -> str:
    if not is_whole:
        return "Nothing matched in the part of the window that was read."
    if newest is None:
        return "The window is empty: no record has a time. logs_read shows records without one."
    if is_filtered and newest >= since:
        return f"No record in the window matches. The newest record is from {_time(newest)}."
    return f"The window is empty. The newest record is from {_time(newest)}: pass that as until."


def _name(service: str) -> str:
    return shorten(service, 80)


def _time(micros: int) -> str:
    return format_time(to_datetime(micros))
