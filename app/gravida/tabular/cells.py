"""One cell's text, as the value that `parse_patient` takes."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from gravida.clinical.fields import EXTRA, FIELDS, GLUCOSE_TIMINGS, Field, phrase
from gravida.clinical.patient import PLAIN_RANGES, check_value, parse_patient, weeks_from_text
from gravida.clinical.units import INCH, POUND, Unit
from gravida.platform.errors import Cure, Invalid, Message
from gravida.tabular.dates import AmbiguousDate, Order, iso_date
from gravida.tabular.grid import NO_STORED_VALUE
from gravida.tabular.headers import recognise
from gravida.tabular.unused import Glimpse

MISSING = {
    *("", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"),
    *("\\n", "none", "nil", "missing", "unknown", "unk", "not known", "not recorded", "not done"),
    *("not tested", "not available", "not applicable", "nd", "pending"),
}
YES = {"yes", "y", "true", "t", "1", "positive", "pos", "+", "+ve", "present"}
NO = {"no", "n", "false", "f", "0", "negative", "neg", "-ve", "absent"}

_YES_OR_NO: dict[str, Any] = dict.fromkeys(YES, True) | dict.fromkeys(NO, False)
_CASES = ("gdm", "dm", "diabetes", "diabetic", "gestational diabetes")
_WORDS: dict[str, dict[str, Any]] = {
    "sex": dict.fromkeys(("female", "f", "woman", "w"), "female")
    | dict.fromkeys(("male", "m", "man"), "male"),
    "pregnant": _YES_OR_NO | {"pregnant": True, "not pregnant": False, "non pregnant": False},
    "outcome": _YES_OR_NO
    | dict.fromkeys((*_CASES, "tested positive", "case"), True)
    | dict.fromkeys(("tested negative", "control", "normal", "healthy", "ngt"), False)
    | {f"{no}{case}": False for case in _CASES for no in ("no ", "non ", "not ", "non")},
}
# G3 P1+1: a third pregnancy, after one birth and one loss.
_NOTATIONS = {
    "pregnancies": re.compile(r"g ?([0-9]{1,2})"),
    "parity": re.compile(r"(?:p ?)?([0-9]{1,2})(?: ?\+ ?[0-9])?"),
}
_TIMING_OF = {name: timing for timing, name in GLUCOSE_TIMINGS.items()}

_NUMBER = re.compile(
    r"([<>]=?)? ?([+-]?[.,]?[0-9]+(?:[.,][0-9]+|[ '’][0-9]{3}(?![0-9]))*\.?)(e[+-]?[0-9]{1,3})?"
    r" ?(.*)",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"[0-9]{1,15}(\.([0-9]{1,2}|[0-9]{4,}))?")
_DECIMAL = re.compile(r"[+-]?[0-9]*\.?[0-9]*")
_EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"([+-]?[0-9]{1,3}([., '’])[0-9]{3}(?:\2[0-9]{3})*)(?!\2)([.,][0-9]+)?")
_SIGNS = str.maketrans({"−": "-", "≤": "<=", "≥": ">=", "\u066b": ".", "\u200b": "", "\ufeff": ""})
_FEET = re.compile(
    r"([3-7]) ?(?:['’\u2032]|ft|feet)\.? ?(?:(\d\d?(?:\.\d+)?) ?(?:[\"”]|['’\u2032]{2}|in\w*)?)?"
)
_STONES = re.compile(
    r"(\d\d?(?:\.\d+)?) ?(?:st|stones?)\.? ?(?:(\d\d?(?:\.\d+)?) ?(?:lbs?|pounds)?)?"
)
_ONE_NUMBER = re.compile(
    r"\D*?([<>]=?)? ?(?<![\w.,-])(\d+(?:[.,]\d+)?) ?(mg/?dl|mmol/?\w*|%)?\D*", re.I
)
# The H of "140 H" is a laboratory's flag, so only a test's own hours count.
_DURATION = re.compile(
    r"(?<![\d.,])(\d+([.,]\d+)?[ -]?(min(ute)?|h(ou)?r|day|w(ee)?k|month)s?|[123][ -]?h)\b", re.I
)
_JOINER = re.compile(r"(?<=[a-z])[_-](?=[a-z])")
_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]0+(e\+?0+)?$")
_AFTER_WEEKS = re.compile(r"/40$|(?<=\+\d) ?w(ee)?ks$")
_WEEKS, _DAYS = re.compile(r"w(ee)?ks?,?"), re.compile(r"days?")
_SEVENTHS = re.compile(r"(?<=\d) (?=[0-6]/7$)")
_TEXT_FORMULA = re.compile(r'\s*="([^"]*)"\s*')
"""How a CSV file makes Excel keep the zeros of 007."""
_SPREADSHEET_ERRORS = {"#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!"}
_LONGEST_CELL = 200
_NO_RANGE = (1.0, 0.0)


class Unusable(NamedTuple):
    reason: Message


def naming(name: str, sentence: Callable[[str], str], *cures: Cure) -> Message:
    """A message about a field, which programs know by its name and people by its label."""
    label = phrase(name) if name in FIELDS else name.removeprefix(EXTRA).replace("_", " ")
    return Message(sentence(name), *cures, plain=sentence(label))


def tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    return " ".join(text.split())


def word(text: str) -> str:
    """A label without the case and joining that people vary. `1.0` is the label `1`."""
    return _ZERO_DECIMALS.sub("", _JOINER.sub(" ", tidy(text).casefold()))


def names_a_case(label: str) -> bool:
    """Whether a label starts with a word for diabetes, and does not go on to deny it."""
    first, *rest = re.split(r"\W+", word(label))
    return first in _CASES and not {*NO, "free", "not", "excluded"}.intersection(rest)


def holds_code(texts: pl.Series, code: str) -> pl.Series:
    """The cells that are this code. 999.0 and 999,00 are 999."""
    pattern = pl.escape_regex(word(code).replace(",", ".")).replace(r"\.", "[.,]")
    zeros = "0*" if re.search(r"[.,]\d", word(code)) else "([.,]0+)?"
    return texts.str.contains(rf"(?i)^\s*({pattern}{zeros}|{pl.escape_regex(code)})\s*$")


def parse_codes(field: Field, text: str) -> dict[str, Any]:
    """A user's own coding, such as `yes:2,no:1`."""
    meanings = {choice: choice for choice in field.choices} or _YES_OR_NO
    pairs = [pair.partition(":") for pair in text.split(",")]
    if any(word(meaning) not in meanings or not code.strip() for meaning, _, code in pairs):
        first, second = (field.choices or ("yes", "no"))[:2]
        message = f"{field.name} has codes, not a unit. Write them as in {first}:2,{second}:1."
        raise Invalid(message, field="unit")
    codes = {word(code): meanings[word(meaning)] for meaning, _, code in pairs}
    if len(codes) < len(pairs):
        raise Invalid(f"The codes of {field.name} name one value twice.", field="unit")
    return codes


@dataclass(frozen=True)
class Reader:
    """How the cells of one column are read."""

    field: Field
    unit: Unit | None = None
    codes: dict[str, Any] | None = None
    marks: str = ""
    """The decimal marks that the column, or failing that the table, is seen to use."""
    groups_with_points: bool = False
    """Some number in the column is like 1.364,1, so 1.231 is over a thousand."""
    typed: bool = False
    """The file stores numbers as numbers, so a point is always a decimal point."""
    unit_in_doubt: bool = False
    order: Order | None = None
    today: date | None = None
    """For dates of birth: a year of two digits is not after it."""

    def read(self, text: str) -> Any:
        """The value, None if there is none, or `Unusable`."""
        if quoted := text.startswith("=") and _TEXT_FORMULA.fullmatch(text):
            text = quoted[1]
        try:
            if text == NO_STORED_VALUE:
                raise Invalid(
                    "The formula was never calculated: open the file in Excel and save it."
                )
            if text in _SPREADSHEET_ERRORS:
                raise Invalid("The spreadsheet shows an error in place of a value.")
            if self.field.kind == "text":
                return self._text(text)
            if self.field.kind == "date":
                return self._date(text)
            if self.field.kind in ("flag", "choice"):
                return self._label(text)
            return self._quantity(text)
        except Invalid as error:
            return Unusable(error.messages[0])

    def glimpse(self, text: str) -> Glimpse:
        """What can be made out of a result that is not used, such as `450 (rechecked)`."""
        found = _ONE_NUMBER.fullmatch(_DURATION.sub("", tidy(text[:_LONGEST_CELL])))
        if not found:
            return Glimpse(self.field, text)
        unit = self.field.find_unit(found[3] or "") or self.unit
        return Glimpse(self.field, text, self.number(found[2]), unit, found[1])

    def number(self, text: str) -> float | None:
        """The cell's number, if it holds a number and nothing else."""
        if _PLAIN.fullmatch(text := text[:_LONGEST_CELL]):
            return float(text)
        found = _NUMBER.fullmatch(tidy(text))
        if not found or found[1] or found[4]:
            return None
        try:
            return self._float(found[2], found[3])
        except Invalid:
            return None

    def needs_unit(self, number: float) -> bool:
        low, high = self.field.bare
        return number > 0 and not low <= number <= high

    def unit_cure(self, number: float) -> tuple[Cure, ...]:
        """The first other unit in which the number is possible, if there is one."""
        field = self.field
        fits = [one for one in field.units[1:] if field.low <= one.to_default(number) <= field.high]
        return tuple(
            Cure("unit", field.name, one.name, f"If its unit is {one.name!r}") for one in fits[:1]
        )

    def _fault(self, problem: str, *cures: Cure) -> Invalid:
        return Invalid.of([naming(self.field.name, lambda name: f"{name} {problem}.", *cures)])

    def _date(self, text: str) -> str | None:
        text = tidy(text[:_LONGEST_CELL])
        if text.casefold() in MISSING:
            return None
        try:
            day = iso_date(text, self.order, self.today)
        except AmbiguousDate:
            raise self._fault(
                "could have the day or the month first", *self.order_cures()
            ) from None
        except ValueError:
            raise self._fault("must be a date, such as 2026-03-14") from None
        check_value(self.field.name, day)
        return day

    def order_cures(self) -> tuple[Cure, Cure]:
        return (
            Cure("unit", self.field.name, "dmy", "If the day comes first"),
            Cure("unit", self.field.name, "mdy", "If the month does"),
        )

    def _text(self, text: str) -> str | None:
        text = text.strip()
        if text.casefold() in MISSING:
            return None
        check_value(self.field.name, text)
        return text

    def _label(self, text: str) -> Any:
        name, label = self.field.name, word(text)
        known = self.codes or _WORDS.get(name, {} if self.field.choices else _YES_OR_NO)
        if label in known:
            return known[label]
        if label in MISSING:
            return None
        if name == "glucose_timing" and not self.codes:
            heading = recognise(f"glucose {label}")
            if heading and heading.field.name in _TIMING_OF:
                return _TIMING_OF[heading.field.name]
        expected = " or ".join(self.codes or self.field.choices or ("yes", "no"))
        raise self._fault(f"must be {expected}")

    def _quantity(self, text: str) -> Any:
        if _PLAIN.fullmatch(text):
            return self._checked(float(text), self.unit, None)
        name, text = self.field.name, tidy(text)
        if (label := word(text)) in MISSING:
            return None
        if name.startswith(EXTRA) and label in _YES_OR_NO:
            return int(_YES_OR_NO[label])
        if name.startswith(EXTRA):
            text = text.removesuffix("%")
        if name == "height" and (feet := _FEET.fullmatch(label)):
            return self._checked(12 * int(feet[1]) + float(feet[2] or 0), INCH, None)
        if name == "weight" and (stones := _STONES.fullmatch(label)):
            return self._checked(14 * float(stones[1]) + float(stones[2] or 0), POUND, None)
        if name == "gestational_weeks":
            text = _AFTER_WEEKS.sub("", label)
            spelled = _WEEKS.sub("w", _DAYS.sub("d", _SEVENTHS.sub("+", text)))
            if (weeks := weeks_from_text(spelled)) is not None:
                return self._checked(weeks, None, None)
        if name in _NOTATIONS and (count := _NOTATIONS[name].fullmatch(label)):
            text = count[1]
        found = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_CELL else None
        if not found:
            raise self._fault("must be a number")
        comparator, digits, exponent, rest = found.groups()
        unit = self.field.find_unit(rest) if rest else self.unit
        if rest and not unit:
            units = " or ".join(one.name for one in self.field.units)
            raise self._fault(f"must be a number{' in ' * bool(units)}{units}")
        return self._checked(self._float(digits, exponent), unit, comparator)

    def _float(self, digits: str, exponent: str | None) -> float:
        plain = digits.replace(",", ".")
        if not exponent and (either := _EITHER_WAY.fullmatch(digits)):
            if either[1] == "," and self.marks == ".":
                plain = digits.replace(",", "")
            elif either[1] == "." and self.groups_with_points and not self.typed:
                plain = digits.replace(".", "")
            elif self.marks != either[1] and (either[1] == "," or (self.marks and not self.typed)):
                raise Invalid(
                    f"{digits} could be {plain} or {plain.replace('.', '')}: the table does not "
                    "show one decimal mark. Write it with one more or one less decimal."
                )
        elif not _DECIMAL.fullmatch(plain) and (grouped := _GROUPED.fullmatch(digits)):
            plain = grouped[1].replace(grouped[2], "") + (grouped[3] or "").replace(",", ".")
        try:
            return float(plain + (exponent or ""))
        except ValueError:
            raise self._fault("must be a number") from None

    def _checked(self, number: float, unit: Unit | None, comparator: str | None) -> Any:
        field = self.field
        value: Any = int(number) if number.is_integer() and abs(number) < 1e15 else number
        low, high = PLAIN_RANGES.get(field.name, _NO_RANGE)
        is_default = unit is field.units[0] if unit else not self.unit_in_doubt
        if low <= number <= high and is_default and not comparator:
            return value
        if unit is None and (self.needs_unit(number) or self.unit_in_doubt):
            raise self._fault(f"of {number:g} needs its unit", *self.unit_cure(number))
        impossible = unit is None and not field.low <= number <= field.high
        if impossible and (cure := self.unit_cure(number)):
            raise self._fault(f"of {number:g} {field.units[0].name} is impossible", *cure)
        if comparator and not field.units:
            raise self._fault("must be a number, not a bound")
        if comparator:
            value = {"value": value, "unit": (unit or field.units[0]).name}
            value["comparator"] = comparator
        elif unit and (unit is not field.units[0] or self.needs_unit(number)):
            value = {"value": value, "unit": unit.name}
        if field.name in FIELDS:
            check_value(field.name, value)
        elif field.name == "glucose":
            parse_patient({"glucose": value, "glucose_timing": "random"})
        else:
            parse_patient({"extra": {field.name.removeprefix(EXTRA): value}})
        return value
