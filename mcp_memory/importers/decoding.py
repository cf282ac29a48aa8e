"""A file's bytes as text, whichever editor saved them."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from mcp_memory.errors import InvalidInput
from mcp_memory.importers.items import Options, Source
from mcp_memory.text import quoted

CURE = "Name its encoding with --encoding, such as windows-1252, windows-1251 or shift_jis, or save it as UTF-8."

_CHUNK = 1 << 16
_SAMPLE = 4096
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a ZIP archive, such as an .xlsx workbook or a .docx document",
    b"\xd0\xcf\x11\xe0": "an .xls workbook or a .doc document",
    b"%PDF-": "a PDF document",
    b"{\\rtf": "a rich text document",
    b"SQLite format 3\0": "an SQLite database",
    b"\x1f\x8b": "compressed with gzip",
}
_CONTROL = re.compile("[\x00-\x07\x0e-\x19\x1c-\x1f]+")
_UNDECODED = re.compile("[\udc80-\udcff]")
_STRAY_MARK = re.compile("(?m)^\ufeff+")
# What other encodings look like when read as Windows-1252. Statistical detectors misjudge files as short as most notes.
_NOT_WESTERN = re.compile(
    r"""
    [\ufffdðþýÐÞÝ¤¦¨¯¸ˆ˜ƒ]                # unassigned, or far likelier a letter of another code page
    | [À-ÖØ-öø-ÿ]{4} | (?<![A-Za-zÀ-ÿ])[À-ÖØ-öø-ÿ]{3}(?![A-Za-z])   # Cyrillic, Greek, Hebrew
    | [À-ÿ][¡-©¬¶¸¼-¿]  | [¡-©¬¯-³µ¶¸¹¼-¾]{2}[À-ÿ]                # two bytes to a character
    | [A-Za-zÀ-ÿ][¡-¨¬±³µ¶¹¼-¿‚„†‡‰‹Ÿ][A-Za-zÀ-ÿ]                 # a sign within a word
    | [a-z][‚„‡‰¿¹ŠŒŽŸÀ-ÖØ-Þ] | [a-z]”[a-z]                       # DOS and Mac accents
    | [ìù][a-z] | ø[íìá] | [íá]ø | [ìù]ž | œ[cælmnpw] | (?<![A-Za-z])[£¯][a-zó]{3}   # Czech, Polish
    """,
    re.VERBOSE,
)


def text_of(source: Source, options: Options, *, mark_damage: bool = False) -> io.TextIOBase:
    """The text, with every line ending in `\\n`. Closing it leaves the source open.

    Reading raises InvalidInput at bytes that cannot be decoded. With `mark_damage` it goes on, and `is_damaged` finds
    the lines that held them.
    """
    raw = _Stream(_decoded(source, options, mark_damage))
    return io.TextIOWrapper(io.BufferedReader(raw, _CHUNK), "utf-8", "surrogateescape")


def is_damaged(text: str) -> bool:
    return not text.isascii() and bool(_UNDECODED.search(text))


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            if (piece := next(self._pieces, None)) is None:
                return 0
            self._rest = memoryview(piece.encode("utf-8", "surrogateescape"))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _decoded(source: Source, options: Options, mark_damage: bool) -> Iterator[str]:
    # A pipe gives what it has, which may be less than a byte order mark.
    opening = source.file.read(4)
    opening += source.file.read1(_CHUNK) if len(opening) == 4 else b""
    encoding = _encoding(opening, source.name, options)
    chunks = chain([opening], iter(lambda: source.file.read1(_CHUNK), b""))
    pieces = _in_encoding(chunks, encoding) if encoding else _in_usual_encodings(chunks)
    line, padding = 1, ""
    for piece in pieces:
        if not mark_damage and is_damaged(piece):
            line += _UNDECODED.split(piece, maxsplit=1)[0].count("\n")
            raise InvalidInput(source.name, f"line {line} is not in the encoding {encoding or 'UTF-8'}. {CURE}")
        line += piece.count("\n")
        # Files that were joined have marks in the middle. DOS ends a file with ^Z, and a crash may pad it with NULs.
        text = padding + (_STRAY_MARK.sub("", piece) if "\ufeff" in piece else piece)
        kept = text.rstrip("\0\x1a")
        padding = text[len(kept) :][:_CHUNK]
        yield kept


def _encoding(opening: bytes, name: str, options: Options) -> str | None:
    """What the file itself shows comes before `--encoding`, which is given once for a whole folder."""
    for signature, what in _NOT_TEXT.items():
        if opening.startswith(signature):
            raise InvalidInput(name, f"is {what}, not text. Save its content as CSV, Markdown or plain text.")
    given, sample = options.encoding, opening[:_SAMPLE]
    encoding = next((named for mark, named in _MARKS.items() if sample.startswith(mark)), None) or _wide(sample)
    shown = sample.decode(encoding or given or "latin-1", "replace").rstrip("\0")
    if len(_CONTROL.findall(shown)) > 2 + len(shown) // 25:
        raise InvalidInput(name, "is a binary file, not text. Save its content as CSV, Markdown or plain text.")
    if given and not encoding and not opening.isascii() and not is_damaged(_utf_8().decode(opening)):
        return "utf-8"
    return encoding or given


def _wide(sample: bytes) -> str | None:
    """UTF-16 or UTF-32 without a mark, by where the zero bytes fall."""
    if len(sample) >= 4 and any(sample):
        if not any(sample[3::4]) and max(sample[2::4]) <= 0x10:
            return "utf-32-le"
        if not any(sample[0::4]) and max(sample[1::4]) <= 0x10:
            return "utf-32-be"
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    # Other scripts have few zero bytes, but then each line break has one.
    breaks = sample.count(b"\n\0" if odd > even else b"\0\n")
    if abs(even - odd) > len(sample) / 8 or (breaks and even != odd and 2 * breaks > sample.count(b"\n")):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _utf_8() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")("surrogateescape")


def _in_encoding(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    # One mark for any fault: surrogateescape cannot stand for the low bytes of a wide encoding.
    codecs.register_error("mcp_memory.mark", lambda error: ("\udcff", getattr(error, "end", 0)))
    decoder = codecs.getincrementaldecoder(encoding)("mcp_memory.mark")
    try:
        yield from map(decoder.decode, chunks)
        yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise InvalidInput("--encoding", f"the file is not in {quoted(encoding)}. {CURE}") from None


def _in_usual_encodings(chunks: Iterable[bytes]) -> Iterator[str]:
    """UTF-8, or else Windows-1252 for as long as that reads as a Western language."""
    is_western = True
    for block in _whole_lines(chunks):
        try:
            yield block.decode()
        except UnicodeDecodeError:
            # Line by line, since two programs may have appended to one file.
            lines = [(line, line.decode("utf-8", "surrogateescape")) for line in block.splitlines(keepends=True)]
            is_western = is_western and all(_is_western(line) for line, text in lines if is_damaged(text))
            yield "".join(line.decode("cp1252") if is_western and is_damaged(text) else text for line, text in lines)


def _is_western(line: bytes) -> bool:
    # A line with as many sound UTF-8 characters as stray bytes is UTF-8 that was damaged.
    sound = line.decode("utf-8", "ignore")
    if len(sound) - len(sound.encode("ascii", "ignore")) >= len(line) - len(sound.encode()):
        return False
    return not _NOT_WESTERN.search(line.decode("cp1252", "replace"))


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut after a line, or within a long line between two characters."""
    rest = b""
    for chunk in chunks:
        block = rest + chunk
        end = block.rfind(b"\n") + 1
        if not end and len(block) > _CHUNK:
            end = next((at for at in range(len(block) - 1, len(block) - 5, -1) if block[at] >> 6 != 2), len(block))
        rest = block[end:]
        yield block[:end]
    yield rest
