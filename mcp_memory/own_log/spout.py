"""Writing to a standard error that nobody may be reading. Lines are dropped before the server is made to wait."""

import logging
import os
import queue
import select
import threading
from contextlib import suppress

_MOST_WAITING = 1000
_LAST_LINES_SECONDS = 1


class Spout(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str | threading.Event] = queue.Queue(_MOST_WAITING)
        self._dropped = 0
        threading.Thread(target=self._keep_writing, name="own-log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._dropped:
                self._offer("%d lines were dropped, since standard error was not being read.", self._dropped)
                self._dropped = 0
            self._lines.put_nowait(self.format(record))
        except queue.Full:
            self._dropped += 1
        except Exception as error:  # logging's own handling would print the record's arguments
            with suppress(queue.Full):
                self._offer("A line of %s failed with %s.", record.name, type(error).__name__)

    def _offer(self, message: str, *args: object) -> None:
        self._lines.put_nowait(
            self.format(logging.LogRecord(__name__, logging.WARNING, __file__, 0, message, args, None))
        )

    def flush(self) -> None:
        """`logging` calls this at exit."""
        written = threading.Event()
        with suppress(queue.Full):
            self._lines.put(written, timeout=_LAST_LINES_SECONDS)
            written.wait(_LAST_LINES_SECONDS)

    def _keep_writing(self) -> None:
        while True:
            if isinstance(line := self._lines.get(), threading.Event):
                line.set()
                continue
            data = f"{line}\n".encode()
            # Not through sys.stderr, whose lock the interpreter needs as it exits.
            with suppress(OSError):
                while data:
                    try:
                        data = data[os.write(2, data) :]
                    except BlockingIOError:  # Node.js gives its children such pipes
                        select.select([], [2], [])
