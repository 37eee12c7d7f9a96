"""Which field each column holds: by the user's word first, then the layout, then the header."""

import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from gravida.clinical.fields import COLUMN_FIELDS, EXTRA, GLUCOSE, POST_LOAD
from gravida.platform.errors import Cure, Invalid
from gravida.tabular import pima
from gravida.tabular.cells import Reader, Unusable, holds_code, parse_codes, tidy
from gravida.tabular.column import Column
from gravida.tabular.dates import order_named
from gravida.tabular.headers import (
    LONGEST_HEADER,
    Heading,
    load_in,
    names_a_subgroup,
    recognise,
    squash,
    unit_in,
)
from gravida.tabular.mapping import SUBGROUP, Mapping
from gravida.tabular.plan import Plan, field_named
from gravida.tabular.sheet import Sheet
from gravida.tabular.unused import is_result

_PRESSURES = r"^\s*(\d+)\s*/\s*(\d+)\s*(?i:mm ?hg)?\s*$"


def make_plan(sheet: Sheet, mapping: Mapping, training: bool, extras: Collection[str]) -> Plan:
    """`extras` are the site's own inputs that the models take."""
    plan = Plan(_columns(sheet), training, questions=[*sheet.questions], warnings=[*sheet.warnings])
    _obey(plan, mapping)
    _match_extras(plan, extras)
    _apply_layout(plan, sheet)
    _recognise(plan, mapping)
    _blank_missing_codes(plan, mapping)
    _split_pressures(plan)
    _choose_between_rivals(plan)
    _apply_units(plan, mapping)
    _check_constants(plan)
    _add_load(plan)
    _join_unit_columns(plan)
    if not training:
        for column in plan.reading("outcome"):
            column.leave("It is the label, which scoring ignores.")
    return plan


def _columns(sheet: Sheet) -> list[Column]:
    columns, seen = [], set()
    for place, text in enumerate(sheet.headers):
        header = "".join(filter(str.isprintable, tidy(text[: 2 * LONGEST_HEADER])))
        if not header or header.casefold() in seen:
            header = f"{header} #{place + 1}".strip()
        seen.add(header.casefold())
        columns.append(Column(header, sheet.texts(place), place))
    return columns


def _find(plan: Plan, option: str, header: str) -> Column:
    columns = [column for column in plan.columns if column.place is not None]
    for same in (
        lambda column: column.header == tidy(header),
        lambda column: f"#{column.place + 1}" == header,
        lambda column: squash(column.header) == squash(header) != "",
    ):
        if found := list(filter(same, columns)):
            if len(found) > 1:
                break
            return found[0]
    known = ", ".join(repr(column.header) for column in columns[:60])
    raise Invalid(f"No one column is called {header!r}. The columns are {known}.", field=option)


def _obey(plan: Plan, mapping: Mapping) -> None:
    for header in mapping.ignore:
        column = _find(plan, "ignore", header)
        column.chosen, column.note = True, "As asked."
    for name, header in mapping.column.items():
        column = _find(plan, "column", header)
        if column.chosen or name in mapping.set:
            message = f"The options say two things about {name} or {header!r}: keep one."
            raise Invalid(message, field="column")
        column.chosen = True
        if name.startswith(SUBGROUP):
            column.subgroup = name
        else:
            column.reader = Reader(field_named(name), unit_in(column.header, field_named(name)))
            column.load = load_in(column.header) if name in GLUCOSE else None
            if name == "ethnicity" and plan.training:
                column.reader, column.subgroup = None, SUBGROUP + name
    rows = len(plan.columns[0].texts)
    for name, text in mapping.set.items():
        column = Column(name, pl.repeat(text, rows, eager=True), note=text, chosen=True)
        if name.startswith(SUBGROUP):
            column.subgroup = name
        else:
            column.reader = Reader(field_named(name))
        plan.columns.append(column)


def _match_extras(plan: Plan, extras: Collection[str]) -> None:
    for name in extras:
        keys = (squash(name), squash(name.removeprefix(EXTRA)))
        if not plan.reading(name):
            for column in plan.undecided():
                if squash(column.written) in keys:
                    column.reader = Reader(field_named(name))
        if not plan.reading(name):
            cure = Cure("column", name, when="If one holds it")
            plan.warn(f"A model takes {name}, but no column has that name.", cure)


def _apply_layout(plan: Plan, sheet: Sheet) -> None:
    undecided = plan.undecided()
    fields = pima.fields_of(sheet.headers)
    # A site's sheet with the same columns and a timing, or another time for its glucose, is not it.
    headings = filter(None, map(recognise, sheet.headers))
    if (
        not fields
        or plan.reading("glucose_timing")
        or any(heading.field.name == "glucose_timing" for heading in headings)
    ):
        return
    plan.is_pima = all(plan.columns[place].name in (None, name) for place, name in fields.items())
    for place, name in fields.items():
        column = plan.columns[place]
        if column in undecided:
            column.reader = Reader(field_named(name), unit_in(column.header, field_named(name)))
            column.note = "By the Pima layout."
        if column.reader and name in pima.ZERO_IS_MISSING:
            column.rewrite(column.texts.str.replace(r"^\s*0+([.,]0*)?\s*$", ""))
            column.note = "In the Pima layout, 0 is missing."


def _recognise(plan: Plan, mapping: Mapping) -> None:
    unclear, marked = [], []
    for column in plan.undecided():
        header, heading = column.written, column.heading
        if header.startswith(EXTRA) and plan.training:
            column.reader = Reader(field_named(header[: len(EXTRA) + 100]))
        elif not heading or (plan.training and names_a_subgroup(header)):
            continue
        elif heading.unclear and heading.field.name not in mapping.unit:
            unclear.append((column, heading))
        elif heading.mark is not None:
            marked.append((column, heading))
        else:
            _read_as(column, heading)
    _read_marked(plan, marked)
    for column, heading in unclear:
        if _is_incidental(plan, heading.field.name):
            column.reader = Reader(heading.field)
        elif not plan.reading(heading.field.name):
            _ask_if_it_is(plan, column, heading)


def _read_as(column: Column, heading: Heading) -> None:
    column.reader = Reader(heading.field, heading.unit)
    column.load = heading.load if heading.field.name in GLUCOSE else None


def _is_incidental(plan: Plan, name: str) -> bool:
    """No finding depends on the field, so a doubt about its column is not worth a question."""
    return name in ("patient_id", "ethnicity") or (name == "outcome" and not plan.training)


def _ask_if_it_is(plan: Plan, column: Column, heading: Heading) -> None:
    name, units = heading.field.name, " or ".join(unit.name for unit in heading.field.units)
    column.note = f"{heading.unclear!r} is not understood."
    plan.ask_about(
        name,
        lambda field: f"{column.header!r} may be {field}, but {column.note}",
        Cure("column", name, column.header, f"If it is{f' (in {units})' * bool(units)}"),
        Cure("ignore", value=column.header, when="If not"),
    )


def _read_marked(plan: Plan, marked: list[tuple[Column, Heading]]) -> None:
    """A header such as `age_v1` or `G` is read if no other column fits its field."""
    fitting = [(column, heading) for column, heading in marked if _fits(column, heading)]
    visits = {heading.mark for _, heading in fitting if is_result(heading.field.name)}
    for name in dict.fromkeys(heading.field.name for _, heading in fitting):
        rivals = [(column, heading) for column, heading in fitting if heading.field.name == name]
        (column, heading), taken = rivals[0], any(one.sample for one in plan.reading(name))
        if taken:
            continue
        if len(rivals) > 1 and is_result(name) and not plan.training:
            for column, heading in rivals:
                _read_as(column, heading)
        elif len(rivals) > 1:
            _leave_marked(plan, column, name, "Several columns fit the same field.")
        elif name == "gestational_weeks" and visits - {heading.mark}:
            _leave_marked(plan, column, name, "It is of another visit than the results.")
        elif heading.mark not in ("___0", *(f"___{box}" for box in range(2, 10))):
            _read_as(column, heading)


def _leave_marked(plan: Plan, column: Column, name: str, why: str) -> None:
    if not (plan.training or _is_incidental(plan, name)):
        plan.leave(column, why, name)
        column.missed = True


def _fits(column: Column, heading: Heading) -> bool:
    """P may be a pulse, so a lone letter's values must be possible too."""
    values = map(Reader(heading.field).read, column.sample)
    usable = heading.mark or sum(type(one) is not Unusable for one in values) >= 0.8 * len(
        column.sample
    )
    return bool(column.sample and usable)


def _blank_missing_codes(plan: Plan, mapping: Mapping) -> None:
    """`999` is missing in every column but the identifier, and `age=99` only in that field's."""
    for text in mapping.missing:
        name, _, code = (part.strip() for part in text.partition("="))
        if name in COLUMN_FIELDS or name.startswith(EXTRA):
            columns = [c for c in plan.columns if name in (c.name, EXTRA + c.header)]
        else:
            code, columns = text, [c for c in plan.columns if c.name != "patient_id"]
        for column in columns:
            if column.place is not None:
                column.rewrite(column.texts.set(holds_code(column.texts, code), ""))


def _split_pressures(plan: Plan) -> None:
    """120/80 is two fields. A lone number under "BP" could be either, so it is neither."""
    for column in plan.reading("blood_pressure"):
        if not (column.chosen or column.texts.str.contains(_PRESSURES).any()):
            column.reader = None
            continue
        at = plan.columns.index(column)
        plan.columns[at : at + 1] = [
            replace(
                column,
                reader=Reader(field_named(name)),
                texts=_pressure(column.texts, part),
            )
            for name, part in (("systolic_bp", 1), ("diastolic_bp", 2))
        ]


def _pressure(texts: pl.Series, part: int) -> pl.Series:
    return texts.str.extract(_PRESSURES, part).fill_null(texts.str.replace(r"(\d)\s*$", "${1}/?"))


def _choose_between_rivals(plan: Plan) -> None:
    for name in dict.fromkeys(str(column.name) for column in plan.read()):
        if len(rivals := plan.reading(name)) == 1:
            continue
        kept = [column for column in rivals if column.chosen]
        why = "Another column or value was chosen for its field."
        if not kept:
            kept = [column for column in rivals if column.sample] or rivals[:1]
            why = "It is empty."
        if len(kept) > 1 and _is_incidental(plan, name):
            kept, why = [min(kept, key=_rank)], "Another column fits its field better."
        if len(kept) > 1:
            _ask_which(plan, name, kept)
        for column in rivals:
            if column not in kept:
                column.leave(why)


def _ask_which(plan: Plan, name: str, columns: list[Column]) -> None:
    headers = " and ".join(repr(column.header) for column in columns[:6])
    cure = Cure("column", name, columns[0].header, "To choose the first")
    plan.ask_about(name, lambda field: f"{headers} could each be {field}.", cure)


def _rank(column: Column) -> int:
    assert column.reader
    names = [squash(name) for name in (column.reader.field.name, *column.reader.field.aliases)]
    return names.index(key) if (key := squash(column.header)) in names else len(names) // 2


def _apply_units(plan: Plan, mapping: Mapping) -> None:
    for name, text in mapping.unit.items():
        target = field_named(name)
        # One unit for `glucose` serves every glucose column that has none of its own.
        columns = plan.reading(name, *(GLUCOSE if name == "glucose" else ()))
        if not columns and (plan.training or name != "outcome"):
            plan.ask_about(
                name, "A unit is given for {}, but no column is that.".format, Cure("column", name)
            )
        for column in columns:
            assert column.reader
            if target.kind in ("flag", "choice"):
                column.reader = replace(column.reader, codes=parse_codes(target, text))
            elif target.kind == "date":
                column.reader = replace(column.reader, order=order_named(text))
                if not column.reader.order:
                    cause = "Dates have an order in place of a unit."
                    raise Invalid(cause, *column.reader.order_cures(), field="unit")
            elif column.name == name or not column.reader.unit:
                column.reader = replace(column.reader, unit=target.unit(text))


def _check_constants(plan: Plan) -> None:
    for column in plan.read():
        assert column.reader
        if column.place is None and type(value := column.reader.read(column.note)) is Unusable:
            reason = value.reason.after(f"Every row cannot have {column.note!r}:")
            raise Invalid.of([reason], field="set")


def _add_load(plan: Plan) -> None:
    if plan.reading("ogtt_load"):
        return
    loads = {column.load for column in plan.reading(*POST_LOAD)} - {None}
    if len(loads) > 1:
        first = next(column for column in plan.reading(*POST_LOAD) if column.load == 100)
        cure = Cure("ignore", value=first.header, when="To read one at a time")
        plan.ask("The headers name both a 75 g and a 100 g test.", cure)
    elif loads:
        plan.columns.append(_load_column(plan, str(loads.pop())))


def _load_column(plan: Plan, grams: str) -> Column:
    """The load that the headers name, in the rows that have a result of that test."""
    tested = pl.any_horizontal(
        column.texts.str.contains(r"\d") for column in plan.reading(*POST_LOAD)
    )
    texts = pl.select(pl.when(tested).then(pl.lit(grams)).otherwise(pl.lit(""))).to_series()
    return Column("ogtt_load", texts, None, Reader(field_named("ogtt_load")), note=grams)


def _join_unit_columns(plan: Plan) -> None:
    """A column such as "Weight unit" gives each row's own unit."""
    for units in plan.undecided():
        if not (found := re.fullmatch(r"(.*?)(units?|uom)", squash(units.header))):
            continue
        heading = recognise(found[1])
        name = heading.field.name if heading else None
        for column in plan.read():
            assert column.reader
            meant = name in (column.name, "glucose" if column.name in GLUCOSE else "")
            fits = any(map(column.reader.field.find_unit, units.sample))
            if (
                column.reader.field.units
                and not column.reader.unit
                and (meant or (fits and not found[1]))
            ):
                bare = column.texts.str.contains(r"\d\s*$")
                column.rewrite((column.texts + " " + units.texts).zip_with(bare, column.texts))
                column.note = f"Each row's unit is in {units.header!r}."
                units.note = "It gives the unit of another column."
