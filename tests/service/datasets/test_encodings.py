import io
from itertools import product

import pytest

from annealed.datasets.readers.text import describe_guess
from annealed.errors import Invalid
from tests.service.datasets.reading import read, refusal


def table_of(cells):
    return "id;amount;word\n" + "".join(f"{n};{n / 7:.2f};{w}\n" for n, w in enumerate(cells))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]
)
def test_unicode_is_read_without_a_warning(encoding):
    cells = ["£", "é", "東京", "x"] * 3
    table = read(table_of(cells).encode(encoding))
    assert (table.column("word"), table.warnings) == (cells, [])


@pytest.mark.parametrize("first", ["Leeds", "<meta charset=windows-1252>", "\x1b[1m\x01" * 999])
def test_utf8_may_begin_far_into_a_file(first):
    content = f"town,n\n{first},1\n" + "Leeds,1\n" * 30_000 + "Zürich,2\n"
    assert read(content).rows[-1] == {"town": "Zürich", "n": 2}


def test_a_code_page_may_begin_far_into_a_file():
    content = "n,town\n" + "1,Leeds\n" * 30_000 + "2,Bogotá"
    assert read(content.encode("cp1252")).rows[-1]["town"] == "Bogotá"


def test_a_code_page_far_into_a_utf8_file_is_refused_with_its_line():
    content = ("town,n\n" + "Köln,1\n" * 30_000).encode() + "Zürich,2\n".encode("cp1252")
    detail = refusal(content).detail
    assert "line 30002" in detail
    assert "option encoding" in detail


@pytest.mark.parametrize("rows", [6, 3000])
@pytest.mark.parametrize(
    "words", ["José", "café", "España Malmö", "Tromsø", "£12/h", "€40/h", "it’s", "µg", "20°C"]
)
def test_windows_1252_is_read_from_a_few_accents_or_signs(words, rows):
    cells = ["Ann"] * rows + words.split()
    assert read(table_of(cells).encode("cp1252")).column("word") == cells


def test_the_warning_shows_the_words_as_they_were_read():
    detail = describe_guess(io.BytesIO(table_of(["Ann", "José"]).encode("cp1252")), "cp1252").detail
    assert "cp1252: 'José'" in detail
    assert "option encoding" in detail


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "Wrocław Gdańsk Łódź Kraków Białystok"),
        ("cp1251", "да нет"),
        ("cp1252", "Málaga Köln Nîmes"),
        ("cp1252", "Größe Straße Müller Schäfer Königsstraße"),
        ("cp1253", "Αθήνα Πάτρα Βόλος"),
        ("cp1254", "Muğla Şanlıurfa Diyarbakır"),
        ("cp1255", "חיפה ירושלים אילת"),
        ("cp1256", "القاهرة دبي الرياض"),
        ("koi8-r", "Москва Казань Пермь"),
        ("cp866", "Москва Казань Пермь"),
        ("euc_jp", "東京 大阪 さいたま"),
        ("big5", "台北 高雄 台中"),
        ("cp949", "서울 부산 대구"),
    ],
)
def test_a_few_words_among_numbers_tell_the_code_page(encoding, words):
    cells = words.split() * 30
    table = read(table_of(cells).encode(encoding))
    assert (table.column("word"), table.warnings) == (cells, ["assumed_encoding"])


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *product(["Müller Schäfer Größe"], ["mac-roman", "cp850"]),
        *product(["Wrocław", "Dvořák"], ["cp1250"]),
        ("はい", "cp932"),
    ],
)
def test_one_cell_is_read_rightly_or_refused(word, encoding):
    content = table_of([word, "Ann"] * 30).encode(encoding)
    try:
        table = read(content)
    except Invalid as error:
        assert error.code == "ambiguous_encoding"  # noqa: PT017
        table = read(content, encoding=encoding)
    assert table.column("word")[0] == word


def test_an_unsure_guess_is_refused_with_both_readings():
    error = refusal(table_of(["Győr", "Pécs"] * 30).encode("cp1250"))
    assert error.code == "ambiguous_encoding"
    assert all(part in error.detail for part in ("Győr", "Gyõr", "option encoding"))
