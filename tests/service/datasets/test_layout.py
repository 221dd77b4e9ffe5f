"""Which rows of a file are names, data and notes."""

import pytest

from annealed.datasets.readers import delimited
from annealed.datasets.readers.formats import open_table
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid
from tests.service.datasets.reading import SETTINGS, read, refusal
from tests.service.datasets.writing import as_xlsx

TABLE = "state,n,price,label\nAlabama,5,1.5,a\nAlaska,7,2.5,b\nNew York,9,0.5,a\nOhio,4,3.5,b\n"
ROWS = read(TABLE).rows
HEADER, _, BODY = TABLE.partition("\n")


@pytest.mark.parametrize("block", [len(BODY) + 3, delimited.BLOCK_CHARACTERS])
@pytest.mark.parametrize(
    "foot",
    [
        '"Note: students may be counted twice, so do not add them up.",,,\n',
        "Figures for the last quarter are estimates\n",
        "\nSource: census, table 4\n* provisional\n",
        "Source:,census,,\n",
        "Total,25,8,\n,,,\nSource: census,,,\n",
        "Total (4 states),25,,\nAverage,6.25,2,\n",
        ",25,8,\n",
        "All states,25,8,\n",
        "Total,25,8,-\n",
        "Exported:,2026-03-31,,\nNotes,,,\n,In thousands,,\n",
        "Subtotal,25,8,\nGrand total,25,8,\n",
    ],
)
def test_totals_and_notes_are_no_rows(foot, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    table = read(TABLE + foot)
    assert table.rows == ROWS
    assert set(table.warnings) == {"skipped_rows"}
    assert read(TABLE + foot, **table.read_as).rows == ROWS


@pytest.mark.parametrize(
    "content",
    [
        f"{TABLE}District of Columbia,,,\n",
        f"{TABLE}Total,3,1.5,a\n",
        f"{TABLE}Utah,9,,\n",
        "text,stars,label\nfine,4,\ngood,5,\nTotal waste,1,\n",
        "film,year\nUp,2009\nHeat,1995\nTotal Recall,1990\n",
        "sex,n\nMale,1\nTotal,3\nMale,2\nTotal,4\n",
        "text,label\nit came late,bad\nall is well,good\nwould not buy this again,\n",
        "text\nfine\nNote: this is the only column and so it is data\n",
    ],
)
def test_a_last_row_of_data_is_kept(content):
    assert len(read(content).rows) == content.count("\n") - 1


@pytest.mark.parametrize(
    "write", ["\n".join, lambda lines: as_xlsx(S=[x.split(",") for x in lines])]
)
def test_a_blank_row_keeps_its_place_in_the_table_but_not_at_its_foot(write, tmp_path):
    content = write(["x,y", "1,a", ",", "2,b", "3,a", ",", "Total,6", ",", "Source: census,"])
    (path := tmp_path / "upload").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    with open_table(path, tmp_path, DatasetOptions(), SETTINGS) as table:
        assert sum(len(batch.columns[0]) for batch in table.batches) == 3
        assert table.blank_rows == [1]


def test_notes_can_be_brought_back_and_stand_only_at_the_foot():
    assert len(read(f"{TABLE}Source: census,,,\n", totals_row=False).rows) == 5
    assert "line 6:" in refusal(f"{TABLE}Source: census\n{BODY}").detail


@pytest.mark.parametrize(
    "top",
    [
        "Report:,Churn,Date:,2026-03-31\n",
        "Some notes,,,\nwritten,across,the,top\n,more,,\n",
        "written,across,the,top\n",
        "Year:,2026,Rows:,4\nBy:,Ann,Pages:,1\n",
        "Sales,by,state,2026,final,draft\n",
        "Sales,Sales,Sales,Sales\n",
    ],
)
def test_notes_as_wide_as_the_table_are_no_header(top):
    table = read(top + TABLE)
    assert (table.rows, table.warnings) == (ROWS, ["skipped_rows"])


@pytest.mark.parametrize("last", ["3,Ann Lee", "2026-03-01 10:00", "3"])
def test_a_last_row_cut_short_is_no_note(last):
    assert "line 4:" in refusal(f"n,name,label\n1,Bob,a\n2,Cy,b\n{last}\n").detail


def test_of_two_rows_of_names_the_lower_is_the_header_unless_it_is_terse():
    body = "5,1.5,a\n7,2.5,b\n9,0.5,a\n4,1,b\n"
    assert "price" in read(f"sales,this,year\ncount,price,sold\n{body}").types
    assert "price" in read(f"count,price,sold\npcs,$,y/n\n{body}").types


def test_a_wide_title_is_told_from_a_header_over_one_column_of_numbers():
    assert list(read("Report:,Churn\nkg,label\n1,a\n2,b\n3,a\n").types) == ["kg", "label"]


@pytest.mark.parametrize("first", ["Utah,<LOD,<LOD,a", "Utah,<LOD,>max,c", "Utah,BDL,n.d.,c"])
def test_a_first_row_of_words_for_numbers_is_data(first):
    assert len(read(f"{HEADER}\n{first}\n{BODY}").rows) == 5


def test_ranges_can_be_names():
    assert list(read("town,<18,>65\nUlm,5,6\nBonn,7,8\nKiel,1,3\n").types) == ["town", "<18", ">65"]


@pytest.mark.parametrize("units", [",pupils,USD,", "-,(n),(USD),-", "s,i,f,s"])
def test_a_row_of_units_is_skipped(units):
    assert read(f"{HEADER}\n{units}\n{BODY}").rows == ROWS


@pytest.mark.parametrize(
    "content",
    [
        "id,time,price\n1,17487,0.68,sell\n2,17488,0.69,buy\n3,17489,0.7,buy\n",
        "trial,time,price\n1,17487,0.68,sell\n2,17488,0.69,buy\n3,17489,0.7,buy\n",
        "id\ttime\tprice\n1\t17487\t0.68\tsell\n2\t17488\t0.69\tbuy\n3\t17489\t0.7\tbuy\n",
        '"id","time"\n"1","17487","sell"\n"2","17488","buy"\n"3","17489","buy"\n',
        '"name","age"\n"Ann",31,"a"\n"Bob",45,"b"\n"Cy",27,"a"\n',
        "age\tpay\n23\t100\ta\n31\t250\tb\n45\t300\ta\n",
        "shop,town\nAldi,Bonn,a\nLidl,Ulm,b\nRewe,Kiel,a\n",
    ],
)
def test_a_header_one_name_short_is_refused(content):
    assert "line 2: the header has" in refusal(content).detail


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("names", ["1 2 3 4", "2 5 9 10"])
@pytest.mark.parametrize(
    ("sep", "quote"), [(" ", '"'), ("\t", '"'), (",", '"'), (";", '"'), (" ", ""), ("\t", "")]
)
def test_r_names_no_column_for_its_row_numbers(sep, quote, names, count):
    rows = [{"x": n + 0.5, "kind": "ab"[n % 2]} for n in range(count)]
    lines = [f'"{n}" {r["x"]} "{r["kind"]}"' for n, r in zip(names.split(), rows, strict=False)]
    content = "\n".join(['"x" "kind"', *lines, ""]).replace(" ", sep).replace('"', quote)
    assert read(content).rows == rows


@pytest.mark.parametrize(
    "content",
    [
        '"mpg" "cyl"\n"Mazda RX4" 21 6\n"Valiant" 18.1 6\n',
        '"mpg","cyl"\n"Mazda RX4",21,6\n"Valiant",18.1,6\n',
        "mpg\tcyl\nMazda RX4\t21\t6\nValiant\t18.1\t6\n",
    ],
)
def test_r_row_names_that_are_words_are_kept(content):
    assert read(content).rows[0] == {"column1": "Mazda RX4", "mpg": 21, "cyl": 6}


def test_r_row_numbers_may_stand_beside_an_identifier():
    assert read('"id","x"\n"1",101,5\n"2",102,6\n').rows[0] == {"id": 101, "x": 5}


@pytest.mark.parametrize("cells", [["fine", "late;wet"], ["a|b", "c", "d", "b|c", "a", "c|d"]])
def test_a_delimiter_in_some_values_does_not_split_one_column(cells):
    assert read("\n".join(["note", *cells])).column("note") == cells


@pytest.mark.parametrize(
    "content",
    [
        "red,small\nblue,large\n",
        "great value,good\nbroke at once,bad\nfine,good\n",
        "no comment,neutral\nloved it,good\nhated it,bad\n",
        "Ann,Paris,\nBob,Rome,\nCy,Oslo,\n",
        "x,win\no,loss\nb,draw\n",
        "apple\npear\nplum\n",
    ],
)
def test_a_tiny_table_of_words_never_loses_its_first_row(content):
    try:
        assert len(read(content).rows) == content.count("\n")
    except Invalid as error:
        assert error.code == "ambiguous_header"  # noqa: PT017


@pytest.mark.parametrize("subtotal", ["Subtotal,{},", ",{},North total", "Summe,{},"])
def test_subtotals_within_a_table_are_skipped(subtotal):
    lines = ["p,1.5,a", "q,2,b", subtotal.format(3.5), "r,4,a", "s,8,b", subtotal.format(12)]
    text = "\n".join(["name,amount,label", *lines, "Total,7,", "t,1,a"])
    table = read(text)
    assert table.column("amount") == [1.5, 2, 4, 8, 7, 1]
    assert table.warnings == ["skipped_rows"]
    assert len(read(text, totals_row=False).rows) == 8
    assert len(read(f"{text}\nTotal,8,", totals_row=True).rows) == 6


@pytest.mark.parametrize(
    ("foot", "rows"),
    [
        ("Total,N/A,15,N/A", 4),
        ("All,All,15,", 4),
        ("Median,,3,\nStd dev,,3.1,", 4),
        ("(1) provisional, subject to change,,", 4),
        ("New York,E,,a", 5),
        ("t,E,16,", 5),
    ],
)
def test_a_foot_is_told_from_a_last_row_with_gaps(foot, rows):
    text = f"name,area,amount,label\np,N,1,a\nq,S,2,b\nr,N,4,a\ns,S,8,b\n{foot}\n"
    assert len(read(text).rows) == rows
