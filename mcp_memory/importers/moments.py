"""Dates as people and spreadsheets write them. None is relative to today, so that a rerun reads the same."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Literal
from zoneinfo import ZoneInfo

from mcp_memory.errors import InvalidInput
from mcp_memory.importers.items import Options
from mcp_memory.text import quoted

DateOrder = Literal["dmy", "mdy"]

_BLANKS = frozenset({"", "-", "--", "–", "—", "n/a", "#n/a", "na", "nan", "nat", "none", "null", "nil", "\\n"})
_LONGEST = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_GROUPED = re.compile(r"\d{1,3}([,. '’])\d{3}(?:\1\d{3})+(?:[.,]\d+)?")
_SCIENTIFIC = re.compile(r"\d[.,](\d+)e\+?\d\d?", re.IGNORECASE)
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?")
_YEAR_LAST = re.compile(r"(?<![\d:./+-])(\d\d?)(\. ?|/|-)(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/._年년] ?(\d\d?) ?[-/._月월] ?(\d\d?)(?!\d)[.日일]?")
_YEAR_FIRST_BARE = re.compile(r"(?<![\d.,:])(\d{4})(\d\d)(\d\d)(?=(?:\d{4}|\d{6})?(?!\d))")
# 17:30, 17h30 or 5 pm, with what follows it. Digits alone, as in 173000, are a time where no other is written.
_TIME_ENDS = (
    r"(?:[.,](?P<fraction>\d+))?s?(?!\d) ?(?:(?P<half>[ap])m?\b)? ?(?:uhr ?)?(?P<offset>[+-]\d\d?(?::?\d\d)?\b)?"
)
_TIME = re.compile(
    r"(?<!\d)(?P<hour>\d\d?)(?:(?::| ?h ?)(?P<minute>\d\d?)(?:(?::|m ?)(?P<second>\d\d?)|m(?:in)?\b)?"
    r"| ?h\b|(?= ?(?:[ap]m?|uhr)\b))" + _TIME_ENDS
)
_TIME_BARE = re.compile(r"(?<!\+)(?<! -)(?P<hour>\d\d)(?:(?P<minute>\d\d)(?P<second>\d\d)?)?(?!:)" + _TIME_ENDS)
_SERIALS = range(25_569, 73_051)  # 1970 to 2099, in days since the end of 1899
# Only abbreviations with one usual meaning: IST, for one, has three.
_ZONE_HOURS = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST",
        -8: "PST AKDT",
        -7: "PDT MST",
        -6: "MDT CST",
        -5: "CDT EST",
        -4: "EDT",
        0: "UTC UT GMT Z WET",
        1: "CET BST WEST MEZ",
        2: "CEST EET MESZ SAST",
        3: "EEST MSK",
        8: "SGT HKT AWST",
        9: "JST KST",
        10: "AEST",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = {
    name: month
    for month, names in enumerate(
        (
            "jan january januar jänner janvier janv enero ene gennaio gen janeiro januari",
            "feb february februar février févr febrero febbraio fevereiro fev februari",
            "mar march märz mär mrz mars marzo março maart mrt",
            "apr april avril avr abril abr aprile",
            "may mai mayo maggio mag maio mei",
            "jun june juni juin junio giugno giu junho",
            "jul july juli juillet juil julio luglio lug julho",
            "aug august août agosto augustus",
            "sep sept september septembre septiembre settembre setembro",
            "oct october oktober okt octobre octubre ottobre ott outubro",
            "nov november novembre noviembre novembro",
            "dec december dezember dez décembre déc diciembre dic dicembre dezembro",
        ),
        1,
    )
    for name in names.split()
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLERS = {*_WEEKDAYS, *(name[:3] for name in _WEEKDAYS), *".,;-/'", "st", "nd", "rd", "th", "er"}
_FILLERS |= {"at", "on", "of", "and", "the", "ad", "t", "de", "um", "uhr", "à"}


def moment_of(value: object, options: Options, *, name: str = "occurred_at", serials: bool = False) -> datetime | None:
    """The moment in UTC, or None for a blank. `serials` is for a spreadsheet's cell, where 45352 is a date."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)[: 10 * _LONGEST]).split()).strip("'\"")
    if text.lower() in _BLANKS:
        return None
    try:
        if len(text) > _LONGEST:
            raise ValueError(text)
        moment = _counted(text, name, serials) or _spelled(text, name, options.date_order)
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=options.zone)).astimezone(UTC)
        if not 1000 <= moment.year < 9999:
            raise ValueError(text)
    except (ValueError, ArithmeticError, LookupError, OSError):
        problem = f"{quoted(value)} is not a whole date. Write it as 2026-03-01 or 2026-03-01T17:30:00Z."
        raise InvalidInput(name, problem) from None
    return moment


def orders_shown(values: Iterable[str]) -> set[DateOrder]:
    """The orders that some of a column's dates prove, as 25/12/2024 does."""
    found = filter(None, (_YEAR_LAST.search(value[:_LONGEST]) for value in values))
    return {order for one in found if (order := _order_shown(int(one[1]), int(one[3])))}


def needs_order(value: str) -> bool:
    found = _YEAR_LAST.search(value[:_LONGEST])
    return found is not None and int(found[1]) != int(found[3]) and max(int(found[1]), int(found[3])) <= 12


def _order_shown(first: int, second: int) -> DateOrder | None:
    return "dmy" if second <= 12 < first <= 31 else "mdy" if first <= 12 < second <= 31 else None


def _whole_year(year: int) -> int:
    return year if year >= 100 else year + (2000 if year < 69 else 1900)


def _counted(text: str, name: str, serials: bool) -> datetime | None:
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    elif scientific := _SCIENTIFIC.fullmatch(text):
        if len(scientific[1]) < 7:
            raise InvalidInput(name, f"{quoted(text)} was rounded by a spreadsheet. Save the column with every digit.")
        text = f"{float(text.replace(',', '.')):f}"
    if not _NUMBER.fullmatch(text):
        return None
    whole, _, fraction = text.replace(",", ".").partition(".")
    if _COMPACT.fullmatch(whole):
        return datetime.fromisoformat(f"{whole[:8]}T{whole[8:] or '00'}")
    if serials and int(whole) in _SERIALS:
        seconds = round(float(f"{whole}.{fraction}") * 86400)
        return datetime.combine(date(1899, 12, 30), time.min) + timedelta(seconds=seconds)
    # Fewer digits are more likely a year or a count than a moment in 1970.
    if int(whole) and not 9 <= len(whole) <= 19:
        raise ValueError(text)
    places = 3 * max(0, (len(whole) - 9) // 3)  # seconds, then milliseconds, and so on
    return _EPOCH + timedelta(microseconds=int(whole + fraction) * 10**6 // 10 ** (places + len(fraction)))


def _spelled(text: str, name: str, order: DateOrder | None) -> datetime:
    if text[4:5] == "-" and text[10:11] in ("", "T", " "):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    plain = text.replace("–", "-").replace("−", "-").replace("‐", "-")
    day, zone = None, None
    if found := _YEAR_FIRST.search(plain):
        day = date(*map(int, found.groups()))
    elif found := _YEAR_LAST.search(plain):
        day = _day(found, name, order)
    elif found := _YEAR_FIRST_BARE.search(plain):
        day = date(*map(int, found.groups()))
    if found:
        plain = f" {plain[: found.start()]} {plain[found.end() :].lstrip('Tt_')}"
    if named := re.search(r"\[?\b([A-Z][a-z]+(?:/[A-Z][A-Za-z_-]+)+)\]?$", plain):
        plain, zone = plain[: named.start()], ZoneInfo(named[1])
    # GMT+2 is two hours ahead, as people mean it. JavaScript, Go and mail add the zone's name to its offset.
    plain = re.sub(r"(?:gmt|utc) ?(?=[+-]\d)", " ", plain.lower())
    plain = re.sub(r"(\d{4}|[+-]\d\d(?::\d\d)?) +\([^()]*\)", r"\1", plain)
    plain = re.sub(r"([+-]\d{4}) [a-z]{3,4}$", r"\1", plain)
    plain = re.sub(r"(?<![a-z])([ap])\. ?m\b\.?", r"\1m", plain)
    plain = re.sub(r"(?<= )(\d\d?)\.(\d\d)(?:\.(\d\d))?(?= |$)", lambda at: ":".join(filter(None, at.groups())), plain)
    moment = _from_words(re.sub(" +", " ", plain), day)
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _from_words(text: str, day: date | None) -> datetime:
    """Every word must be understood. `day` is the date, if it was written in numbers and has been taken out."""
    clock = _find_time(text, has_date=day is None)
    offset = clock and clock["offset"]
    if clock:
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
        if not offset and (last := re.search(r" ([+-]\d\d?(?::?\d\d)?) *$", text)):
            text, offset = text[: last.start()], last[1]
    words = [word for word in re.findall(r"\d+|[^\W\d_]+|\S", text) if word not in _FILLERS]
    zone = None
    if offset:
        hours, minutes = (
            divmod(int(digits), 100) if len(digits := offset[1:].replace(":", "")) > 2 else (int(digits), 0)
        )
        zone = timezone(timedelta(hours=hours, minutes=minutes) * (-1 if offset[0] == "-" else 1))
    elif clock and (named := next((word for word in words if word.upper() in _ZONE_HOURS), None)):
        words.remove(named)
        zone = timezone(timedelta(hours=_ZONE_HOURS[named.upper()]))
    if day and words:
        raise ValueError(text)
    return datetime.combine(day or _named_day(words), _time(clock) if clock else time.min, zone)


def _find_time(text: str, *, has_date: bool) -> re.Match[str] | None:
    written = list(_TIME.finditer(text))
    if written and not text.endswith(("+", "-"), 0, written[0].start()):
        return written[0]
    numbers = list(re.finditer(r"\d+", text))
    bare = [one for one in numbers if len(one[0]) == 6]
    years = [place for place, one in enumerate(numbers) if re.fullmatch(r"(?:19|20)\d\d", one[0])]
    if not (has_date and years[:1] == [2]):  # or else 2024 could pass for 20:24
        bare += numbers[2 * has_date :]
    # What follows a sign is the offset of a bare time, if there is one.
    return (_TIME_BARE.match(text, bare[0].start()) if bare else None) or next(iter(written), None)


def _named_day(words: list[str]) -> date:
    [month] = (_MONTHS[word] for word in words if not word.isdecimal())
    first, second = filter(str.isdecimal, words)
    year, day = (first, second) if int(first) > 31 else (second, first)
    return date(int(year) if len(year) > 2 else _whole_year(int(year)), month, int(day))


def _time(clock: re.Match[str]) -> time:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if (clock["half"] and hour > 12) or (clock["fraction"] and not clock["second"]):
        raise ValueError(clock[0])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    return time(hour, minute, second, int((clock["fraction"] or "").ljust(6, "0")[:6]))


def _day(found: re.Match[str], name: str, order: DateOrder | None) -> date:
    first, second = int(found[1]), int(found[3])
    # Wherever dates are written with dots, the day comes first.
    order = _order_shown(first, second) or order or ("dmy" if "." in found[2] else None)
    if order is None and needs_order(found[0]):
        raise InvalidInput(
            name, f"{quoted(found[0])} is ambiguous. Say which comes first with --date-order dmy or --date-order mdy."
        )
    day, month = (first, second) if order == "dmy" else (second, first)
    return date(_whole_year(int(found[4])), month, day)
