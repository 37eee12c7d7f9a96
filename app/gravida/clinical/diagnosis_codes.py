"""What a coded diagnosis or procedure says of her. FHIR and HL7 v2 both come this way."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time
from typing import Literal, NamedTuple, cast

from gravida.clinical import snomed
from gravida.clinical.dates import TERM
from gravida.clinical.facts import Fact, Facts
from gravida.clinical.observation import Condition, ConditionKind, Observation

Meaning = ConditionKind | Literal["pregnancy_sign", "birth", "loss", "postpartum", "ignore"]
"""A `pregnancy_sign` shows a pregnancy while it is active, but the pregnancy can outlast it.
`postpartum` shows that one is over, but not since when. `ignore` overrules the codes beside it."""
OwnCodes = Mapping[str, Meaning]
"""A site's own codes, as `code` or `system|code`."""
Coding = tuple[str, str]
"""A system and a code. The systems that Gravida knows go by the names below."""

SNOMED = "http://snomed.info/sct"
ICD_10 = "http://hl7.org/fhir/sid/icd-10-cm"
ICD_10_PCS = "http://www.cms.gov/Medicare/Coding/ICD10"
CPT = "http://www.ama-assn.org/go/cpt"

ICD_10_CODES: dict[Meaning, str] = {
    "known_diabetes": "E08 E09 E10 E11 E12 E13 E14 O24.0 O24.1 O24.2 O24.3 O24.8 O24.9",
    "gdm": "O24.4",
    "prior_gdm": "Z86.32 O24.43",
    "family_history": "Z83.3",
    "bariatric_surgery": "Z98.84 O99.84 O99.840 O99.841 O99.842 O99.843 K95",
    "pcos": "E28.2",
    "hypertension": "I10 I11 I12 I13 I15 I1A O10 O11",
    "glycosuria": "R81",
    "multiple_pregnancy": "O30",
    "pregnancy": "Z33 Z34 Z35 O09 Z3A",
    "pregnancy_sign": (
        "Z32.1 Z32.01 Z36 O99.810 O99.840 O99.841 O99.842 O99.843 "
        "O00.01 O00.11 O00.21 O00.81 O00.91"  # Ectopic, beside a pregnancy in the womb.
    ),
    "birth": "Z37 Z39.0 O60.1 O60.2 O60.3 O80 O81 O82 O83 O84",
    "loss": "O00 O01 O02.0 O02.1 O03 O04 O05 O06 Z33.2",
    "postpartum": "Z39 O08",
    "ignore": "E10.A E11.A",  # Before symptoms, and in remission.
}
"""Of ICD-10-CM and WHO's ICD-10. Each stands for every code under it, and the longest fit wins."""
PROCEDURE_CODES: dict[str, dict[Meaning, str]] = {
    CPT: {
        "bariatric_surgery": "43644 43645 43770 43775 43842 43843 43845 43846 43847 43848",
        "birth": "59400 59409 59410 59510 59514 59515 59610 59612 59614 59618 59620 59622",
        "loss": "59812 59820 59821 59830",
    },
    ICD_10_PCS: {
        "birth": "10D00Z0 10D00Z1 10D00Z2 10D07Z3 10D07Z4 10D07Z5 10D07Z6 10D07Z7 10D07Z8 10E0XZZ"
    },
}

_SHORT_OF_CODES: dict[ConditionKind, dict[str, str]] = {
    "known_diabetes": {
        ICD_10: f"R73 O99.81 {ICD_10_CODES['ignore']}",
        SNOMED: f"714628002 9414007 390951007 {snomed.CONCEPTS['ignore']}",
    },
    # Not prediabetes: recoded as what came after it, gestational diabetes is still her history.
    "gdm": {ICD_10: "O99.810"},
}
"""For each diagnosis, the codes for a raised glucose that is not, or is no longer, that."""

_MAX_CODE = 20
_YEAR = 365
_DIABETES: tuple[Meaning, ...] = ("prior_gdm", "gdm", "known_diabetes")
"""Gestational diabetes is often coded as diabetes too, so only the first of these is taken."""
_ENDINGS: tuple[Meaning, ...] = ("birth", "loss", "postpartum")
_CODED_ON_THE_DAY = ("Z37", "Z39")
# Z3A.00, .01 and .49 stand for an unknown gestation, under 8 weeks and over 42.
_WEEK = re.compile(r"Z3A\.?(0[89]|[1-3][0-9]|4[0-2])")


def _bare_codes(codes: str) -> tuple[str, ...]:
    return tuple(codes.replace(".", "").split())


def _index() -> dict[Coding, list[Meaning]]:
    concepts = cast(dict[Meaning, str], snomed.CONCEPTS)
    index: dict[Coding, list[Meaning]] = {}
    for system, table in ({ICD_10: ICD_10_CODES, SNOMED: concepts} | PROCEDURE_CODES).items():
        for meaning, codes in table.items():
            for code in _bare_codes(codes):
                index.setdefault((system, code), []).append(meaning)
    return index


_MEANINGS = _index()
_SHORT_OF = {
    kind: {system: _bare_codes(codes) for system, codes in table.items()}
    for kind, table in _SHORT_OF_CODES.items()
}


class Diagnosis(NamedTuple):
    """A diagnosis or a procedure, as it was sent."""

    codings: Sequence[Coding]
    source: str
    onset: date | None = None
    recorded: date | None = None
    end: date | None = None
    active: bool = True
    suspected: bool = False
    of_visit: bool = False
    """It was coded for one visit, and so was true on the day that it was recorded."""


def meanings(codings: Iterable[Coding], own: OwnCodes) -> dict[Meaning, str]:
    """What the codes of one concept mean, each with the code that says so."""
    found: dict[Meaning, str] = {}
    for system, code in codings:
        if own and (meaning := own.get(f"{system}|{code}") or own.get(code)):
            return {} if meaning == "ignore" else {meaning: code[:_MAX_CODE]}
        for meaning in _standard(system, code):
            found.setdefault(meaning, code[:_MAX_CODE])
    if not found:
        return found
    for vaguer in [meaning for meaning in _DIABETES if meaning in found][1:]:
        del found[vaguer]
    return {} if "ignore" in found else found


def _standard(system: str, code: str) -> list[Meaning]:
    if system != ICD_10:
        return _MEANINGS.get((system, code), [])
    bare = _bare(code)
    starts = (_MEANINGS.get((system, bare[:length])) for length in range(len(bare), 2, -1))
    return next(filter(None, starts), [])


def _bare(code: str) -> str:
    return code[:_MAX_CODE].strip().upper().replace(".", "")


def taken_back(codings: Sequence[Coding], suspected: bool, own: OwnCodes) -> list[ConditionKind]:
    """What a new version of a diagnosis shows that she has not got, if an earlier one said so.

    A code that Gravida does not know may be another name for the same, and takes nothing back.
    """
    found = meanings(codings, own)
    lacked = {kind for kind, codes in _SHORT_OF.items() if _is_among(codings, codes)}
    if not found.keys().isdisjoint((*_DIABETES, "family_history")):
        lacked.add("known_diabetes")
    return [kind for kind in _SHORT_OF if (suspected if kind in found else kind in lacked)]


def _is_among(codings: Sequence[Coding], codes: Mapping[str, tuple[str, ...]]) -> bool:
    """An ICD-10 code stands for every code under it."""
    for system, code in codings:
        listed = codes.get(system, ())
        if _bare(code).startswith(listed) if system == ICD_10 else code in listed:
            return True
    return False


def read_diagnosis(diagnosis: Diagnosis, own: OwnCodes) -> Facts:
    found = meanings(diagnosis.codings, own)
    if ending := next((meaning for meaning in _ENDINGS if meaning in found), None):
        return [] if diagnosis.suspected else _ended_pregnancy(diagnosis, ending, found[ending])
    if "multiple_pregnancy" in found:
        found.setdefault("pregnancy_sign", found["multiple_pregnancy"])
    if (sign := found.pop("pregnancy_sign", None)) and diagnosis.active and not diagnosis.end:
        found.setdefault("pregnancy", sign)
    if diagnosis.suspected:
        # A diagnosis ends all testing, so a suspicion must not pass for one.
        found.pop("known_diabetes", None)
        found.pop("gdm", None)
    return [_fact(diagnosis, cast(ConditionKind, kind), code) for kind, code in found.items()]


def _fact(diagnosis: Diagnosis, kind: ConditionKind, code: str) -> Fact:
    day, source = diagnosis.onset or diagnosis.recorded, diagnosis.source
    if day and (week := _WEEK.fullmatch(code)):
        at = datetime.combine(day, time())
        return Observation(
            "gestational_weeks", int(week[1]), "wk", None, at, code=code, source=source
        )
    noted = diagnosis.onset is None
    return Condition(kind, diagnosis.active, day, diagnosis.end, code, source, noted)


def _ended_pregnancy(diagnosis: Diagnosis, meaning: Meaning, code: str) -> Facts:
    """An old birth or loss is often recorded in the next pregnancy, which it must not end."""
    recorded_then = diagnosis.of_visit or code.startswith(_CODED_ON_THE_DAY)
    end = diagnosis.onset or (diagnosis.recorded if recorded_then else None)
    if end is None:
        return []
    start = date.fromordinal(max(end.toordinal() - (0 if meaning == "loss" else TERM.days), 1))
    over_by = meaning == "postpartum"
    return [Condition("pregnancy", False, start, end, code, diagnosis.source, over_by=over_by)]


def without_repeated_ends(conditions: Sequence[Condition]) -> list[Condition]:
    """Care in the year after a known end of pregnancy is no second end."""
    ended = [one for one in conditions if one.kind == "pregnancy" and one.end]
    repeats, last = set(), date.min
    for one in sorted(ended, key=lambda one: (one.end, one.over_by)):
        end = one.end or last
        if one.over_by and (end - last).days <= _YEAR:
            repeats.add(one)
        else:
            last = end
    return [one for one in conditions if one not in repeats]
