import gzip

import pytest

from annealed.datasets.bodies import read_csv_body
from annealed.datasets.readers import delimited
from tests.service.datasets.reading import SETTINGS, read, refusal

CLEAN = """\
town,weight,count,label
Málaga,1.5,3,keep
Köln,1250.25,4,sell
Málaga,-0.75,,keep
Nîmes,2,12,sell
"""
ROWS = [
    {"town": "Málaga", "weight": 1.5, "count": 3, "label": "keep"},
    {"town": "Köln", "weight": 1250.25, "count": 4, "label": "sell"},
    {"town": "Málaga", "weight": -0.75, "count": None, "label": "keep"},
    {"town": "Nîmes", "weight": 2, "count": 12, "label": "sell"},
]
HEADER, *LINES = CLEAN.splitlines()
BODY = "".join(f"{line}\n" for line in LINES)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": CLEAN.replace(",,", ",?,").replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "double quotes": "".join(f'"{line}"\n' for line in CLEAN.replace(",", '", "').splitlines()),
    "single quotes": "".join(f"'{line}'\n" for line in CLEAN.replace(",", "','").splitlines()),
    "spaces after quotes": "".join(
        f'"{line}" \n' for line in CLEAN.replace(",", '" , "').splitlines()
    ),
    "files joined with their marks": b"".join(
        "\n".join([HEADER, *lines, ""]).encode("utf-8-sig") for lines in (LINES[:2], LINES[2:])
    ),
    "psql": f"{HEADER}\n-----+---+---+---\n{BODY}(4 rows)\n".replace(",", " | "),
    "sqlcmd": f"{HEADER}\n----,------,-,--\n{BODY}\n(4 rows affected)\n",
    "Markdown": "".join(
        f"|{line.replace(',', '|')}|\n" for line in [HEADER, ":--,---,---,---", *LINES]
    ),
    "Qualtrics": f"{HEADER}\nWhere?,How heavy?,How many?,Keep it?\n"
    + ",".join(['"{""ImportId"":""QID1""}"'] * 4)
    + f"\n{BODY}",
    "SurveyMonkey": f"{HEADER}\n,,Open-Ended Response,Response\n{BODY}",
    "R table": HEADER.replace(",", " ").replace("town", '"town"')
    + "".join(f'\n"{3 * n + 2}" {line}' for n, line in enumerate(LINES))
    .replace(",,", ",NA,")
    .replace(",", " "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands spaces": EUROPEAN.replace("1250", "1\u202f250"),
    "thousands commas": CLEAN.replace("1250.25", '"$1,250.25"'),
    "sep line": f"sep=;\n{EUROPEAN}",
    "title": f"Stock at the end of March\n\n{CLEAN}",
    "title with a comma": f"Stock, by town\n{CLEAN}",
    "padded title": f"Stock,,,\n,,,\n{CLEAN}",
    "comments": f"# one, two, three, four, five\n# six\n{CLEAN}",
    "groups above the names": f"Place,Measures,,\n{CLEAN}",
    "units": f"{HEADER}\n,kg,pieces,\n{BODY}",
    "totals": f"{CLEAN}Total,1253,19,\n",
    "blank rows": "\n" + CLEAN.replace("keep\n", "keep\n\n  \n,,,\n"),
    "header repeated": CLEAN.replace("sell\n", f"sell\n{HEADER}\n", 1),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "pandas index": f",{HEADER}\n" + "".join(f"{n},{line}\n" for n, line in enumerate(LINES)),
    "R row names": f"{HEADER}\n" + "".join(f'"{n}",{line}\n' for n, line in enumerate(LINES, 1)),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NA", "?", "null", "#N/A", "NaN")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table_and_says_how(form):
    table = read(FORMS[form])
    assert table.rows == ROWS
    assert read(FORMS[form], **table.read_as).rows == ROWS


@pytest.mark.parametrize("form", ["title", "units", "totals", "header repeated", "blank rows"])
def test_no_row_is_skipped_in_silence(form):
    assert read(FORMS[form]).warnings == ["skipped_rows"]


def test_a_row_of_totals_may_be_a_block_of_its_own(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    assert read(FORMS["totals"]).rows == ROWS


def test_skipped_rows_can_be_brought_back():
    assert len(read(FORMS["totals"], totals_row=False).rows) == 5
    assert len(read(FORMS["units"], units_row=False).rows) == 5


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        f"Stock\n{BODY}",
        "1,2\n" * 5,
        "red,a\nred,a\nred,a\nblue,b\n",
        "red,small,a\nblue,large,b\nred,large,a\n",
        "unknown,2,3,a\n1.5,2,4,b\n2.5,1,4,a\n3.5,1,3,b\n",
        "ann,paris,yes\nbob,rome,no\ncarl,oslo,no\n",
        "1,2,3,a\n4,5,6,b\n7,8,9,a\n1,1,1,b\n",
    ],
)
def test_a_first_row_of_data_is_kept(content):
    table = read(content)
    assert next(iter(table.types)) == "column1"
    assert len(table.rows) == content.removeprefix("Stock\n").count("\n")


@pytest.mark.parametrize("header", ["0,1,2", "2024,2025,label", "x,2,label"])
def test_numbers_can_be_names(header):
    last = "001" if header == "0,1,2" else "aab"
    body = "".join(f"{n}.5,0.{n + 1},{label}\n" for n, label in enumerate(last * 2)).replace(
        ",0\n", ",7\n"
    )
    assert list(read(f"{header}\n{body}").types) == header.split(",")


def test_a_title_as_wide_as_its_table_is_told_from_the_header():
    body = "".join(f"this is the message with number {n},{'ab'[n % 2]}\n" for n in range(9))
    assert list(read(f"Messages, March\ntext,label\n{body}").types) == ["text", "label"]
    assert list(read("Weights, March\nkg,label\n1,a\n2,b\n3,a\n").types) == ["kg", "label"]


def test_names_are_tidied_and_made_distinct():
    table = read('x, x ,x_2,"a\nb",,"; DROP TABLE ../y"\n1,2,3,4,5,6\n')
    assert list(table.types) == ["x", "x_3", "x_2", "a b", "column5", "; DROP TABLE ../y"]


def test_words_and_codes_stay_as_written():
    table = read("country,zip,big\nNA,01234,12345678901234567891\nDE,90210,12345678901234567892\n")
    assert table.rows[0] == {"country": "NA", "zip": "01234", "big": "12345678901234567891"}


@pytest.mark.parametrize(
    ("late", "kind", "value"),
    [("007", "categorical", "007"), ("2.5", "numeric", 2.5), ("1-2", "numeric", None)],
)
def test_a_cell_far_into_a_file_counts_towards_its_type(late, kind, value, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    table = read("x,y\n" + "".join(f"{n},a\n" for n in range(100)) + f"{late},a\n")
    assert (table.types["x"], table.rows[-1]["x"]) == (kind, value)


@pytest.mark.parametrize("block", [8, delimited.BLOCK_CHARACTERS])
def test_backslashes_escape_only_where_the_quotes_need_it(block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    escaped = 'n,t\n1,"say \\"hi\\", then\ngo"\n2,"C:\\\\"\n3,\\N\n'
    table = read(escaped)
    assert table.column("t") == ['say "hi", then\ngo', "C:\\", "\\N"]
    assert read(escaped, **table.read_as).rows == table.rows
    assert "backslashes" in refusal(escaped, backslashes=False).detail
    assert read('n,t\n1,"C:\\"\n2,"D:\\"\n').column("t") == ["C:\\", "D:\\"]


def test_a_first_row_of_words_is_never_dropped_on_a_guess():
    content = "red,small\nblue,large\ngreen,tiny\n"
    assert refusal(content).code == "ambiguous_header"
    assert len(read(content, header=False).rows) == 3
    assert list(read(f"paint,label\n{content}").types) == ["paint", "label"]
    assert list(read(f"PAINT,BULK\n{content * 2}").types) == ["PAINT", "BULK"]
    assert len(read('[["red", "small"], ["blue", "large"]]', header=False).rows) == 2


def test_a_new_word_over_recurring_classes_is_a_name():
    content = "apple,sweet\nlemon,sour\nlime,sour\npear,sweet\n"
    assert list(read(f"fruit,taste\n{content}").types) == ["fruit", "taste"]
    assert len(read(f"plum,sweet\n{content}").rows) == 5


@pytest.mark.parametrize("declared", ["-999", "-999.0"])
def test_a_number_declared_missing_is_so_however_it_is_spelt(declared):
    table = read("x,n\n-999,1\n-999.0,2\n-999.00,3\n0,4\n2.5,5\n", missing=[declared, "00"])
    assert table.column("x") == [None, None, None, 0, 2.5]


def test_amounts_in_several_currencies_are_refused():
    content = "price,n\n$5,1\n€7,2\n$9,3\n"
    assert refusal(content).code == "mixed_units"
    assert read(content, types={"price": "numeric"}).column("price") == [5, 7, 9]
    assert read(content.replace("€", "USD ")).column("price") == [5, 7, 9]


def test_a_single_column_keeps_its_times_whole_and_counts_its_gaps():
    assert read("at\n" + "2026-03-01 10:00:00\n" * 5).types == {"at": "datetime"}
    assert read("x\n1\n\n2\n").warnings == ["skipped_rows"]
    assert read_csv_body(b"x\n1\n\n2\n\n", SETTINGS, ["x"]).cells["x"].tolist() == ["1", "", "2"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$1,234", 1234),
        ("1,234円", 1234),
        ("1 234,50 руб.", 1234.5),
        ("$-", 0),
        ("- €", 0),
        ("2026/03/25 2:15:00 PM GMT+1", "2026-03-25T13:15:00Z"),
        ("2026/03/25 2:15:00 PM EST", "2026-03-25T19:15:00Z"),
        ("Wed Mar 25 2026 10:00:00 GMT+0100 (Central European Time)", "2026-03-25T09:00:00Z"),
        ("2026-03-25 10:00:00 -0500 EST", "2026-03-25T15:00:00Z"),
        ("25-MAR-26 10.15.00.000000 PM", "2026-03-25T22:15:00Z"),
        ("25/Mar/2026:10:15:00 +0100", "2026-03-25T09:15:00Z"),
        ("2026. 3. 25.", "2026-03-25T00:00:00Z"),
        ("25. März 2026", "2026-03-25T00:00:00Z"),
        ("25 de diciembre de 2026", "2026-12-25T00:00:00Z"),
        ("25:10:00", 90_600),
    ],
)
def test_amounts_and_times_as_programs_write_them(cell, value):
    assert read("x;y\n" + f"{cell};1\n" * 20).column("x") == [value] * 20


def test_a_wide_table_is_profiled_across_its_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    header = ",".join(f"x{n}" for n in range(250))
    rows = [[f"{row}.5"] * 249 + [f"w{row % 2}"] for row in range(12)] + [
        ["?"] * 248 + ["oops"] * 2
    ]
    table = read("\n".join([header, *map(",".join, rows)]))
    assert list(table.types.values()) == ["numeric"] * 249 + ["categorical"]
    assert table.warnings == ["stray_words"]


def test_unquoted_text_between_tabs_keeps_its_quotes_and_its_rows():
    table = read('label\ttext\na\t"Well then\nb\tno\na\tif you say so"\n')
    assert table.column("text") == ['"Well then', "no", 'if you say so"']


@pytest.mark.parametrize(
    ("content", "code", "option", "settled"),
    [
        ("x;y\n1,234;a\n2,500;b\n", "ambiguous_number", {"decimal": "."}, 1234),
        ("x;y\n1,234;a\n2,500;b\n", "ambiguous_number", {"decimal": {"x": ","}}, 1.234),
        ("x;y\n1.234;a\n950;b\n", "ambiguous_number", {"decimal": ","}, 1234),
        ("x,y\n03/04/2026,a\n", "ambiguous_date", {"date_order": "dmy"}, "2026-04-03T00:00:00Z"),
        ("x,y\n03/04/2026,a\n", "ambiguous_date", {"date_order": "mdy"}, "2026-03-04T00:00:00Z"),
    ],
)
def test_a_column_with_two_readings_stays_unread_until_an_option_settles_it(
    content, code, option, settled
):
    unread = read(content)
    assert (unread.warnings, unread.types["x"]) == ([code], "categorical")
    assert read(content, **option).rows[0]["x"] == settled


def test_other_cells_settle_ambiguous_ones():
    assert read("x;y\n1.234;0,5\n950;1,5\n").column("x") == [1234, 950]
    assert read('x,y\n"1,234",0.5\n950,1.5\n').column("x") == [1234, 950]
    assert read("x,y\n03/04/2026,25/12/2026\n").column("x") == ["2026-04-03T00:00:00Z"]


def test_dates_in_both_orders_are_refused():
    assert refusal("x,y\n13/04/2026,a\n04/13/2026,b\n").code == "ambiguous_date"


def test_sentences_that_may_be_names_are_refused():
    content = "what a fine day this is,good\nthe worst day of all,bad\n"
    assert refusal(content).code == "ambiguous_header"
    assert len(read(content, header=False).rows) == 2


@pytest.mark.parametrize("block", [8, delimited.BLOCK_CHARACTERS])
@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("a,b,c\n1,2,x\n3,y\n4,5,z\n", 3),
        ("a,b\n1,2\n\n3,4\n5,6,7\n", 5),
        ("a,b\n1,2,3\n4,5,6\n", 2),
        ("amount\n1,5\n2,5\n3,25\n", 2),
        ('a,b\n1,"two\nlines"\n2,x\n3\n', 5),
        ('a,b\n1,x\n2,"open\n3,y\n', 3),
        ('a,b\n1,x\n2,"open\n3,"y"\n', 3),
        ('a,b\n1,x\n2,"x"y\n', 3),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(content, line, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    error = refusal(content)
    assert error.code == "malformed_file"
    assert f"line {line}:" in error.detail


def test_bytes_that_are_not_in_the_given_encoding_are_refused_with_their_line():
    assert "line 3" in refusal(b"a,b\n1,x\n2,\xe9\n", encoding="utf-8").detail


@pytest.mark.parametrize("content", ["", "\n\n", "a,b\n", "[]", "{}", '{"rows": []}'])
def test_an_empty_table_is_refused(content):
    assert refusal(content).code == "empty_table"


def test_options_that_cannot_apply_are_refused():
    assert refusal(CLEAN, sheet="Data").code == "invalid_options"
    assert "'weight'" in refusal(CLEAN, types={"wieght": "numeric"}).detail


def test_declared_words_and_numbers_are_missing():
    table = read("x,c\n-999,none\n2,a\n3,b\n", missing=["-999", "none"])
    assert table.rows[0] == {"x": None, "c": None}


@pytest.mark.parametrize("form", ["clean", "UTF-16", "tabs", "title", "sep line", "CR"])
def test_a_request_body_is_split_like_a_file(form):
    body = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    table = read_csv_body(body, SETTINGS, ["town", "count"])
    assert table.cells["town"].tolist() == [row["town"] for row in ROWS]


def test_a_request_body_keeps_empty_rows_and_single_columns():
    assert len(read_csv_body(b"a,b\n1,2\n,\n3,4\n", SETTINGS, ["a", "b"])) == 3
    texts = read_csv_body(b"text\na b\nc d\n", SETTINGS, ["text"]).cells["text"]
    assert texts.tolist() == ["a b", "c d"]
    assert len(read_csv_body(b"1,2\n3,4\n", SETTINGS, ["column1"])) == 2


@pytest.mark.parametrize("block", [1, 7, 11, 20])
def test_a_byte_order_mark_within_a_block_does_not_end_it_early(block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    joined = "\ufeff1000,2000\n3000,4000\n" * 5
    assert read(f"x,y\n{joined}").column("y") == [2000, 4000] * 5
