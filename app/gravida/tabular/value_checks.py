"""How a column's values are written. A doubt becomes a question or a warning, not a guess."""

from dataclasses import replace
from statistics import median

import polars as pl

from gravida.clinical.fields import EXTRA, FIELDS, GLUCOSE
from gravida.clinical.units import INCH, KG, POUND
from gravida.platform.errors import Cure
from gravida.tabular import dates
from gravida.tabular.cells import Reader, Unusable, holds_code, names_a_case, word
from gravida.tabular.column import Column
from gravida.tabular.plan import Plan

_MISSING_CODES = ("9999", "999.9", "999", "998", "997", "888", "777", "99.9", "99", "88", "77")
_NEGATIVE_CODES = ("-9999", "-999", "-99", "-9")
_EXTRAORDINARY = dict.fromkeys((*GLUCOSE, "glucose"), 700) | {
    "age": 99,
    "bmi": 77,
    "hba1c": 11,
    "insulin_2h": 777,
    "skinfold": 77,
}
"""From here, in the default unit, a value that is possible is likelier to be a code."""
STATED_BY = {
    "birth_date": "age",
    "pregnancy_end_date": "gestational_weeks",
    "due_date": "gestational_weeks",
}
"""For each date, the field that states outright what it would tell."""
_HEAVY_KG = 115
_LIGHT_LB = 85


def settle_values(plan: Plan, typed: bool) -> None:
    in_file = [(c, c.reader) for c in plan.columns if c.reader and c.place is not None]
    for column, reader in in_file:
        if reader.field.kind in ("measurement", "count"):
            column.reader = _with_marks(plan, column, replace(reader, typed=typed))
            _missing_code(plan, column, column.reader)
        if reader.field.kind == "date":
            _date_order(plan, column, reader)
        elif reader.field.kind != "text" and not (
            _unclear_codes(plan, column) or _unclear_unit(plan, column) or _pounds(plan, column)
        ):
            _mostly_unusable(plan, column)
    for column in plan.columns:
        if column.unread_result and not plan.training:
            _missing_code(plan, column, column.unread_result)
    _dates_with_no_day(plan)


def _with_marks(plan: Plan, column: Column, reader: Reader) -> Reader:
    if not column.notation.three_decimals:
        return replace(reader, marks=column.marks)
    seen = column.marks or "".join(c.marks for c in plan.columns if c.place is not None)
    return replace(
        reader,
        marks="".join(mark for mark in ".," if mark in seen),
        groups_with_points=column.notation.groups_with_points,
    )


def _missing_code(plan: Plan, column: Column, reader: Reader) -> None:
    """A repeated 999 is a statistician's "missing" more often than it is a glucose."""
    name = reader.field.name
    is_extra = name.startswith(EXTRA)
    if column.chosen or not (is_extra or name in _EXTRAORDINARY):
        return
    suspects = column.distinct.filter(column.distinct.str.contains(r"^\s*(-9|99|88|77)"))
    written = " ".join(suspects.to_list())
    for code in (*_MISSING_CODES, *_NEGATIVE_CODES):
        if not (code.partition(".")[0] in written and _would_mislead(reader, code)):
            continue
        if not (spellings := suspects.filter(holds_code(suspects, code)).to_list()):
            continue
        count, size = int(column.texts.is_in(spellings).sum()), abs(float(code))
        repeated = count > 1 or (size > 700 and not is_extra and _elsewhere(plan, column, code))
        if repeated and _rows_near(column, float(code)) < count:
            plan.ask(
                f"{column.header!r} holds {code}, which looks like a code for a missing value.",
                Cure("missing", None if size > 700 else name, code, "If it is one"),
                Cure("column", name, column.header, "If it was measured"),
            )
            return


def _would_mislead(reader: Reader, code: str) -> bool:
    """Whether the code would pass for an extreme value. An impossible one is reported anyway."""
    field, number = reader.field, float(code)
    if field.name.startswith(EXTRA):
        return number > 900 or number < 0
    glucose_in_other_unit = field.name in (*GLUCOSE, "glucose") and 700 < number < field.high
    value = (reader.unit or field.units[0]).to_default(number)
    return glucose_in_other_unit or _EXTRAORDINARY[field.name] <= value <= field.high


def _rows_near(column: Column, code: float) -> float:
    """About how many rows have a value near the code. A measured one would have neighbours."""
    numbers = (number for number in _numbers(column) if f"{number:g}" not in _MISSING_CODES)
    near = sum(0.7 <= number / code <= 1.5 for number in numbers)
    return near * len(column.texts) / len(column.sample)


def _elsewhere(plan: Plan, column: Column, code: str) -> bool:
    return any(
        holds_code(other.texts, code).any()
        for other in plan.columns
        if other is not column and other.heading and other.heading.field.kind != "text"
    )


def _date_order(plan: Plan, column: Column, reader: Reader) -> None:
    """By the column's own dates, or else by the table's others."""
    order = reader.order or dates.order_named(column.header)
    if not order and (example := dates.first_ambiguous(column.texts)):
        orders = dates.orders_shown(column.texts) or set().union(
            *(dates.orders_shown(pl.Series(one.sample, dtype=pl.String)) for one in plan.columns)
        )
        if len(orders) == 1:
            [order] = orders
        else:
            cause = f"In {column.header!r}, {example[:30]} could have the day or the month first."
            if column.chosen or _is_needed(plan, reader.field.name):
                plan.ask(cause, *reader.order_cures())
            else:
                column.leave("Its days cannot be told from its months, and it is not needed.")
                plan.warn(f"{cause} The column was not read.", *reader.order_cures())
            return
    column.reader = replace(reader, order=order)
    values = column.values()
    if values and not column.chosen and all(type(value) is Unusable for value in values):
        plan.leave(column, "It holds no whole dates.", reader.field.name)
        column.missed = _is_needed(plan, reader.field.name)


def _is_needed(plan: Plan, name: str) -> bool:
    """Whether a date would tell something that no other column does."""
    if name == "observed_at":
        return not plan.training or any(plan.headed(n) and _is_needed(plan, n) for n in STATED_BY)
    usable = not plan.training or bool(plan.headed("observed_at"))
    return usable and not plan.headed(STATED_BY[name])


def _dates_with_no_day(plan: Plan) -> None:
    if plan.reading("observed_at"):
        return
    for column in plan.reading(*STATED_BY):
        if plan.training:
            column.note = "It is of no use without the date of the test."
        elif column.sample and not plan.headed(STATED_BY[str(column.name)]):
            cure = Cure("column", "observed_at", when="If the results are older")
            plan.warn(f"{column.header!r} is counted to today: no column dates the results.", cure)


def _unclear_codes(plan: Plan, column: Column) -> bool:
    """Codes 1 and 2 would be half read as yes and no; a third class would be quietly lost."""
    assert column.reader
    field = column.reader.field
    if field.kind not in ("flag", "choice") or column.reader.codes:
        return False
    counts: dict[str, int] = {}
    for text, count in column.texts.value_counts(sort=True).head(200).iter_rows():
        if column.read(text) is not None:
            counts[word(text)] = counts.get(word(text), 0) + count
    odd = {label: n for label, n in counts.items() if type(column.read(label)) is Unusable}
    total = sum(counts.values())
    numbered = "0" not in counts and "2" in odd and all(map(str.isdigit, counts))
    if field.kind == "choice":
        numbered = bool(counts) and all(map(str.isdigit, counts))
    if field.name == "pregnant" and sum(n for one, n in odd.items() if one.isdigit()) > total / 10:
        plan.ask(
            f"{column.header!r} has numbers above 1.",
            Cure("column", "pregnancies", column.header, "If it counts pregnancies"),
            Cure("unit", "pregnant", "yes:1,no:2", "If they are codes, and 1 is yes"),
        )
        return True
    third_class = field.name == "outcome" and any(
        (label.isdigit() and n > total / 1000) or (n > total / 100 and (n > 1 or total < 20))
        for label, n in odd.items()
    )
    if not (numbered or third_class):
        return False
    first, second = (field.choices or ("yes", "no"))[:2]
    found = ", ".join(f"{label[:30]!r} ({n:,})" for label, n in list(counts.items())[:6])
    plan.ask(
        f"{column.header!r} has the values {found}, and it takes two: {first} or "
        f"{second}. A value that is given no meaning counts as unusable.",
        _codes_cure(column, list(counts)[:6]),
    )
    return True


def _codes_cure(column: Column, labels: list[str]) -> Cure:
    """Codes for the labels found: each keeps the meaning that it has, and the rest share one."""
    assert column.reader
    field = column.reader.field
    first, second = (field.choices or ("yes", "no"))[:2]
    written = {word(text): text.strip()[:30] for text in column.sample}
    values = {written.get(label, label): column.read(label) for label in sorted(labels)}
    firsts = [label for label, value in values.items() if value in (True, first)]
    unknown = [label for label, value in values.items() if type(value) is Unusable]
    if field.name == "outcome":  # A kind of diabetes, such as GDM-A2, is still diabetes.
        firsts += [label for label in unknown if names_a_case(label)]
    firsts = firsts or unknown[:1]
    codes = [f"{first}:{label}" for label in firsts]
    codes += [f"{second}:{label}" for label in values if label not in firsts]
    when = f"If only {' or '.join(map(repr, firsts))} means {first}"
    return Cure("unit", field.name, ",".join(codes), when)


def _unclear_unit(plan: Plan, column: Column) -> bool:
    """If most of a column is in another unit, the few values that would pass are too."""
    reader = column.reader
    assert reader
    if reader.unit or len(reader.field.units) < 2:
        return False
    if not any(map(reader.needs_unit, _numbers(column, column.variety))):
        return False
    numbers = _numbers(column)
    odd = [number for number in numbers if reader.needs_unit(number)]
    if len(odd) <= len(numbers) / 2:
        return False
    column.reader = replace(reader, unit_in_doubt=True)
    column.note = "Its unit is not stated."
    (plan.ask if plan.training else plan.warn)(
        f"{column.header!r} has no unit, and values such as {odd[0]:g} are not "
        f"{reader.field.units[0].name}.",
        *reader.unit_cure(median(odd)),
    )
    return True


def _pounds(plan: Plan, column: Column) -> bool:
    """Most weights in pounds are possible in kilograms too, so the other columns must tell."""
    assert column.reader
    if column.name != "weight" or column.reader.unit or not (weights := _numbers(column)):
        return False
    weight = median(weights)
    if not _LIGHT_LB <= weight <= POUND.from_default(FIELDS["weight"].high):
        return False
    heights = [one for other in plan.headed("height") for one in _heights(other)]
    bmis = [bmi for other in plan.headed("bmi") for bmi in _numbers(other)]
    if heights and bmis:
        expected = median(bmis) * (median(cm for cm, _ in heights) / 100) ** 2
        suspect = weight > 1.6 * expected
    else:
        in_inches = sum(imperial for _, imperial in heights) > len(heights) / 2
        suspect = in_inches or (len(weights) >= 3 and weight >= _HEAVY_KG)
    if suspect:
        plan.ask(
            f"{column.header!r} has no unit, and weights such as {weight:g} may be pounds.",
            Cure("unit", "weight", POUND.name, "If they are"),
            Cure("unit", "weight", KG.name, "If they are kilograms"),
        )
    return suspect


def _heights(column: Column) -> list[tuple[float, bool]]:
    """Each height in cm, and whether it was in inches. No height is possible in two units."""
    field, heights = FIELDS["height"], []
    readers = [Reader(field, unit, marks=column.marks) for unit in field.units]
    for text in column.sample[:50]:
        for value in (reader.read(text) for reader in readers):
            if type(value) is not Unusable and value is not None:
                stated = value if isinstance(value, dict) else {"value": value, "unit": "cm"}
                unit = field.unit(stated["unit"])
                heights.append((unit.to_default(stated["value"]), unit is INCH))
                break
    return heights


def _numbers(column: Column, texts: list[str] | None = None) -> list[float]:
    """The bare numbers among these texts, or else in the sample, without zeros."""
    reader = Reader(FIELDS["age"], marks=column.marks)
    return [number for number in map(reader.number, texts or column.sample) if number]


def _mostly_unusable(plan: Plan, column: Column) -> None:
    if Unusable not in map(type, map(column.read, column.variety)):
        return
    values = column.values()
    unusable = [value for value in values if type(value) is Unusable]
    if len(unusable) > max(2, len(values) / 2):
        ignore = Cure("ignore", value=column.header, when="If it is something else")
        message = unusable[0].reason.after(f"Most of {column.header!r} cannot be read:", ignore)
        (plan.questions if plan.training else plan.warnings).append(message)
