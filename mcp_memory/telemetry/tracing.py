"""The request under way. Any code that it runs can time a step or add a finding, and with no request does nothing."""

import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

from opentelemetry import trace as otel
from opentelemetry.context import Context

from mcp_memory.repository.telemetry.records import Outcome, Retrieval, Step

# A search of logs may consult memory for each of many patterns.
_MOST_STEPS = 32


def new_id() -> str:
    """Later ids sort later, which finds a user's last request."""
    return f"{time.time_ns() // 1000:013x}{secrets.token_hex(3)}"


@dataclass(slots=True)
class Trace:
    user: str | None = None
    id: str = field(default_factory=new_id)
    outcome: Outcome = "ok"
    error: str | None = None
    degraded: bool = False
    steps: list[Step] = field(default_factory=list)
    retrieval: Retrieval | None = None
    _started: float = field(default_factory=time.perf_counter)

    def elapsed_ms(self) -> float:
        return int((time.perf_counter() - self._started) * 1e6) / 1000

    def end_as(self, outcome: Outcome, error: str | None = None) -> None:
        """The first cause stands."""
        if self.outcome == "ok":
            self.outcome, self.error = outcome, error


CURRENT: ContextVar[Trace | None] = ContextVar("trace", default=None)


def note_failure(error: str) -> None:
    if trace := CURRENT.get():
        trace.end_as("failed", error)


def note_degraded() -> None:
    if trace := CURRENT.get():
        trace.degraded = True


def span(
    name: str, parent: Context | None = None, kind: otel.SpanKind = otel.SpanKind.INTERNAL
) -> AbstractContextManager[otel.Span]:
    """An error's message may quote a memory, so the span is not told of it."""
    tracer = otel.get_tracer("mcp-memory")
    return tracer.start_as_current_span(name, parent, kind, record_exception=False, set_status_on_exception=False)


@contextmanager
def step(name: str) -> Iterator[None]:
    if (trace := CURRENT.get()) is None or len(trace.steps) >= _MOST_STEPS:
        yield
        return
    started = trace.elapsed_ms()
    try:
        with span(name) if otel.get_current_span().is_recording() else nullcontext():
            yield
    finally:
        trace.steps.append(Step(name, started, round(trace.elapsed_ms() - started, 3)))
