"""Knowing what an earlier run over the same source has stored, where admission alone would not."""

from collections.abc import Sequence

from mcp_memory.repository.duplicates import Twin
from mcp_memory.repository.marks import Marks, Name
from mcp_memory.repository.records import Draft, Entry, Scope
from mcp_memory.repository.scratch import Scratch

_PAST_ALL = 2**63 - 1


class Reruns:
    """Entries must come in the order of their source, each with the memories that share its fingerprint."""

    def __init__(self, scratch: Scratch) -> None:
        self._marks = Marks(scratch)

    def count(self, scope: Scope, entry: Entry) -> int:
        """How often this run has now met the entry."""
        name = scope.user, scope.project, "count", entry.fingerprint
        self._marks[name] = times = self._marks[name] + 1
        return times

    def is_settled(self, scope: Scope, entry: Entry, twins: Sequence[Twin]) -> bool:
        """Whether it is stored already, although admission would store it again."""
        draft, at = entry.draft, entry.draft.occurred_at
        if draft.is_undated_episode:
            # On a rerun, the nth "yes" is the nth one stored.
            return self.count(scope, entry) <= len(twins)
        if draft.supersedes or (draft.kind == "episode" and draft.key is None):
            return False
        earlier = [one for one in twins if one.source == draft.source or one.confirmed_at or not one.superseded_at]
        if draft.key is not None:
            # Only the order of arrival ranks values that have one time, or none.
            peers = [one for one in earlier if one.key == draft.key and at in (None, one.occurred_at, one.confirmed_at)]
            earlier = self._retraced((scope.user, scope.project, "key", draft.key, str(at)), peers)
        # What was imported and then replaced must not come back as the latest.
        return bool(earlier) and all(_would_revive(one, draft) for one in earlier)

    def _retraced(self, name: Name, twins: Sequence[Twin]) -> list[Twin]:
        """Follows a key's history for as long as the source retraces it. From there on, every value is news."""
        reached = self._marks[name]
        following = sorted((twin for twin in twins if twin.seq >= reached), key=lambda twin: twin.seq)[:1]
        self._marks[name] = following[0].seq if following else _PAST_ALL
        return following


def _would_revive(twin: Twin, draft: Draft) -> bool:
    if twin.superseded_at is None or draft.occurred_at is None:
        return twin.superseded_at is not None
    return draft.occurred_at < twin.superseded_at if draft.key is None else draft.occurred_at == twin.superseded_at
