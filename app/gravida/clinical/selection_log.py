"""The account of which values an answer used, which it dropped, and why."""

from collections.abc import Iterable
from datetime import date, datetime
from math import inf, isfinite
from typing import Any

from gravida.clinical import loinc
from gravida.clinical.answer import Notice
from gravida.clinical.candidate import (
    UNDATED,
    Candidate,
    has_critical_value,
    is_flagged,
    moment_of,
    newest_first,
    showing_glycosuria,
)
from gravida.clinical.fields import FIELDS, GLUCOSE, RESULTS
from gravida.clinical.guidelines import DIABETES
from gravida.clinical.loinc import (
    ANY_RESULT,
    DATES,
    LOINC,
    NEVER_USED,
    URINE_GLUCOSE,
    USUAL_WEIGHT,
    measured_as,
)
from gravida.clinical.observation import (
    CORRECTIONS,
    STANDING,
    USABLE,
    WITHDRAWN,
    Condition,
)
from gravida.clinical.severity import is_grave, notice_severity
from gravida.clinical.submission import Submission
from gravida.clinical.value_checks import as_given
from gravida.platform.errors import Invalid

YEAR = 365
MAX_AGE_DAYS: dict[str, float] = {
    **dict.fromkeys((*RESULTS, "ogtt_load", "insulin_2h", "systolic_bp", "diastolic_bp"), YEAR),
    **dict.fromkeys(("random_glucose", loinc.OTHER_GLUCOSE), 90),
    loinc.OTHER_HBA1C: YEAR,
    **dict.fromkeys((loinc.UNKNOWN_TEST, "corticosteroids"), 7),
    "symptoms": 30,
    **dict.fromkeys(("weight", USUAL_WEIGHT, "bmi", "waist", "skinfold"), 2 * YEAR),
    **dict.fromkeys(("pregnancies", "parity"), 5 * YEAR),
}
"""Our judgement. What dates a pregnancy lasts as long as the pregnancy, and the rest for good."""
CRITICAL_DAYS = 7
"""For this long, a critical value is mentioned even though a later result has replaced it."""
OLD_DAYS = 30
"""A result older than this is used with a notice of its age."""
MAX_LISTED = 20
"""Of one field's values that are dropped for one reason, the log lists this many."""
MAX_NAMED = 5
"""Of the tests whose codes are not read, the answer names this many for each kind of notice."""
IN_RECORD = "her record"
"""The source that is logged for whatever was borrowed."""

Entry = dict[str, Any]

_PASSING = ("corticosteroids",)
"""True for so short a time that growing old is no loss."""
_REFILED = frozenset(GLUCOSE)
"""`ogtt.sound_draws` changes these as it sorts them into tests."""


class SelectionLog:
    def __init__(self, today: date, preliminary: bool, looks_back: bool = True) -> None:
        """With `looks_back`, `today` is a day that was asked about. Without, it is the present."""
        self.as_of = today
        self.today = today.toordinal()
        self._looks_back = looks_back
        # A sender to the east may already be in tomorrow.
        self.last_day = self.today if looks_back else self.today + 1
        self._statuses = USABLE[preliminary]
        self.notices: list[Notice] = []
        self.used: dict[str, Candidate] = {}
        self.dropped: list[tuple[Candidate, str, str]] = []
        self.conditions: list[Condition] = []

    def tell(self, code: str, text: str) -> None:
        self.notices.append({"code": code, "text": text})

    def drop(self, rows: Iterable[Candidate], reason: str, why: str) -> None:
        for row in rows:
            self.dropped.append((row, reason, why))

    def admit(self, offered: list[Candidate]) -> dict[str, list[Candidate]]:
        """By field and newest first, the values that are neither withdrawn, old nor ahead."""
        admitted: dict[str, list[Candidate]] = {}
        for row in newest_first(offered):
            if row.field in _REFILED or row.moment == UNDATED:
                row = row.afresh(self.today)
            field, status = row.field, row.seen.status
            if field == URINE_GLUCOSE and not row.seen.value:
                continue
            if field in MAX_AGE_DAYS and self.today - row.day > MAX_AGE_DAYS[field]:
                self.drop([row], "stale", f"it is more than {MAX_AGE_DAYS[field]} days old")
            elif status not in self._statuses:
                reason = "preliminary" if status == "preliminary" else "status"
                self.drop([row], reason, f"its status is {status}")
            elif row.day > self.last_day and row.moment >= self.last_day + 1:
                self.drop([row], "future", f"it is dated after {self.as_of}")
            elif field in NEVER_USED:
                self.drop([row], "code", row.seen.problem or "its code is not read")
            elif field in admitted:
                admitted[field].append(row)
            else:
                admitted[field] = [row]
        dipsticks = admitted.pop(URINE_GLUCOSE, None)
        if dipsticks and (found := next(showing_glycosuria(dipsticks), None)):
            found = found.read_as("glycosuria")
            found.given = True
            admitted["glycosuria"] = newest_first([found, *admitted.get("glycosuria", [])])
        return admitted

    def check(self, row: Candidate) -> bool:
        """Whether the value can be read and is possible. If not, it is dropped."""
        if row.given is None:
            try:
                row.given = as_given(row.seen)
            except Invalid as error:
                self.drop([row], error.details["reason"], str(error))
                return False
        return True

    def latest(self, rows: list[Candidate]) -> Candidate | None:
        """The newest sound value of one field. The others are dropped."""
        if len(rows) == 1:
            return rows[0] if rows[0].given is not None or self.check(rows[0]) else None
        tied: list[Candidate] = []
        older = []
        for row in rows:
            if tied and row.moment != tied[0].moment:
                older.append(row)
            elif self.check(row):
                tied.append(row)
        if not tied:
            return None
        chosen = self._best_of(tied) if len(tied) > 1 else tied[0]
        self.drop(older, "superseded", "there is a later one")
        return chosen

    def _best_of(self, tied: list[Candidate]) -> Candidate:
        chosen = max(tied, key=_precedence)
        for row in tied:
            if row is chosen:
                continue
            if _correction(chosen) > _correction(row):
                self.drop([row], "corrected", "it was corrected")
            elif row.seen.code in loinc.ROUGH_DATING and row.seen.code != chosen.seen.code:
                self.drop([row], "superseded", "the pregnancy is dated by another value")
            elif _agree(row, chosen):
                self.drop([row], "superseded", "it repeats another")
            else:
                self.drop([row], "contradiction", "another of the same time differs from it")
        return chosen

    def use(self, row: Candidate | None) -> None:
        if row:
            self.used[row.field] = row

    def tell_of_values(self, pregnant: bool) -> None:
        """Add the notices about the values that were used and dropped."""
        for row in self.used.values():
            self._note_used(row, pregnant)
        if len(self.dropped) > 1:
            self.dropped.sort(key=lambda drop: drop[0].moment, reverse=True)
        told: dict[tuple[str, str], set[str | None]] = {}
        for row, reason, why in self.dropped:
            if notice := self._notice(row, reason, why, pregnant):
                names = told.setdefault((row.field, notice["code"]), set())
                if row.seen.name not in names and len(names) < MAX_NAMED:
                    names.add(row.seen.name)
                    self.notices.append(notice)
        if len(self.notices) > 1:
            self.notices.sort(key=lambda notice: not is_grave(notice_severity(notice)))

    def account(self, own: Submission) -> dict[str, Any]:
        """For the log. Whatever `own` did not bring is said to be from her record."""
        entry = _Entries(own).of
        counts: dict[tuple[str, str], int] = {}
        listed = []
        for row, reason, why in self.dropped:
            count = counts[row.field, reason] = counts.get((row.field, reason), 0) + 1
            if count <= MAX_LISTED:
                listed.append(entry(row) | {"reason": reason, "why": why})
        return {
            "as_of": self.as_of.isoformat(),
            "used": list(map(entry, self.used.values())),
            "conditions": list(map(_condition_entry, self.conditions)),
            "dropped": listed,
            "dropped_count": len(self.dropped),
        }

    def _note_used(self, row: Candidate, pregnant: bool) -> None:
        seen, age = row.seen, self.today - row.day
        code = LOINC.get(seen.code) if seen.code else None
        is_flagged_now = seen.critical and is_flagged(seen) and age <= CRITICAL_DAYS
        if is_flagged_now and not has_critical_value(seen, pregnant):
            self.tell("flagged_critical", f"{row.in_words()} is critical by its laboratory's flag.")
        if code and seen.field == "random_glucose" and code.field == "fasting_glucose":
            text = "is coded as fasting, but the order says that she had not fasted."
            self.tell("not_fasting", f"{row.in_words()} {text}")
        if seen.status == "preliminary":
            self.tell("preliminary", f"{row.in_words()} is preliminary, and may change.")
        if row.moment == UNDATED and row.field in RESULTS:
            self.tell("undated", f"{row.in_words()} has no date, and is taken as current.")
        if age > OLD_DAYS and row.field in RESULTS:
            self.tell("old_result", f"{row.in_words()} is {age} days old.")
        if code and not code.laboratory:
            text = "is from a meter or capillary blood: confirm it in laboratory plasma."
            self.tell("not_laboratory", f"{row.in_words()} {text}")
        if code and code.unit and FIELDS[code.field].find_unit(seen.unit or "") is not code.unit:
            text = f"is read as sent, though its code {seen.code} is for {code.unit.name}."
            self.tell("unit_contradicts_code", f"{row.in_words()} {text}")

    def _notice(self, row: Candidate, reason: str, why: str, pregnant: bool) -> Notice | None:
        """What to tell people of a dropped value. Most are history, and need no word."""
        recent = self.today - row.day <= CRITICAL_DAYS
        if reason == "corrected" or (
            reason == "superseded" and not (recent and row.field in ANY_RESULT)
        ):
            return None
        used, never_used = self.used.get(row.field), row.field in NEVER_USED
        outdated = any(later.moment > row.moment for later in self._rivals(row))
        # Only a look back can meet a real result from the future. Otherwise its date is wrong.
        void = reason == "stale" or (reason == "future" and self._looks_back)
        if row.field in ANY_RESULT and not void and row.seen.status not in WITHDRAWN:
            repeat = used is not None and used.seen.value == row.seen.value
            repeat = repeat and not (
                is_flagged(row.seen) and used and not used.is_critical(pregnant)
            )
            if row.is_critical(pregnant) and not repeat and (recent or not outdated):
                by_value = has_critical_value(row.seen, pregnant)
                grave = "would be critical" if by_value else "is flagged as critical"
                text = f"{row.in_words()} {grave}, but was not used: {why}. Check it."
                return {"code": "critical_not_used", "text": text}
            if reason == "percentage" and not outdated:
                text = f"{row.in_words()} was not used: {why}. Check it with the laboratory."
                return {"code": "hba1c_unit_doubtful", "text": text}
            passed = outdated or reason in ("superseded", "ended_pregnancy", "impossible")
            if not passed and row.meets(DIABETES.get(measured_as(row.field))):
                text = f"{row.in_words()} is in the diabetes range, but was not used: {why}."
                return {"code": "diabetes_range_not_used", "text": text}
        if row.field == loinc.UNKNOWN_TEST:
            return None  # Only its flag made it Gravida's business.
        if never_used:
            untold = void or row.seen.status in WITHDRAWN or (outdated and not recent)
        else:
            untold = outdated or reason == "superseded" or (void and row.field in _PASSING)
        code = "result_not_read" if never_used else f"dropped_{reason}"
        return None if untold else {"code": code, "text": f"{row.in_words()} was not used: {why}."}

    def _rivals(self, row: Candidate) -> list[Candidate]:
        """The values in use that would replace this one if they were later."""
        fields = GLUCOSE if row.field == loinc.OTHER_GLUCOSE else (row.field,)
        if row.field == loinc.OTHER_HBA1C:
            fields = ("hba1c",)
        return [self.used[field] for field in fields if field in self.used]


def _correction(row: Candidate) -> float:
    """Greater for a later correction, and least for a value that is none."""
    if row.seen.status not in CORRECTIONS:
        return -inf
    return moment_of(row.seen.issued) if row.seen.issued else 0


def _precedence(row: Candidate) -> tuple[float, bool, bool, bool, float]:
    """Among values of one time: a correction, a critical, final or exact one, then the highest."""
    size = row.amount if isinstance(row.seen.value, int | float) else 0
    exact = row.seen.code not in loinc.ROUGH_DATING
    return _correction(row), row.is_critical(), row.seen.status in STANDING, exact, size


def _agree(one: Candidate, other: Candidate) -> bool:
    """Whether two values are one result, as when it is reported in both units."""
    if one.field in DATES or one.seen.unit == other.seen.unit:
        return one.seen.value == other.seen.value
    return abs(one.amount - other.amount) <= 0.02 * other.amount


class _Entries:
    """Values as the log lists them, without the members that are unknown."""

    def __init__(self, own: Submission) -> None:
        self._own = own
        self._time: datetime | None = None
        self._written: str | None = None

    def of(self, row: Candidate) -> Entry:
        _, value, unit, comparator, time, status, order, code, _, source, _, issued, flag, name = (
            row.seen
        )
        if time is not self._time:  # Most share the last one's, and it is slow to write.
            self._time, self._written = time, time.isoformat() if time else None
        if isinstance(value, date):
            value = value.isoformat()
        elif isinstance(value, float) and not isfinite(value):
            value = None
        source = source if row.sender is self._own else IN_RECORD
        # This is twice as quick as leaving out the unknown ones afterwards.
        entry: Entry = {"field": row.field}
        if value is not None:
            entry["value"] = value
        if unit is not None:
            entry["unit"] = unit
        if comparator is not None:
            entry["comparator"] = comparator
        if time:
            entry["time"] = self._written
        entry["status"] = status
        if order is not None:
            entry["order"] = order
        if code is not None:
            entry["code"] = code
        if row.load is not None:
            entry["load"] = row.load
        if source is not None:
            entry["source"] = source
        if issued:
            entry["issued"] = issued.isoformat()
        if flag:
            entry["critical"] = flag
        if name is not None:
            entry["name"] = name
        return entry


def _condition_entry(condition: Condition) -> Entry:
    entry = condition._asdict() | {"over_by": condition.over_by or None, "refuted": None}
    return {
        name: value.isoformat() if isinstance(value, date) else value
        for name, value in entry.items()
        if value is not None
    }
