"""`diagnostics_health`."""

from itertools import islice

from pydantic import Field

from mcp_memory.tools.arguments import SizedArguments
from mcp_memory.tools.budget import Result
from mcp_memory.tools.call import Call, Tool, present

_MOST_MINUTES = 366 * 24 * 60
_HEADLINES = ("minutes", "source", "count", "error_rate", "failure_rate", "p95_ms", "zero_candidate_rate")


class HealthArguments(SizedArguments):
    minutes: int = Field(60, ge=1, description="How far back requests are counted.")


async def examine(call: Call, arguments: HealthArguments) -> Result:
    report = await (await call.services.health()).report(call.clamp("minutes", arguments.minutes, _MOST_MINUTES))
    by_name = report.requests["by_name"]
    most = len(report.signals) + 1 + len(by_name)

    def build(count: int) -> Result:
        """The signals are the last to give way: before them the details, and first the rows by name."""
        if (rows := count - len(report.signals) - 1) >= 0:
            components, requests = report.components, report.requests | {"by_name": dict(islice(by_name.items(), rows))}
        else:
            components = {name: {"status": one["status"]} for name, one in report.components.items()}
            requests = {name: report.requests[name] for name in _HEADLINES}
        return {
            "status": report.status,
            "components": components,
            "requests": requests,
            **present(signals=report.signals[:count], notes=rows >= 0 and report.notes),
            **({"truncated": False} if count == most else {"truncated": True, "reason": "bytes"}),
        }

    return call.fit(build, most)


DIAGNOSTICS_HEALTH = Tool(
    "diagnostics_health",
    "Check the server's health",
    "Check each component of this server now, and give its backlogs, error rate and latency, with what to do about "
    "anything amiss.",
    HealthArguments,
    examine,
    "admin",
)
