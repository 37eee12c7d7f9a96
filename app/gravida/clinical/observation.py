"""What a protocol finds in a record or a message, before anything is chosen from it."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Literal, NamedTuple

CORRECTIONS = ("amended", "corrected")
STANDING = ("final", *CORRECTIONS)
"""The statuses of a result that its laboratory stands by."""
USABLE = {False: STANDING, True: (*STANDING, "preliminary")}
"""The statuses of the results that are used, by whether preliminary ones are."""
WITHDRAWN = ("cancelled", "entered-in-error")

ConditionKind = Literal[
    "pregnancy",
    "gdm",
    "prior_gdm",
    "known_diabetes",
    "family_history",
    "bariatric_surgery",
    "pcos",
    "hypertension",
    "prior_macrosomia",
    "multiple_pregnancy",
    "glycosuria",
]
IdentifierKind = Literal["hospital", "untyped", "other"]


class Observation(NamedTuple):
    """One value, as it was sent."""

    field: str
    """A field of the patient, or one of the other names at the top of `loinc.py`."""
    value: float | bool | date | str | None
    """Text only for a field of text, such as `ethnicity`."""
    unit: str | None = None
    comparator: str | None = None
    time: datetime | None = None
    """When the specimen was taken, in the sender's zone. With no zone it is ordered as UTC."""
    status: str = "final"
    """FHIR's word: final, amended and corrected are used, and preliminary if the site says so."""
    order: str | None = None
    code: str | None = None
    load: int | None = None
    """The grams of glucose given, where the code or the order says."""
    source: str | None = None
    """Where the value stands in the record or message."""
    problem: str | None = None
    """Why the protocol could not read it, as a clause: "its value is not a number"."""
    issued: datetime | None = None
    """When a correction was released. Of two corrections of one result, the later stands."""
    critical: bool = False
    """Its laboratory flagged it as critical."""
    name: str | None = None
    """What its sender calls the test, where Gravida does not know the code."""


class Condition(NamedTuple):
    kind: ConditionKind
    active: bool = True
    onset: date | None = None
    end: date | None = None
    code: str | None = None
    source: str | None = None
    noted: bool = False
    """`onset` is only the day on which it was recorded."""
    over_by: bool = False
    """`end` is only a day by which it was over, such as that of a postpartum visit."""
    refuted: bool = False
    """It counts for nothing, but replaces what its sender said of it before."""


class Identifier(NamedTuple):
    value: str
    system: str = ""
    """The assigning authority, or FHIR's `system`. Empty if the sender names none."""
    kind: IdentifierKind = "untyped"
    """An insurance, national or social security number is `other`: it may be shared or made up."""

    @property
    def is_hospital_number(self) -> bool:
        return self.kind != "other"


def identifier_kind(types: Collection[str]) -> IdentifierKind:
    """From the codes of HL7 table 0203, which FHIR uses too."""
    if not types:
        return "untyped"
    return "hospital" if any(one.upper() in ("MR", "MRN", "PI") for one in types) else "other"


class Person(NamedTuple):
    id: str | None = None
    sex: Literal["female", "male"] | None = None
    birth_date: date | None = None
    conditions: Sequence[Condition] = ()
    birth_date_is_exact: bool = True
    """If only a year or a month is known, `birth_date` is its last day."""
    identifiers: tuple[Identifier, ...] = ()
    name: str | None = None
    """For people to read, as "Ida Sample". Never used to match."""
    died: date | bool | None = None
    """The day of her death, or True if it is not given. False takes back an earlier report."""


class Defaults(NamedTuple):
    """What a site or a sender declares. Whatever the record itself says comes first."""

    load: int | None = None
    pregnant: bool | None = None
    preliminary: bool = False
    """Whether preliminary results are used."""
