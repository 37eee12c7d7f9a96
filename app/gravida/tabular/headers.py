"""What a column's header says: the field, its unit, or why it is not about the mother."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from gravida.clinical.fields import COLUMN_FIELDS, FIELDS, GLUCOSE, TABLE_FIELDS, Field
from gravida.clinical.units import Unit

LONGEST_HEADER = 200


class Heading(NamedTuple):
    field: Field
    unit: Unit | None = None
    load: int | None = None
    """The grams of glucose that the header names."""
    unclear: str | None = None
    """Words in brackets that are neither a unit of the field nor one of its names."""
    mark: str | None = None
    """What was set aside to recognise it, such as a visit. Empty for a lone letter, such as G."""


def squash(text: str) -> str:
    """Letters and digits alone, without case or accents."""
    text = unicodedata.normalize("NFKD", text).casefold().replace("%", "percent")
    return re.sub(r"[\W_]", "", text).replace("μ", "u")


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"^(number|num|no|nr|n)(of)?(?=preg|times|birth)|(num|no|nr)$": "number",
        r"(one|first|1st)(?=hour|hr)": "1",
        r"(two|second|2nd)(?=hour|hr)": "2",
        r"(three|third|3rd)(?=hour|hr)": "3",
        r"(?<=\d)(hours?|hrs?)": "h",
        r"(?<=\d)(minutes?|mins)": "min",
        r"(at|after)(?=\d)": "",
        r"haemo": "hemo",
        r"glycosylated": "glycated",
        r"(blood)?pressure": "bp",
    }.items()
]
_SHORTHAND = {
    **dict.fromkeys(("pt", "pat"), "patient"),
    **dict.fromkeys(("hosp", "unit"), "hospital"),
    **dict.fromkeys(("prev", "past", "prior", "earlier", "hx", "ho", "history"), "previous"),
    **dict.fromkeys(("fh", "fhx", "famhx"), "family previous"),
    **dict.fromkeys(("gest", "ega", "gestational"), "gestation"),
    **dict.fromkeys(("wk", "wks", "week"), "weeks"),
    **dict.fromkeys(("dm", "t2dm"), "diabetes"),
    "gdm": "gestation diabetes",
    "mat": "maternal",
    "fam": "family",
    "grav": "gravida",
    "of": "",
}
"""Words that mean the same in a header. Names and headers are both spelled out with them."""
_LETTERS = {"g": FIELDS["pregnancies"], "p": FIELDS["parity"]}
_YES_OR_NO = re.compile(r"(yn|yesno|flag)$")
_PADDING = re.compile(
    r"maternal|mothers?|patients?|prepreg(nan(cy|t))?|startofspell|measured|cuff|levels?|values?"
    r"|results?|blood|plasma|serum|venous|lab(oratory)?|ngsp|dcct|ifcc"
)
_OCCASION = re.compile(r"at(ogtt|gtt|test|visit|screening|(?=startofspell))")
_BOOKING = re.compile(r"(at)?booking")
_GLUCOSE_WORDS = re.compile(
    r"(oral)?glucosetolerancetest|glucose|gluc|glu|sugar|o?gtt|postload|test|(75|100)gm?|bg|bs|pg"
)
_SCREEN = re.compile(r"(1h|o?gct|challenge|screen)*50gm?(1h|o?gct|challenge|screen)*")
_LOAD = re.compile(r"(?<![\d/])(75|100)[\s_-]*g(?![a-ln-z])", re.IGNORECASE)
_BRACKETS = re.compile(r"[(\[{]([^()\[\]{}]*)[)\]}]")
# What a bracket may say without changing how its column is read.
_HINT = re.compile(
    r"|y(es)?(or)?no?|t(rue)?f(alse)?|0(or)?1|1(or)?0|1yes0no|0no1yes|mf|fm|n|count|number|optional"
    r"|w(ee)?k?s?d(ays)?|weight.*height.*|(75|100)g|gdmnon?gdm"
    r"|(dd?mm?m?|mm?dd?)(yy)?yy|yyyymmdd"
)


def _respell(text: str) -> str:
    key = squash(text)
    for pattern, replacement in _RESPELLINGS:
        key = pattern.sub(replacement, key)
    return key


def _spell_out(text: str) -> str:
    parts = words(re.sub(r"(?i)\bh/o\b|(?<![a-z])h_o(?![a-z])", "ho", text))
    if len(parts) == 1 and _SHORTHAND.get(parts[0]) not in ("gestation", "gravida"):
        return _respell(text)  # Alone, Week may be the calendar's.
    return _respell(" ".join(_SHORTHAND.get(part, part) for part in parts))


def _loosen(key: str) -> str:
    return _PADDING.sub("", _OCCASION.sub("", key))


_NAMES = {
    spell(name): field
    for spell in (_spell_out, _respell)
    for field in COLUMN_FIELDS.values()
    for name in (field.name, field.label, *field.aliases)
}
_NUMBERS = {
    _loosen(key): field for key, field in _NAMES.items() if field.kind in ("measurement", "count")
}
_TIMINGS = {
    _GLUCOSE_WORDS.sub("", key): field for key, field in _NUMBERS.items() if field.name in GLUCOSE
} | {
    "": TABLE_FIELDS["glucose"],
    "0": FIELDS["fasting_glucose"],
    "fasted": FIELDS["fasting_glucose"],
    "60": FIELDS["glucose_1h"],
    "120": FIELDS["glucose_2h"],
    "180": FIELDS["glucose_3h"],
    **dict.fromkeys(("1hchallenge", "screen1h", "1hscreen"), FIELDS["challenge_glucose"]),
}
_UNITS = {
    field.name: {
        squash(spelling): unit
        for unit in field.units
        for spelling in (unit.name, unit.ucum, *unit.spellings)
    }
    for field in COLUMN_FIELDS.values()
}
_ANY_UNIT = sorted({key for units in _UNITS.values() for key in units}, key=len, reverse=True)


def _named(text: str) -> Field | None:
    return _keyed(_respell(text)) or _keyed(_spell_out(text))


def _keyed(key: str) -> Field | None:
    if field := _NAMES.get(key) or _NAMES.get(_YES_OR_NO.sub("", key)):
        return field
    loose = _loosen(key)
    field = _NUMBERS.get(_BOOKING.sub("", loose))
    if field:
        # The week of booking is not the week of the test.
        return None if field.name == "gestational_weeks" and "booking" in loose else field
    timing = _GLUCOSE_WORDS.sub("", loose)
    if _SCREEN.fullmatch(timing):
        return FIELDS["challenge_glucose"]
    return _TIMINGS.get(timing) if timing != loose.replace("test", "") else None


def unit_named(field: Field, text: str) -> Unit | None:
    units, key = _UNITS.get(field.name, {}), squash(text)
    return units.get(key) or units.get(key.removeprefix("in"))


def _with_trailing_unit(text: str) -> tuple[Field, Unit | None] | None:
    if field := _named(text):
        return field, None
    key = squash(text)
    for spelling in _ANY_UNIT:
        # One letter must stand alone: GAD is not a gestational age in days.
        if key.endswith(spelling) and (len(spelling) > 1 or words(text)[-1:] == [spelling]):
            rest = key.removesuffix(spelling)
            field = _named(rest) or _named(rest.removesuffix("in"))
            if field and (unit := _UNITS[field.name].get(spelling)):
                return field, unit
    return None


def unit_in(header: str, field: Field) -> Unit | None:
    """The unit that a header gives, for a column that the user has said is this field."""
    header = unicodedata.normalize("NFKC", header)
    parts = words(header.replace("%", " percent "))
    endings = ["".join(parts[-count:]) for count in (3, 2, 1) if len(parts) > count]
    found = (unit_named(field, text) for text in (*_BRACKETS.findall(header), *endings))
    return next(filter(None, found), None)


def load_in(header: str) -> int | None:
    found = _LOAD.search(header)
    return int(found[1]) if found else None


_VISIT = (
    r"(?:v|visit|t|wave|trimester)[ _-]?\d{1,2}|(?:1st|2nd|3rd|first|second|third)[ _-]trimester"
    r"|baseline|bl|booking|first|initial|current|latest"
)
_MARKS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"^(?:at )?(?P<mark>{_VISIT}|pre)[\s_.:-]+",
        r"^(?P<mark>pre)(?=bmi|weight)",
        rf"[\s_.,-]+(?:at[ _])?(?P<mark>{_VISIT}|pre)(?![^\W_])",
        rf"[(\[](?:at )?(?P<mark>{_VISIT})[)\]]",
        r"(?P<mark>___\d+|[_.]\d)$",
    )
]
_OF_THE_BODY = ("height", "weight", "bmi", "waist")


@lru_cache(maxsize=4096)
def recognise(header: str) -> Heading | None:
    if len(header) > LONGEST_HEADER or not any(map(str.isalpha, header)):
        return None
    header = unicodedata.normalize("NFKC", header).strip()
    plain = _recognise_plain(header)
    if plain and not plain.unclear:
        return plain
    if field := _LETTERS.get(header.casefold()):
        return Heading(field, mark="")
    for found in filter(None, (pattern.search(header) for pattern in _MARKS)):
        heading = _recognise_plain(f"{header[: found.start()]} {header[found.end() :]}")
        if heading and _takes_mark(heading.field, mark := found["mark"].casefold()):
            return heading._replace(mark=re.sub(r"^v(isit)?[ _-]?", "v", mark))
    return plain


def _takes_mark(field: Field, mark: str) -> bool:
    """Prediabetes is not diabetes, and the 2 of OGTT_2 may be its hour."""
    if mark == "pre":
        return field.name in _OF_THE_BODY
    if mark.startswith("___"):  # REDCap's name for one box of a checklist.
        return field.kind == "flag"
    if field.name == "gestational_weeks":
        return mark in ("current", "latest") or mark[-1].isdigit()
    return field.name not in ("outcome", "glucose") or mark.startswith("v")


def _recognise_plain(header: str) -> Heading | None:
    outside, parts = _BRACKETS.sub(" ", header), _BRACKETS.findall(header)
    units = [part for part in parts if squash(part).removeprefix("in") in _ANY_UNIT]
    units += [part for part in parts if squash(part) == "in"]
    others = [part for part in parts if part not in units and not _HINT.fullmatch(squash(part))]
    if found := _with_trailing_unit(" ".join([outside, *others])):
        others = []
    elif about_someone_else(header) or not (found := _with_trailing_unit(outside)):
        return None
    field, unit = found
    unclear = [part for part in others if _named(part) is not field]
    for part in units:
        if named := unit_named(field, part):
            unit = named
        elif not _HINT.fullmatch(squash(part)):
            unclear.append(part)
    return Heading(field, unit, load_in(header), unclear[0] if unclear else None)


_BIRTH = re.compile(
    r"baby|babies|infant|neonat|newborn|fo?etal|fo?etus|child(?!ren)|offspring|apgar|macrosom"
    r"|birthw|atbirth|deliver(?!ies)|placenta|cordblood|nicu|stillb"
    r"|ca?esar[ei]an|csection|dystocia|episiot|perineal|induc(tion|ed)|labou?r(?!at)|preterm"
    r"|prematur(e|ity)|breastfe|postpartumha?em|modeofbirth|jaundice|meconium"
)
_BIRTH_WORDS = {"bw", "bwt", "cs", "lscs", "lga", "sga", "pph", "iol", "rds", "scbu", "svd"}
_EARLIER_WORDS = {"previous", "prev", "prior", "past", "history", "hx"}
_OF_ANOTHER = re.compile(r"father|paternal|partner|husband|spouse|family|relative")
_ANOTHER_TEST = re.compile(
    r"insulin|peptide|cortisol|glucagon|lactate|ketone|triglyc|cholest|lipid|nefa|ffa|glp|gip|urin"
)
_TIME = re.compile(r"fast(ing|ed)|random|t?(0|30|60|90|120|180)(min|m)?|[0-3]h")
_OCCASION_WORDS = re.compile(
    r"result|lab|test|blood|plasma|serum|chem|investig|measure|value|clinic|visit|week|time|screen"
    r"|trimester|baseline|antenatal|pregnan|mother|maternal|patient|data|load|mmol|mgdl|^v\d"
)
_NO_LEVEL = {
    *("urine", "urinary", "dipstick", "week", "weeks", "wk", "wks", "ga", "gestation", "time"),
    *("done", "category", "status", "code", "dose", "load", "insulin", "score", "index", "ratio"),
    *("count", "number", "no", "age", "days", "type", "auc", "change", "delta", "sd"),
}
_ABOUT_GLUCOSE = re.compile(
    r"gluc|sugar|gtt|gct|dipsi|a1c|glyca?emi|glicemi|prandial|^(fbs|fpg|fbg|cbg|ppb?[sg])"
    r"|post(meal|load|breakfast|lunch|dinner)|^(30|90)min(s|utes)?(mmoll|mgdl)?$"
    r"|^(b[gs]|[12](h|hrs?|hours?))?(pre|before|after)(meal|breakfast|lunch|dinner)"
    r"|^[123](h|hrs?|hours?)(pp|pc)|^pp[123]h|^g(0|30|60|90|120|180)(min)?$|^(50|75|100)g"
)
_GLUCOSE_INITIALS = {"fbs", "fpg", "fbg", "rbs", "rbg", "rpg", "cbg", "bgl", "bsl", "ppbs", "ppbg"}
_ANOTHER_OCCASION = re.compile(
    r"(?<![a-z])(repeat(ed)?|rpt|re-?(test|check)|follow[ _-]?up|post[ _-]?(natal|partum)|pn)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_SHOWS_PREGNANCY = re.compile(
    r"trimester|lmp|edd|edc|duedate|e(stimat|xpect)ed(dateof|delivery|due).*"
)
_IDENTIFYING = {
    *("id", "identifier", "mrn", "nhs", "ssn", "code", "key", "index", "row", "serial", "unnamed"),
    *("phone", "telephone", "mobile", "zip", "zipcode", "postcode", "seqn", "bed", "room"),
}
_DATING = {"date", "dob", "edd", "lmp", "year", "month", "timestamp"}
_SUBGROUP = re.compile(r"(maternal|mothers?)?(ethnic\w*|race\w*|nationality|site|cent(re|er))")


def about_the_birth(header: str) -> bool:
    """Of this pregnancy's birth or baby, and so not known before a test."""
    named = _BIRTH.search(squash(header)) or _BIRTH_WORDS.intersection(words(header))
    return bool(named) and not about_an_earlier_time(header)


def about_an_earlier_time(header: str) -> bool:
    return bool(_EARLIER_WORDS.intersection(words(header)))


def about_someone_else(header: str) -> bool:
    return bool(_BIRTH.search(key := squash(header)) or _OF_ANOTHER.match(key))


def about_another_test(header: str) -> bool:
    return bool(_ANOTHER_TEST.search(squash(header))) and not about_glucose(header)


def is_a_time(header: str) -> bool:
    """It says when a sample was taken, and not what was measured in it."""
    return bool(_TIME.fullmatch(_respell(_BRACKETS.sub("", header[:LONGEST_HEADER]))))


def could_head_glucose(group: str) -> bool:
    """Whether a time under this group's name is still a glucose's. A long one is a title."""
    is_title = len(words(_BRACKETS.sub("", group))) > 3 or ":" in group
    return is_title or about_glucose(group) or bool(_OCCASION_WORDS.search(squash(group)))


def names_a_level(header: str) -> bool:
    """Whether a column about glucose holds its level in blood, unlike `GTT week`."""
    return not _NO_LEVEL.intersection(words(header))


def about_glucose(header: str) -> bool:
    return bool(_ABOUT_GLUCOSE.search(squash(header)) or _GLUCOSE_INITIALS & set(words(header)))


def on_any_occasion(header: str) -> Heading | None:
    """What it would name but for a word such as `repeat`."""
    return recognise(_ANOTHER_OCCASION.sub(" ", header))


def names_gestational_diabetes(header: str) -> bool:
    return bool(re.search("gdm|gestational", header, re.IGNORECASE))


def shows_pregnancy(header: str) -> bool:
    return bool(_SHOWS_PREGNANCY.fullmatch(squash(header)))


def identifies(header: str) -> bool:
    parts = words(header)
    return bool(_IDENTIFYING.intersection(parts)) or parts[-1:] in (["no"], ["number"], ["nr"])


def dates(header: str) -> bool:
    return bool(_DATING.intersection(words(header)))


def names_a_subgroup(header: str) -> bool:
    return bool(_SUBGROUP.fullmatch(squash(header)))
