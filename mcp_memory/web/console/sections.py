"""The sections there are, in the order of the menu."""

from mcp_memory.web.console.visit import Section

SECTIONS: tuple[Section, ...] = ()
