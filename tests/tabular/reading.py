import csv
import io
from datetime import date

import pytest
import xlsxwriter
import xlwt

from gravida.clinical.assess import Models, assess
from gravida.clinical.dates import Today
from gravida.clinical.guidelines import GUIDELINES
from gravida.clinical.patient import Patient
from gravida.platform.errors import Invalid, as_option
from gravida.tabular.mapping import Mapping
from gravida.tabular.output import to_csv
from gravida.tabular.scoring import read_patients
from gravida.tabular.training import read_cohort

TODAY = Today(date(2026, 6, 1))


def table(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return read_patients(data, Mapping.of(**options), Models(None, None), TODAY)


def values(content, **options):
    """Each row's values, or its error as text."""
    rows = table(content, **options).rows()
    return [row.values if isinstance(row, Patient) else str(row) for row in rows]


def assessed(read):
    return [
        assess([row], Models(None, None), GUIDELINES["ada"])[0] if isinstance(row, Patient) else row
        for row in read.rows()
    ]


def results(content, **options):
    """The rows of the results file."""
    read = table(content, **options)
    return list(csv.DictReader(io.StringIO(to_csv(read, assessed(read), as_option).decode())))


def errors(content, **options):
    return [row["error"] for row in results(content, **options)]


def codes(content, **options):
    """The codes of each row's notices."""
    return [[notice["code"] for notice in row.notices] for row in table(content, **options).rows()]


def fields(content, **options):
    return {column.header: column.field for column in table(content, **options).report.columns}


def question(content, read=table, **options):
    """Why the file is refused, in the command line's words."""
    with pytest.raises(Invalid) as refusal:
        read(content, **options)
    return refusal.value.words(as_option)


def cohort(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return read_cohort(data, "test", Mapping.of(**options))


def workbook(*sheets, merged=()):
    """A cell may be a pair of a value and its number format."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for row, first, last in merged:
                sheet.merge_range(row, first, row, last, "")
            for place, value, code in _cells(rows):
                sheet.write(*place, value, code and book.add_format({"num_format": code}))
    return file.getvalue()


def old_workbook(*sheets, merged=()):
    file, book = io.BytesIO(), xlwt.Workbook()
    for number, rows in enumerate(sheets, 1):
        sheet = book.add_sheet(f"Sheet{number}", cell_overwrite_ok=True)
        for row, first, last in merged:
            sheet.merge(row, row, first, last)
        for place, value, code in _cells(rows):
            sheet.write(*place, value, xlwt.easyxf(num_format_str=code))
    book.save(file)
    return file.getvalue()


def _cells(rows):
    for number, row in enumerate(rows):
        for place, cell in enumerate(row):
            if cell is not None:
                yield (number, place), *(cell if isinstance(cell, tuple) else (cell, None))
