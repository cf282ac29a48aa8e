"""Finding a line's time. A stamp is known by its syntax and its place in the line, never by the file's name."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache

from mcp_memory.logs_bridge.formats.levels import SPELLINGS

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 1440 * MINUTE
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_HEAD_CHARS = 160
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Abbreviations with one meaning, in hours east. The rest, such as CST and IST, are read in LOG_TZ.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AEST": 10, "AEDT": 11}

_NAME = rf"(?P<m>(?i:{'|'.join(_MONTHS)}))[a-z]{{0,6}}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_YEAR = r"(?P<y>(?:19|2\d)\d\d)"
_FRACTION = r"(?:[.,](?P<f>\d{1,12})|:(?P<ms>\d{1,3})(?![\d:]))?"
_ZONE = rf"(?P<z>(?: ?(?:UTC|GMT))? ?[+-][01]\d:?[0-5]\d|[+-][01]\d|z| ?(?:{'|'.join(_ZONES)}))?(?: UTC)?"
_CLOCK = rf"(?P<H>\d\d?)[:.](?P<M>\d\d?)[:.](?P<S>\d\d?){_FRACTION}(?: ?(?P<p>[AP]M))?{_ZONE}"
_PACKED = rf"(?P<H>[0-2]\d)(?P<M>[0-5]\d)(?P<S>[0-5]\d){_FRACTION}{_ZONE}"
_SYNTAXES = (
    rf"{_YEAR}[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)(?:[Tt_:-]|,? {{1,2}}| - |\t){_CLOCK}",
    rf"{_WEEKDAY}(?P<d>\d\d?)[-/ ]{_NAME}[-/ ]{_YEAR}[: ]{_CLOCK}",
    rf"{_WEEKDAY}{_NAME} {{1,2}}(?P<d>\d\d?),? {_YEAR},? {_CLOCK}",
    rf"{_YEAR}[- ]{_NAME}[- ] ?(?P<d>\d\d?) {_CLOCK}",
    rf"{_WEEKDAY}{_NAME} {{1,2}}(?P<d>\d\d?) {_CLOCK}(?: (?P<y>(?:19|20)\d\d)(?=[\]: ]|$))?",
    rf"{_YEAR}(?P<m>[01]\d)(?P<d>[0-3]\d)[-T ]{_CLOCK}",
    rf"(?P<y>(?:19|20)?\d\d)(?P<m>[01]\d)(?P<d>[0-3]\d)[-T_ ]{_PACKED}",
    rf"(?P<a>\d\d?)(?P<by>[-/.])(?P<b>\d\d?)[-/.]{_YEAR}(?:,? |:| - ){_CLOCK}",
    rf"(?P<y>\d\d)[-/](?P<m>\d\d)[-/](?P<d>\d\d) {_CLOCK}",
    rf"(?P<letter>[IWEF])(?P<y>\d{{4}})?(?P<m>[01]\d)(?P<d>[0-3]\d) {_CLOCK}",
    rf"(?P<m>[01]\d)[-/.](?P<d>[0-3]\d) {_CLOCK}",
    rf"{_YEAR}[-/](?P<m>\d\d)[-/](?P<d>\d\d)[T ](?P<H>\d\d):(?P<M>\d\d)(?!:\d){_ZONE}",
    r"(?P<epoch>1\d{9}(?:\d{3}){0,3}(?:\.\d{1,9})?)",
)
_TO_SHAPE = str.maketrans("3456789", "2222222")


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def clamped(micros: int) -> int:
    """A file's time may be anything, and `to_datetime` must be able to take it."""
    return min(max(micros, 0), 2_000_000 * DAY)


@cache
def _syntaxes() -> tuple[re.Pattern[str], ...]:
    return tuple(re.compile(rf"(?<![\w./-]){syntax}(?![^\W_])", re.ASCII) for syntax in _SYNTAXES)


def find_stamp(line: str) -> re.Match[str] | None:
    """The stamp in a line's header. A time that the message merely mentions is not one."""
    syntaxes = _syntaxes()
    if not line.isascii():
        # Locale-aware formatters put no-break spaces in their times.
        line = line[: 2 * _HEAD_CHARS].replace("\xa0", " ").replace("\u202f", " ")
    if found := syntaxes[0].match(line):
        return found
    place = _locate(line[:_HEAD_CHARS].translate(_TO_SHAPE))
    return syntaxes[place[0]].match(line, place[1]) if place else None


@lru_cache(maxsize=4096)
def _locate(shape: str) -> tuple[int, int] | None:
    if not re.search(r"\d(?:[:.]\d\d?[:.]\d|:\d\d|\d{5}(?:\d{4}|[-T_ ]\d{6}))", shape):
        return None
    starts = [(found.start(), index) for index, syntax in enumerate(_syntaxes()) if (found := syntax.search(shape))]
    for start, index in sorted(starts):
        if _is_header(shape[:start], is_number=index == len(_SYNTAXES) - 1):
            return index, start
    return None


def _is_header(before: str, is_number: bool) -> bool:
    fields = before.split()
    if not fields:
        return len(before) < 3 and "\t" not in before
    if before[0].isspace() or len(fields) > 6:
        return False
    if before.endswith("[") and not is_number:
        return True
    if before.rstrip("\"' ").endswith((":", "=")):
        name = re.split(r"[^a-z]+", before.rstrip("\"' :=").lower())[-1]
        return name in SPELLINGS or name in ("time", "ts", "timestamp", "date", "t")
    words = [field.isalpha() and field.lower() not in SPELLINGS for field in fields]
    if is_number:
        return before.endswith("audit(") or before == "[" or (before[-1] in " \t|," and not any(words))
    # One word may come first, as a host's name does.
    return not any(words[1:])


class Calendar:
    """Turns one file's stamps into times, supplying the zone and the year that they leave out."""

    def __init__(self, zone: tzinfo, written: int, day_first: bool | None = None) -> None:
        self.zone = zone
        # Two days ahead, since the writer's zone may not be ours.
        self.horizon = (written // DAY + 3) * DAY
        self.day_first = day_first
        self.guessed_order = False
        self.met_repeated_hour = False
        self.previous: int | None = None
        self._minutes: dict[str, tuple[int, int] | None] = {}

    def time_of(self, stamp: re.Match[str]) -> int | None:
        parts = stamp.groupdict()
        if "epoch" in parts:
            return _from_epoch(parts["epoch"])
        line = stamp.string
        key = line[stamp.start() : stamp.end("M")] + f"{parts['z']}{parts.get('p')}{parts.get('y')}"
        if key not in self._minutes:
            if len(self._minutes) > 4096:
                self._minutes.clear()
            self._minutes[key] = self._minute(parts)
        if (minute := self._minutes[key]) is None:
            return None
        earlier, later = minute
        if earlier < later:
            # Clocks went back: the hour's second pass begins where the stamps fall behind.
            self.met_repeated_hour = True
            if self.previous is not None and earlier < self.previous - 2 * MINUTE:
                earlier = later
        fraction = parts.get("f")
        micros = int(fraction[:6].ljust(6, "0")) if fraction else int(parts.get("ms") or 0) * 1000
        self.previous = earlier + int(parts.get("S") or 0) * SECOND + micros
        return self.previous

    def time_of_field(self, value: str) -> int | None:
        """The time in a structured line's field, which holds nothing else."""
        for syntax in _syntaxes():
            if found := syntax.match(value):
                return self.time_of(found)
        return _from_epoch(value) if re.fullmatch(r"[1-9]\d{8,18}(?:\.\d+)?|1\.\d+[eE]\+?\d\d?", value) else None

    def _minute(self, parts: dict[str, str]) -> tuple[int, int] | None:
        """The first and the second time that the clock showed this minute."""
        month, day = self._month_and_day(parts)
        hour = int(parts["H"])
        if parts.get("p"):
            hour = hour % 12 + 12 * (parts["p"] == "PM")
        if stated := parts.get("y"):
            years = [int(stated) + (2000 if len(stated) == 2 else 0)]
        else:
            latest = to_datetime(self.horizon).year
            years = list(range(latest, latest - 9, -1))
        for year in years:
            try:
                moment = datetime(year, month, day, hour, int(parts["M"]), tzinfo=_zone(parts["z"]) or self.zone)
                if stated or to_micros(moment) <= self.horizon:
                    return (to_micros(moment), to_micros(moment.replace(fold=1))) if 1 < year < 9999 else None
            except ValueError:
                continue
        return None

    def _month_and_day(self, parts: dict[str, str]) -> tuple[int, int]:
        if "a" not in parts:
            month = parts["m"]
            return int(month) if month.isdigit() else _MONTHS.index(month.lower()) + 1, int(parts["d"])
        a, b = int(parts["a"]), int(parts["b"])
        if max(a, b) > 12 and self.day_first is None:
            self.day_first, self.guessed_order = a > 12, False
            self._minutes.clear()
        day_first = a > 12 if max(a, b) > 12 else self.day_first
        if day_first is None:
            day_first = parts["by"] != "/"
            self.guessed_order |= a != b and parts["by"] != "."
        return (b, a) if day_first else (a, b)


def _zone(text: str | None) -> tzinfo | None:
    if not text:
        return None
    if (name := text.strip().upper()) in _ZONES:
        return timezone(timedelta(hours=_ZONES[name]))
    digits = re.sub(r"\D", "", text)
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    return timezone(-offset if "-" in text else offset)


def _from_epoch(number: str) -> int | None:
    """Seconds, or thousandths, millionths or billionths of them: only one reading falls in our age."""
    whole, _, fraction = (f"{float(number):.6f}" if "e" in number.lower() else number).partition(".")
    nanos = int(whole + fraction[:9].ljust(9, "0"))
    while nanos >= 10**20:
        nanos //= 1000
    return nanos // 1000
