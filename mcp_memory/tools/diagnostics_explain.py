"""`diagnostics_explain`."""

from pydantic import Field

from mcp_memory.access import LOCAL
from mcp_memory.errors import InvalidInput
from mcp_memory.memory import retrievals
from mcp_memory.memory.retrievals import Fate
from mcp_memory.repository.records import Note
from mcp_memory.repository.telemetry.records import Request, Retrieval
from mcp_memory.text import shorten
from mcp_memory.times import format_time
from mcp_memory.tools.arguments import Name, SizedArguments
from mcp_memory.tools.budget import Result
from mcp_memory.tools.call import Call, Tool, present

_NEAR_MISSES = 10
_OPENING_CHARS = 160


class ExplainArguments(SizedArguments):
    request_id: Name | None = Field(None, description="From a search or a context. Default your last.")
    id: Name | None = Field(None, description="A memory that you expected: say what became of it.")


async def explain(call: Call, arguments: ExplainArguments) -> Result:
    request, retrieval = await _find(call, arguments.request_id)
    scope, memory = call.scope(retrieval.project), await call.services.memory()
    fates = retrievals.fates(retrieval)
    # Read as the caller would now, so that what has been forgotten since is not shown.
    notes = {note.seq: note for note in await memory.openings(scope, [fate.seq for fate in fates])}
    known = [_shown(fate, notes[fate.seq]) for fate in fates if fate.seq in notes]
    chosen = [one for one in known if "reason" not in one]
    misses = [one for one in known if "reason" in one][:_NEAR_MISSES]

    asked = next((one for one in known if one["id"] == arguments.id), None)
    if arguments.id and asked is None:
        stored = await memory.peek(scope, arguments.id)
        asked = {"id": arguments.id, "reason": retrievals.why_unranked(retrieval, request.created_at, stored)}
    reasons = [*retrieval.dropped, *([asked["reason"]] if asked and "reason" in asked else [])]
    gone = len(fates) - len(known)
    summary = {
        "request_id": request.id,
        "name": request.name,
        "at": format_time(request.created_at),
        "project": retrieval.project,
        "duration_ms": request.duration_ms,
        **present(candidates=retrieval.candidates, memory=asked and {"chosen": "reason" not in asked} | asked),
        "dropped": dict(retrieval.dropped),
        **present(
            reasons={reason: retrievals.REASONS[reason] for reason in reasons if reason in retrievals.REASONS},
            degraded=request.degraded and "That request was answered without the model or an index.",
            notes=[f"{gone} of its memories are not shown, since they can no longer be read."] * (gone > 0),
        ),
    }

    steps = [step._asdict() for step in request.steps]
    shown = len(chosen) + len(misses)

    def build(count: int) -> Result:
        """The steps are the first to give way, and the chosen the last."""
        lists = {
            "chosen": chosen[:count],
            "near_misses": misses[: max(count - len(chosen), 0)],
            "steps": steps[: max(count - shown, 0)],
        }
        ending = {"truncated": False} if count == shown + len(steps) else {"truncated": True, "reason": "bytes"}
        return summary | lists | ending

    return call.fit(build, shown + len(steps))


async def _find(call: Call, request_id: str | None) -> tuple[Request, Retrieval]:
    caller = call.caller
    request = await call.services.telemetry.last_retrieving(
        caller.user, caller.projects, request_id, may_be_elsewhere=caller.credential != LOCAL
    )
    if request is None or request.retrieval is None:
        problem = "names no search or context of yours" if request_id else "you have no search or context"
        raise InvalidInput("request_id", f"{problem} that is still on record. Search, and then ask again.")
    return request, request.retrieval


def _shown(fate: Fate, note: Note) -> Result:
    opening = shorten(note.content, _OPENING_CHARS)
    return {"id": note.id, "content": opening, "score": fate.score} | present(reason=fate.reason, why=dict(fate.why))


DIAGNOSTICS_EXPLAIN = Tool(
    "diagnostics_explain",
    "Explain a search",
    "Say what your last search or context chose and dropped, and why. Use it when a memory that you expected is "
    "missing.",
    ExplainArguments,
    explain,
    "read",
)
