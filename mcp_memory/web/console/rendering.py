"""Templates and the stylesheet. Whatever a template prints is escaped, and its control characters are spelled out."""

from datetime import UTC, datetime
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from mcp_memory.text import printable, shorten


def _as_text(value: object) -> object:
    return value if isinstance(value, Markup) else "" if value is None else printable(str(value))


def _moment(time: str | datetime) -> Markup:
    moment = (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone(UTC)
    shown = moment.replace(tzinfo=None).isoformat(" ", "seconds")
    return Markup('<time datetime="{}">{}</time>').format(moment.isoformat(timespec="milliseconds"), shown)


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # `exact` is for a field's value, which must come back as it went out.
    environment.filters.update(exact=escape, moment=_moment, shorten=shorten, number="{:,}".format)
    return environment


@cache
def stylesheet() -> str:
    """Every file in styles/, as one."""
    sheets = sorted((files(__package__) / "styles").iterdir(), key=lambda sheet: sheet.name)
    return "\n".join(sheet.read_text("utf-8") for sheet in sheets if sheet.name.endswith(".css"))
