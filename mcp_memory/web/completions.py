"""`/v1/models` and `/v1/chat/completions`."""

import json
import secrets
from functools import partial
from typing import Any

from anyio.abc import TaskGroup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mcp_memory.access import is_a_name
from mcp_memory.repository import sightings
from mcp_memory.repository.records import Scope
from mcp_memory.router import glap, turns
from mcp_memory.router.chats import Chat, Chats
from mcp_memory.router.seeding import Seeder
from mcp_memory.router.steward import Steward
from mcp_memory.router.upstream import Upstream
from mcp_memory.telemetry.tracing import CURRENT
from mcp_memory.text import storable
from mcp_memory.tools.call import Services
from mcp_memory.web.bodies import json_object, read_body
from mcp_memory.web.gate import caller_of
from mcp_memory.web.headers import name_in
from mcp_memory.web.relay import Relay

_PASSED = ("accept", "openai-beta")


class Completions:
    def __init__(self, services: Services, upstream: Upstream, steward: Steward, tasks: TaskGroup) -> None:
        self._services, self._settings, self._upstream, self._tasks = services, services.settings, upstream, tasks
        self._chats = Chats(services, steward, tasks)
        self._seeder = Seeder(services.settings, upstream.http)
        self.routes = [Route("/v1/models", self._models), Route("/v1/chat/completions", self._chat, methods=["POST"])]

    def _enter(self, request: Request) -> None:
        if not self._settings.builder_base_url:
            raise HTTPException(404, "The router is off. Set BUILDER_BASE_URL to turn it on.")
        caller_of(request).require("read", "The router")
        if self._seeder.take_turn():
            self._tasks.start_soon(self._seeder.seed)

    def _relay(
        self, request: Request, body: bytes | None, chat: Chat | None = None, seen: sightings.Owners | None = None
    ) -> Relay:
        query = request.scope["query_string"].decode("latin-1")
        path = request.scope["path"].removeprefix("/v1") + (f"?{query}" if query else "")
        headers = {name: value for name in _PASSED if (value := request.headers.get(name, "")) and value.isascii()}
        if key := request.headers.get("idempotency-key"):
            # All users share our account there, and a replayed answer holds its first asker's memories.
            headers["idempotency-key"] = turns.digest(caller_of(request).user, request.headers.get("X-Project-ID"), key)
        exchange = self._services.ledger.begin("model", "router", caller_of(request).user, caller_of(request).arrived)
        exchange.request_id, exchange.seen = trace.id if (trace := CURRENT.get()) else None, seen or {}
        call = self._upstream.call(exchange, "POST" if body else "GET", path, body, headers)
        return Relay(call, partial(self._chats.record, chat) if chat else None)

    async def _models(self, request: Request) -> Response:
        self._enter(request)
        return self._relay(request, None)

    async def _chat(self, request: Request) -> Response:
        self._enter(request)
        caller, headers = caller_of(request), request.headers
        project = caller.project(name_in(headers, "X-Project-ID"), self._settings.memory_project)
        body = await read_body(request, self._settings.mcp_max_body_bytes)
        fields = json_object(body)
        messages = fields.get("messages")
        if not (messages and isinstance(messages, list) and all(isinstance(one, dict) for one in messages)):
            return self._relay(request, body)  # the model's own complaint is the one that its clients know
        # Open WebUI leaves the placeholder in place, or blank, for a real turn.
        task = headers.get("X-OpenWebUI-Task", "").strip()
        if task not in ("", "{{TASK}}") or turns.is_chore(messages, bool(fields.get("stream"))):
            return self._relay(request, body)
        # With a file attached, Open WebUI puts its own text first.
        typed = (read(messages[-1]) for read in (turns.as_typed, turns.own_words))
        if messages[-1].get("role") == "user" and (command := next(filter(glap.is_command, typed), None)):
            return self._said(await glap.answer(command, self._services, caller, project), fields)

        session = name_in(headers, "X-Session-ID") or name_in(headers, "X-OpenWebUI-Chat-Id")
        model = fields["model"] if is_a_name(fields.get("model")) else None
        scope = Scope.of(caller, project)
        mode = name_in(headers, "X-Mode")
        chat = Chat(scope, session or turns.session_of(messages), mode, model, messages, is_named=bool(session))
        with sightings.noted_in(seen := sightings.Owners()):
            context = await self._chats.context(chat)
        if context:
            merge = self._settings.router_merge_system
            body = json.dumps(fields | {"messages": turns.with_context(messages, context, merge=merge)}).encode()
        return self._relay(request, body, chat if self._settings.allows(caller, "write") else None, seen)

    def _said(self, text: str, asked: dict[str, Any]) -> Response:
        """An answer of our own, as the model would give it."""
        head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(self._services.clock().timestamp()),
            "model": storable(str(asked.get("model", ""))),
        }
        message = {"role": "assistant", "content": text}
        if not asked.get("stream"):
            usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            return JSONResponse(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
        steps = {"delta": message, "finish_reason": None}, {"delta": {}, "finish_reason": "stop"}
        chunks = [head | {"object": "chat.completion.chunk", "choices": [{"index": 0, **step}]} for step in steps]
        events = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
        return Response(events, media_type="text/event-stream")
