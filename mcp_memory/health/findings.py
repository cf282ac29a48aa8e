"""What a check answers with."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

# "unknown" is for what cannot be checked while another component is failing.
Status = Literal["ok", "warning", "failed", "off", "unknown"]
Finding = dict[str, Any]
Check = Callable[[], Awaitable[Finding]]


def finding(status: Status, detail: str, **figures: object) -> Finding:
    return {"status": status, "detail": detail, **figures}
