"""What memory does for a chat: a context before the model answers, and a record after. Neither can fail the chat."""

import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup
from cachetools import LRUCache

from mcp_memory.bugs import cause_of
from mcp_memory.limits import MAX_MESSAGES, MAX_QUERY_CHARS
from mcp_memory.memory import retrievals
from mcp_memory.memory.messages import Message, flaw_of
from mcp_memory.repository.records import Scope
from mcp_memory.router.steward import Steward
from mcp_memory.router.turns import digest, last_of_user, last_turn, own_words
from mcp_memory.telemetry.tracing import note_degraded, step
from mcp_memory.tools.call import Services

logger = logging.getLogger(__name__)

_RECALL_SECONDS = 3
_OPEN_TURNS = 10_000


@dataclass(frozen=True, slots=True)
class Chat:
    scope: Scope
    session: str
    mode: str | None
    model: str | None
    messages: Sequence[Message]
    is_named: bool  # the client named the session


@contextmanager
def _harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("%s: %s", what, cause_of(error))
        note_degraded()


class Chats:
    def __init__(self, services: Services, steward: Steward, tasks: TaskGroup) -> None:
        self._services, self._steward, self._tasks = services, steward, tasks
        self._request_ids: LRUCache[str, str] = LRUCache(_OPEN_TURNS)

    async def context(self, chat: Chat) -> str | None:
        """Rules and memories. The client sends its own history."""
        found: list[str] = []
        done = anyio.Event()

        async def compile_it() -> None:
            with _harmless("A chat went on without memory"), self._services.traffic.quick_call(), step("context"):
                found.extend(await self._compiled(chat))
            done.set()

        # Elsewhere, since a call to a store that hangs cannot be cancelled.
        self._tasks.start_soon(compile_it)
        with anyio.move_on_after(_RECALL_SECONDS):
            await done.wait()
        if not done.is_set():
            logger.warning("A chat went on without memory, which took over %d s.", _RECALL_SECONDS)
            note_degraded()
        return found[0] if found else None

    async def _compiled(self, chat: Chat) -> list[str]:
        words = own_words(last_of_user(chat.messages) or {})
        half, budget = MAX_QUERY_CHARS // 2, self._services.settings.max_context_tokens
        # Around a long paste, the question is at one end.
        query = words if len(words) <= MAX_QUERY_CHARS else f"{words[-half:]} {words[: half - 1]}"
        memory = await self._services.memory()
        packer, _, wanted, recalled = await memory.context.gather(chat.scope, query, None, chat.mode, budget)
        packed = packer.pack(budget)
        retrievals.note_down(chat.scope.project, wanted, recalled, {note.id for note in packed.notes}, packed.dropped)
        if recalled.degraded:
            note_degraded()
        # A tool loop asks again with the same turn, which is no further use.
        if chat.messages[-1].get("role") == "user":
            memory.count_use(note.id for note in packed.notes)
        return [message["content"] for message in packed.messages]

    async def record(self, chat: Chat, reply: Message) -> None:
        sent = await anyio.to_thread.run_sync(lambda: [message for message in chat.messages if not flaw_of(message)])
        if turn := last_turn(sent):
            with _harmless("A turn was not queued for admission"), step("queue"):
                # The newest are enough, and a steward elsewhere would refuse more.
                request_id, messages = self._request_id(chat, sent, turn[-1]), [*turn, reply][-MAX_MESSAGES:]
                await self._steward.take(chat.scope, request_id, chat.session, chat.model, messages, may_forward=True)
        with _harmless("A turn was not added to its session"), step("session"):
            await (await self._services.memory()).context.add_exchange(chat.scope, chat.session, sent, reply)

    def _request_id(self, chat: Chat, sent: Sequence[Message], last: Message) -> str:
        """The same for each round of a tool loop, and in a named session for an answer that is generated again."""
        place = chat.session, sum(one["role"] == "user" for one in sent), own_words(last)
        if chat.is_named:
            return digest(*place)
        # It may be a new chat with an old one's words, whose memory has since expired or been forgotten.
        key = digest(chat.scope.user, chat.scope.project, *place)
        if sent[-1]["role"] == "user" or key not in self._request_ids:
            self._request_ids[key] = secrets.token_hex(16)
        return self._request_ids[key]
