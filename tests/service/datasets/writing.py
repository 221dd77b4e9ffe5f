"""Small workbooks and Parquet files."""

import io
import zipfile

import openpyxl
import pyarrow.parquet as pq

ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text")
)


def as_xlsx(change=lambda workbook: None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(workbook)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def as_ods(rows):
    """Text that opens with `<` is the XML of its cell or row."""

    def cell(value):
        text = f"<text:p>{'' if value is None else value}</text:p>"
        plain = f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return value if str(value).startswith("<") else plain

    body = "".join(
        row if row[0] == "<" else f"<table:table-row>{''.join(map(cell, row))}</table:table-row>"
        for row in rows
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table {ODF} table:name="S">{body}</table:table>')
    return file.getvalue()


def as_parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()
