import io
import re
import zipfile
from datetime import date, time, timedelta

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from tests.service.datasets.reading import read, refusal
from tests.service.datasets.writing import as_ods, as_xlsx

FORMULAS = [["a", "twice", "label"], *([n, f"=A{n + 1}*2", "xy"[n % 2]] for n in range(1, 5))]


def rewritten(content, pattern, replacement):
    """The workbook with a change to the XML of its sheets."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            xml = old.read(name).decode()
            new.writestr(name, re.sub(pattern, replacement, xml) if "worksheets" in name else xml)
    return file.getvalue()


def formatted(values, style):
    def change(workbook):
        for cell in workbook.active["A"]:
            cell.number_format = style

    return as_xlsx(change, Data=[["x", "label"], *([value, "a"] for value in values)])


def test_a_merged_cell_holds_its_value_in_every_row():
    content = as_xlsx(
        Data=[[], [None, "kind", "n"], [None, "a", 1], [None, None, 2], [None, None, 3]]
    )
    workbook = openpyxl.load_workbook(io.BytesIO(content))
    workbook.active.merge_cells("B3:B4")
    workbook.save(file := io.BytesIO())
    assert read(file.getvalue()).column("kind") == ["a", "a", None]


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
@pytest.mark.parametrize(
    "style",
    ["mm-dd-yy", "dd.mm.yyyy", "mmm-yy", '[$-407]d". "mmmm yyyy;@', 'yyyy"年"m"月"', "dddd"],
)
def test_a_serial_number_shown_as_a_date_is_a_date(style, epoch):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch
    workbook.active.append(["day"])
    workbook.active.cell(2, 1, (date(2026, 3, 4) - epoch.date()).days).number_format = style
    workbook.save(file := io.BytesIO())
    assert read(file.getvalue()).rows == [{"day": "2026-03-04T00:00:00Z"}]


@pytest.mark.parametrize(
    ("values", "style", "expected"),
    [
        ([2134, 94105, None, "K1A"], "00000", ["02134", "94105", None, "K1A"]),
        ([12345678], r"000\-00\-0000", ["012-34-5678"]),
        ([2134, 21340001], r"[<=99999]00000;00000\-0000", ["02134", "02134-0001"]),
        ([7, 123456], "000", ["007", "123456"]),
        ([7, 2.5], "0.00", [7, 2.5]),
        ([7000, 12], "#,##0", [7000, 12]),
        ([0.125, 1], "0.0%", [0.125, 1]),
        ([timedelta(minutes=90), timedelta(hours=25)], "[h]:mm", [5400, 90_000]),
    ],
)
def test_a_cell_means_what_its_format_shows(values, style, expected):
    assert read(formatted(values, style)).column("x") == expected


def test_a_time_of_day_is_read_as_its_text_would_be():
    content = formatted([time(9, 30), time(14, 5)], "h:mm")
    assert read(content).rows == read("x,label\n09:30:00,a\n14:05:00,a\n").rows


@pytest.mark.parametrize("saved", ["<v/>", "", "<v>0</v>"])
def test_formulas_that_were_never_calculated_are_refused(saved):
    error = refusal(rewritten(as_xlsx(Data=FORMULAS), r"<v ?/>|<v></v>", saved))
    assert error.code == "unsupported_column"
    assert "'twice'" in error.detail


def test_formulas_give_their_saved_values():
    content = rewritten(as_xlsx(Data=FORMULAS), r"<f>A(\d)\*2</f><v ?/>", r"<f>1</f><v>\1</v>")
    content = rewritten(content, r'<c r="B2">.*?</c>', '<c r="B2" t="str"><f>""</f><v></v></c>')
    assert read(rewritten(content, "</f><v>3", "</f><v>0")).column("twice") == [None, 0, 4, 5]


def test_formulas_outside_the_table_need_no_value():
    rows = [["kind", "n"], ["a", 1], ["b", 2], ["a", 4], ["Total", "=SUM(B2:B4)"]]
    assert read(as_xlsx(Data=rows, Notes=[["=1+1"]])).column("n") == [1, 2, 4]


def test_formulas_that_show_nothing_below_the_table_are_no_rows():
    content = as_xlsx(Data=[["x", "y"], [1, 2], [3, 4], [None, "=A4"]])
    table = read(rewritten(content, '<c r="B4">.*?</c>', '<c r="B4" t="str"><f>A4</f><v></v></c>'))
    assert (table.column("x"), table.warnings) == ([1, 3], [])


def test_cells_need_not_give_their_places():
    content = rewritten(formatted([2134, 501], "00000"), r' r="\w+"', "")
    assert read(content).column("x") == ["02134", "00501"]


def test_a_hidden_sheet_is_mentioned_and_can_be_chosen():
    def hide(workbook):
        workbook["Data"].sheet_state = "hidden"

    content = as_xlsx(hide, Sums=[["label", "n"], ["a", 2]], Data=[["x", "y"], [1, 2], [3, 4]])
    table = read(content)
    assert (table.read_as["sheet"], table.warnings) == ("Sums", ["skipped_sheets"])
    table = read(content, sheet="Data")
    assert (table.column("x"), table.warnings) == ([1, 3], [])


def test_a_format_far_from_the_table_costs_nothing():
    def paint(workbook):
        workbook.active["XFD1048576"].number_format = "0.00"

    assert read(as_xlsx(paint, Data=[["x"], [1], [2]])).column("x") == [1, 2]


def test_ods_keeps_codes_and_merged_cells_and_refuses_unsaved_formulas():
    number = (
        '<table:table-cell office:value-type="float" office:value="{}"{}>'
        "<text:p>{}</text:p></table:table-cell>"
    )
    rows = [
        ["zip", "n"],
        [
            number.format(2134, ' table:number-rows-spanned="2"', "02134"),
            number.format(0.5, "", "0.5"),
        ],
        ["<table:covered-table-cell/>", 2],
        [number.format(94105, "", "94105"), 3],
    ]
    assert read(as_ods(rows)).column("zip") == ["02134", "02134", "94105"]
    rows[2][1] = '<table:table-cell table:formula="of:=1+1"/>'
    assert "'n'" in refusal(as_ods(rows)).detail
