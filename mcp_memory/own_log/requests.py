"""A server's line for each request. It names no user."""

import logging

from mcp_memory.repository.telemetry.records import Event, Request

logger = logging.getLogger(__name__)


def log_request(event: Event) -> None:
    if not isinstance(event, Request):
        return
    level = logging.WARNING if event.outcome == "failed" else logging.DEBUG
    if logger.isEnabledFor(level):
        fields = {"request_id": event.id, "tool" if event.source == "tool" else "route": event.name}
        fields |= {"outcome": event.outcome} | ({"error": event.error} if event.error else {})
        logger.log(
            level, "%s %s", event.name, event.outcome, extra={"fields": fields | {"duration_ms": event.duration_ms}}
        )
