"""What a file's path says: its service, and its place in the rotation."""

import re
from collections.abc import Container
from dataclasses import dataclass

from mcp_memory.logs_bridge.files.segments import parse_segment

_DAY = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?(?:0[1-9]|[12]\d|3[01])"
_MOMENT = (
    rf"(?:{_DAY}(?:[-_T.]?\d\d(?:[-_:.]?\d\d){{1,2}}(?:\.\d{{3,9}})?Z?|[-_T]?\d\d|-\d{{10}})?|(?:19|20)\d\d-[01]\d)"
)
_COMPRESSION = r"(?i)\.(?:gz|zst|zstd|bz2|xz)$"
_DATED = rf"(?:^|[-_.])(?P<date>{_MOMENT})(?:[-_.](?P<part>\d{{1,4}}))?$|(?<=\.log)[-.](?P<epoch>1\d{{9}})$"
_DATE_FOLDERS = rf"(?<![^/])(?:(?:19|20)\d\d/[01]\d(?:/[0-3]\d(?:/[0-2]\d)?)?|{_MOMENT}(?:/[0-2]\d)?)/"
_KUBERNETES = r"(?:^|/)[a-z0-9-]+_(?P<pod>[a-z0-9.-]+)_[0-9a-f-]{8,}/[a-z0-9-]+/$"
_UNDATED = "9" * 20


@dataclass(frozen=True, slots=True)
class Name:
    service: str
    stream: str | None
    pod: str | None
    recency: tuple[int, str, str, int]  # greater is newer
    day: str | None  # as YYYYMMDD
    is_segment: bool = False  # named by our own writer


def without_compression(name: str) -> str:
    return re.sub(_COMPRESSION, "", name)


def parse_name(path: str, siblings: Container[str] = ()) -> Name:
    """`path` is relative to the log folder, and `siblings` are the file names beside it."""
    if segment := parse_segment(path):
        # The service stands as it was written, even if it looks like a date or a rotation.
        return Name(segment[0], None, None, (segment[1], _UNDATED, _UNDATED, 0), None, is_segment=True)
    folder, slash, stem = path.rpartition("/")
    folder_date = _digits("".join(re.findall(_DATE_FOLDERS, folder + slash)))
    folder = re.sub(_DATE_FOLDERS, "", folder + slash)
    stem, date, number, stream, has_extension = without_compression(stem), "", 0, None, False
    while True:
        if not has_extension and stem.lower().endswith(".log"):
            stem, has_extension = stem[:-4], True
        elif not stream and stem.endswith((".stdout", ".stderr")):
            stem, stream = stem[:-7], stem[-6:]
        elif not date and (found := re.search(_DATED, stem)):
            stem, date = stem[: found.start()], _digits(found["date"] or found["epoch"])
            if found["part"]:
                # Logback counts a day's parts upwards, before the extension.
                number = int(found["part"]) if has_extension else -1 - int(found["part"])
        elif not number and (found := re.search(r"\.(\d{1,6}|old)$", stem)):
            rest = stem[: found.start()]
            # `python3.11.log` and `10.0.0.1` are no rotations.
            if f"{rest}.log" not in siblings if has_extension else re.fullmatch(r"[\d.]+", rest):
                break
            stem, number = rest, -1 - (1 if found[1] == "old" else int(found[1]))
        else:
            break
    restart, pod = 0, None
    if stem.isascii() and stem.isdigit() and (found := re.search(_KUBERNETES, folder)):
        restart, pod, stem = int(stem), found["pod"], ""
    day = next((digits[:8] for digits in (date, folder_date) if re.match(_DAY, digits)), None)
    service = (folder + stem).rstrip("/") or "default"
    return Name(service, stream, pod, (restart, folder_date or _UNDATED, date or _UNDATED, number), day)


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)
