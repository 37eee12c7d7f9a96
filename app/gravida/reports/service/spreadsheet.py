"""The service report as a workbook: a sheet of counts, and a row for each figure."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gravida.reports.service.measures import DIMENSIONS
from gravida.reports.service.report import Figure, ServiceReport

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
FILE_NAME = "service-report.xlsx"

_FORMATS = {"share": "0.0%", "days": "0.0", "ratio": "0.00"}
_COLUMNS = {
    "Measure": 42,
    "By": 24,
    "Group": 28,
    "Numerator": 13,
    "Denominator": 15,
    "Value": 10,
    "95% from": 12,
    "95% to": 10,
    "Note": 22,
}
_ESTIMATES = range(5, 8)

Row = tuple[Sequence[Any], str]
"""Its cells, and the number format of its estimates."""


def write_spreadsheet(report: ServiceReport) -> bytes:
    from xlsxwriter import Workbook

    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        _write_sheet(book, "Summary", {"Service report": 42, "": 110}, _summary(report))
        _write_sheet(book, "Measures", _COLUMNS, _measures(report)).autofilter(0, 0, 0, 8)
    return file.getvalue()


def _summary(report: ServiceReport) -> Iterator[Row]:
    lines = {
        "As of": str(report.as_of),
        "Due dates from": str(report.since or "the first"),
        "Due dates to": str(report.until or "the last"),
        "Pregnancies": report.pregnancies,
        "Tested (a complete test, or a diagnosis)": report.tested,
        "Diagnosed (gestational or overt)": report.diagnosed,
        **({"Caution": report.outcomes_skewed} if report.outcomes_skewed else {}),
        **{one.label: one.definition for one in report.measures.values()},
    }
    return ((line, "") for line in lines.items())


def _measures(report: ServiceReport) -> Iterator[Row]:
    for measure in report.measures.values():
        figures: list[tuple[str, str, Figure]] = [("All", "All", measure)]
        for dimension, groups in measure.by.items():
            figures += [(DIMENSIONS[dimension], *group) for group in groups.items()]
        for by, group, one in figures:
            numbers = (one.numerator, one.denominator, one.value, one.low, one.high)
            note = "Hidden: too few" if one.hidden else None
            yield (measure.label, by, group, *numbers, note), _FORMATS[measure.kind]


def _write_sheet(book: Any, name: str, columns: dict[str, int], rows: Iterable[Row]) -> Any:
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True})
    styles = {code: book.add_format({"num_format": code}) for code in _FORMATS.values()}
    plain = book.add_format({"align": "left"}) if name == "Summary" else None
    sheet.freeze_panes(1, 0)
    for place, (title, width) in enumerate(columns.items()):
        sheet.set_column(place, place, width)
        sheet.write_string(0, place, title, bold)
    for line, (cells, code) in enumerate(rows, 1):
        for place, cell in enumerate(cells):
            if isinstance(cell, str):  # Never a formula, whatever an ethnicity begins with.
                sheet.write_string(line, place, cell)
            elif cell is not None:
                sheet.write_number(
                    line, place, cell, styles[code] if place in _ESTIMATES else plain
                )
    return sheet
