"""The console's cookies."""

from itertools import count, takewhile

from starlette.requests import Request
from starlette.responses import Response

from mcp_memory.web.console.addresses import Address

# A browser drops a cookie of over 4,096 bytes, and some issuers' JWTs are longer.
_PART_CHARS = 3800


class Cookie:
    def __init__(self, purpose: str, request: Request, address: Address) -> None:
        # A browser shares cookies among a host's ports, so each port has names of its own.
        self._name, self._address = f"mcp-memory-{purpose}-{address.port or 0}", address
        self._parts = list(takewhile(bool, (request.cookies.get(f"{self._name}-{place}", "") for place in count())))
        self.value = "".join(self._parts)

    def set(self, response: Response, value: str) -> None:
        """An empty value deletes it."""
        parts = [value[start : start + _PART_CHARS] for start in range(0, len(value), _PART_CHARS)]
        for place, part in enumerate(parts + [""] * (len(self._parts) - len(parts))):
            response.set_cookie(
                f"{self._name}-{place}",
                part,
                max_age=None if part else 0,
                path=self._address.base,
                secure=self._address.is_secure,
                httponly=True,
                # Strict would withhold it from the redirect that follows a link. No GET changes anything.
                samesite="lax",
            )
