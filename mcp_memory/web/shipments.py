"""The body of `POST /logs`, as each service's events."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import Any

from mcp_memory.errors import InvalidInput
from mcp_memory.logs_bridge.formats.lines import decode
from mcp_memory.logs_bridge.writing.claims import check_service
from mcp_memory.logs_bridge.writing.events import Event
from mcp_memory.text import quoted, storable
from mcp_memory.times import parse_time

_UNNAMED = "unnamed"
# Each takes a file and a sync of its own.
_MOST_SERVICES = 1000
_WORKLOAD_LABELS = ("app.kubernetes.io/name", "app")
_SPACE = re.compile(r"\s*")


def read_shipment(body: bytes, now: datetime, zone: tzinfo) -> dict[str, list[Event]]:
    """All of it is read before any is stored, so a refused batch leaves nothing behind."""
    services: dict[str, list[Event]] = defaultdict(list)
    for number, fields in enumerate(_values(body), 1):
        try:
            if not isinstance(fields, dict):
                raise InvalidInput("it", 'should be an object such as {"message": "…", "service": "api"}.')
            pod = fields.get("kubernetes")
            pod = pod if isinstance(pod, dict) else {}
            time = _time(fields.get("timestamp"), now, zone)
            event = Event(_message(fields), time, _text(fields, "stream"), _text(pod, "pod_name"))
            if (service := _text(fields, "service") or _workload(pod)) not in services:
                check_service(service)
            services[service].append(event)
        except InvalidInput as error:
            raise InvalidInput(f"event {number}", f"{error.argument} {error.problem}") from None
    if len(services) > _MOST_SERVICES:
        raise InvalidInput("body", f"names over {_MOST_SERVICES} services. Send fewer at once.")
    return services


def _values(body: bytes) -> Iterator[Any]:
    """From an array, or from objects one after another."""
    try:
        text = body.decode(json.detect_encoding(body))
    except UnicodeDecodeError:
        text = decode(body)
    decoder, at = json.JSONDecoder(strict=False), 0
    while (space := _SPACE.match(text, at)) and (at := space.end()) < len(text):
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, json.JSONDecodeError) else "a value is too deep or too long"
            raise InvalidInput("body", f"should be a JSON array or JSON lines: {cause}.") from None
        yield from value if isinstance(value, list) else [value]


def _message(fields: dict[str, Any]) -> str:
    if (message := fields.get("message")) is None:
        raise InvalidInput("message", "is missing.")
    return message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)


def _text(fields: dict[str, Any], name: str) -> str | None:
    if not isinstance(value := fields.get(name), str | None):
        raise InvalidInput(name, f"should be a string, not {quoted(value)}.")
    return storable(value) if value else None


def _time(value: object, now: datetime, zone: tzinfo) -> datetime | None:
    if value is None or value == "":
        return None
    # Vector can also send microseconds or nanoseconds since 1970.
    if re.fullmatch(r"\d{16}|\d{19}", text := str(value)):
        return datetime.fromtimestamp(int(text[:10]), UTC).replace(microsecond=int(text[10:16]))
    return parse_time("timestamp", text, now, zone=zone)


def _workload(pod: dict[str, Any]) -> str:
    """Not the pod's own name, which changes with every rollout."""
    labels = found if isinstance(found := pod.get("pod_labels"), dict) else {}
    workload = next(filter(None, (_text(labels, label) for label in _WORKLOAD_LABELS)), None)
    names = dict.fromkeys(filter(None, (workload, _text(pod, "container_name"))))
    return "/".join(filter(None, [_text(pod, "pod_namespace"), *(names or [_text(pod, "pod_name")])])) or _UNNAMED
