import random

import pytest

from mcp_memory.errors import InvalidInput
from mcp_memory.importers.decoding import is_damaged, text_of
from mcp_memory.importers.items import Options
from tests.importers.saved import source_of

FOREIGN = [
    ("Привет, как дела", "cp1251"),
    ("Καλημέρα κόσμε", "cp1253"),
    ("Zażółć gęślą jaźń", "cp1250"),
    ("Děti mají rády řeku", "cp1250"),
    ("Çalışma günü değişti", "cp1254"),
    ("日本語のメモです", "cp932"),
    ("我喜欢喝咖啡", "gbk"),
    ("커피를 좋아해요", "cp949"),
    ("Meet at the café", "mac_roman"),
    ("Meet at the café", "cp850"),
]


def decoded(data, **options):
    return text_of(source_of(data), Options(**options)).read()


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["café 🙂\nsecond\n", "日本語のメモです\n二行目のメモです\n"])
def test_unicode_is_read_with_or_without_a_mark(text, encoding, mark):
    assert decoded((mark + text).encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        "Meet at the café",
        "It’s “fine” – 5 € or £4… ½ of 20 m² at 21 °C ±1, Acme™ ©",
        "Jürgen mag „Größe“ und GRÜSSE",
        "São João, informações, nº 5",
        "¿Dónde está el niño? ¡Sí!",
        "Où est le cœur créé\xa0? «\xa0Été\xa0»",
        "Blåbærsyltetøy på Ærø, hyvää päivää",
    ],
)
@pytest.mark.parametrize("before", ["", "plain\n" * 30_000, "x " * 100_000], ids=["first", "late", "long"])
def test_windows_1252_is_read_wherever_it_starts(text, before):
    assert decoded((before + text).encode("cp1252")) == before + text


@pytest.mark.parametrize(("text", "encoding"), FOREIGN)
def test_another_encoding_is_refused_until_it_is_named(text, encoding):
    data = f"content\n{text}\n".encode(encoding)
    with pytest.raises(InvalidInput, match=r"line 2 .* --encoding"):
        decoded(data)
    assert decoded(data, encoding=encoding) == f"content\n{text}\n"


def test_a_named_encoding_leaves_the_utf_8_files_of_a_folder_alone():
    assert decoded("Привет", encoding="cp1251") == "Привет"


@pytest.mark.parametrize("encoding", ["utf-16", "ascii"])
def test_a_wrong_encoding_is_named(encoding):
    with pytest.raises(InvalidInput, match=encoding):
        decoded(b"caf\xe9 au lait", encoding=encoding)


def test_a_character_is_never_cut_between_chunks():
    text = "a" + "語🙂é" * 60_000
    assert decoded(text) == text


def test_joined_files_and_their_line_ends_are_evened_out():
    assert decoded("é\r\n\ufeffb\r".encode() + "café\n\x1a".encode("cp1252")) == "é\nb\ncafé\n"


def test_damage_can_be_marked_so_that_other_lines_are_read():
    lines = text_of(source_of("né\n".encode() + "日本語".encode()[:-1] + b"\nlast"), Options(), mark_damage=True)
    assert [is_damaged(line) for line in lines] == [False, True, False]


@pytest.mark.parametrize(
    ("data", "cause"), [(random.Random(1).randbytes(3000), "binary"), (b"PK\x03\x04", "xlsx"), (b"%PDF-1.7", "PDF")]
)
def test_what_is_not_text_is_refused(data, cause):
    with pytest.raises(InvalidInput, match=cause):
        decoded(data)


@pytest.mark.parametrize("text", ["", "a", "a stray \0 in a line\n"])
def test_odd_text_is_still_text(text):
    assert decoded(text) == text
