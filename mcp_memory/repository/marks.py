"""What an import must remember of the lines behind it. It is on disk, since there may be millions."""

import hashlib

from mcp_memory.repository.scratch import Scratch

Name = tuple[str | int, ...]


class Marks:
    """A number for each name, which is 0 until it is set."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def __getitem__(self, name: Name) -> int:
        return self._scratch.get(_digest(name))

    def __setitem__(self, name: Name, number: int) -> None:
        self._scratch.put(_digest(name), number)


def _digest(name: Name) -> bytes:
    """Short, and with no user's words in it."""
    return hashlib.blake2b(repr(name).encode(), digest_size=16).digest()
