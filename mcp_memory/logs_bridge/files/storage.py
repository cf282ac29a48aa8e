"""A log file's bytes as they lie on disk. No descriptor outlives a read, so any number of files can be in use."""

import os

from mcp_memory.logs_bridge.files.catalogue import LogFile, describe
from mcp_memory.logs_bridge.files.segments import CAUTIOUSLY


class Rotated(Exception):
    """The file is no longer the one that was listed."""


class Unreadable(Exception):
    """The message is the reason to skip the file."""


def read_stored(file: LogFile, start: int, end: int) -> bytes:
    try:
        descriptor = os.open(file.path, os.O_RDONLY | CAUTIOUSLY)
        try:
            status = os.fstat(descriptor)
            if (status.st_dev, status.st_ino) != file.inode or status.st_size < file.size:
                raise Rotated
            os.lseek(descriptor, start, os.SEEK_SET)
            data, wanted = b"", min(end, file.size) - start
            while len(data) < wanted and (more := os.read(descriptor, wanted - len(data))):
                data += more
            return data
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise Rotated from None
    except OSError as error:
        raise Unreadable(describe(error)) from None
