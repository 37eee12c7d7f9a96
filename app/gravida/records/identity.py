"""Whose record it is: identifiers with their systems, and what contradicts a match."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Literal, NamedTuple, Self

from gravida.clinical.dates import AGE_SLACK_YEARS
from gravida.clinical.observation import Person
from gravida.clinical.patient import check_value
from gravida.clinical.submission import Submission
from gravida.clinical.timeline import DAYS_IN_YEAR
from gravida.platform.errors import Invalid

SITE = ""
"""The system of the site's own numbers."""
PRIVATE = ("fhir:", "hl7:")
"""How the system begins of a FHIR id, or of an HL7 number with no authority. Its sender follows."""
MAX_IDENTIFIERS = 20

Cause = Literal["sex", "birth_date", "age", "two_records", "second_number"]
CAUSES: dict[Cause, str] = {
    "sex": "the sex differs from the record's",
    "birth_date": "the birth date differs from the record's",
    "age": f"the age is more than {AGE_SLACK_YEARS} years from the record's",
    "two_records": "its identifiers name two records",
    "second_number": "it would give the record a second number in one system",
}


class PatientId(NamedTuple):
    """A value, and who issued it."""

    value: str
    system: str = SITE

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `40417^^^NORTH`, or from a bare number of the site's own."""
        value, _, system = text.partition("^^^")
        return cls(value.strip() or text, system.strip())

    @classmethod
    def of_fhir(cls, id: str, sender_id: str) -> Self:
        return cls(id, f"fhir:{sender_id}")

    @classmethod
    def of_hl7(cls, number: str, sender_id: str, authority: str = "") -> Self:
        """A number that came with no assigning authority belongs to its sender."""
        return cls(number, authority or f"hl7:{sender_id}")

    @property
    def is_private(self) -> bool:
        return self.system.startswith(PRIVATE)

    @property
    def exact(self) -> str:
        """A text that names this one alone. A bare number also finds any sender's own."""
        return f"{self.value}^^^{self.system}"

    def under(self, aliases: Mapping[str, str]) -> "PatientId":
        return PatientId(self.value, aliases[self.system]) if self.system in aliases else self

    def __str__(self) -> str:
        return f"{self.value}^^^{self.system}" if self.system else self.value


def linking_ids(
    own: PatientId | None, person: Person, aliases: Mapping[str, str]
) -> list[PatientId]:
    """Those that name her record: the message's own id, hospital numbers and listed systems.

    Insurance and social security numbers are shared or made up, so they link no one.
    """
    found = [own] if own else []
    for one in person.identifiers:
        is_listed = one.system in aliases or one.system in aliases.values()
        if one.system and (one.kind == "hospital" or is_listed):
            found.append(PatientId(one.value, one.system))
    usable = [*found[: bool(own)], *filter(_is_storable, found[bool(own) :])]
    return list(dict.fromkeys(one.under(aliases) for one in usable))[:MAX_IDENTIFIERS]


def _is_storable(id: PatientId) -> bool:
    try:
        for part in id:
            check_value("patient_id", part)
    except Invalid:
        return False
    return True


class Traits(NamedTuple):
    """What tells two people apart. Never her name."""

    sex: str | None
    born: date | None
    is_exact: bool
    born_about: float | None
    """In years, from a birth date or else an age."""
    is_pregnant: bool


def traits_of(submission: Submission) -> Traits:
    person, about, is_pregnant = submission.person, None, False
    if born := person.birth_date:
        about = born.toordinal() / DAYS_IN_YEAR
    for seen in submission.observations:
        if seen.field == "age" and about is None and isinstance(seen.value, int | float):
            # Whole years are on average half a year short.
            about = (seen.time or submission.at).toordinal() / DAYS_IN_YEAR - seen.value - 0.5
        elif seen.field in ("gestational_weeks", "due_date", "pregnant") and seen.value:
            is_pregnant = True
    return Traits(person.sex, born, person.birth_date_is_exact, about, is_pregnant)


def contradiction(new: Traits, known: Sequence[Traits]) -> Cause | None:
    """A trait contradicts a record only if it agrees with none that the record has accepted."""
    if new.sex and _all_differ(one.sex != new.sex for one in known if one.sex):
        return "sex"
    is_a_man = new.sex == "male" and not new.is_pregnant
    if is_a_man and not any(one.sex for one in known) and any(one.is_pregnant for one in known):
        return "sex"
    if new.born and any(one.born for one in known):
        return "birth_date" if _all_differ(_born_apart(new, k) for k in known if k.born) else None
    if (about := new.born_about) is not None:
        gaps = (abs(about - one.born_about) for one in known if one.born_about is not None)
        if _all_differ(gap > AGE_SLACK_YEARS + 0.5 for gap in gaps):
            return "age"
    return None


def adds_second_number(ids: Iterable[PatientId], known: Collection[PatientId]) -> bool:
    """Whether these would leave one person with two numbers in one system."""
    systems = {id.system for id in known}
    for id in ids:
        if id not in known and id.system in systems:
            return True
        systems.add(id.system)
    return False


def _born_apart(one: Traits, other: Traits) -> bool:
    if one.is_exact and other.is_exact:
        return one.born != other.born
    return bool(one.born and other.born and one.born.year != other.born.year)


def _all_differ(differences: Iterable[bool]) -> bool:
    found = list(differences)
    return bool(found) and all(found)
