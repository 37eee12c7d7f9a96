"""A patient's dates, and the age, gestation and time since the birth that follow from them."""

import re
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from gravida.clinical.fields import FIELDS, Field, refusal

TERM = timedelta(weeks=40)
"""From the start of a pregnancy to its due date."""
PRESUMED_OVER_WEEK = 43
"""A pregnancy whose end is never reported is taken to have ended here (our judgement)."""
RECENT_END_WEEKS = 26
"""For this long after a pregnancy ends she is not pregnant again, unless something says so."""
AGE_SLACK_YEARS = 2
DATING_SLACK_WEEKS = 2
"""A scan can move a due date by this much."""

_EARLIEST_SIGN_WEEKS = 4
_ZONE_SLACK = timedelta(days=1)
_YEARS = range(1880, 2200)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Today(NamedTuple):
    """The site's, since a row's dates are counted to it."""

    day: date
    zone: tzinfo | None = None


def read_date(field: Field, value: object) -> date:
    """A day. Only `observed_at` keeps a time, which is the site's own if it has no offset."""
    if type(value) is date:
        return value
    try:
        if not isinstance(value, str) or not _DAY.match(value):
            raise ValueError(value)
        moment = date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value)
        if moment.year not in _YEARS:
            raise ValueError(value)
    except ValueError:
        or_time = ' or a time, as in "2026-03-14T09:30:00Z"' * (field.name == "observed_at")
        message = f'${field.name} must be a date, as in "2026-03-14"{or_time}.'
        raise refusal(field.name, message) from None
    return moment if field.name == "observed_at" else day_of(moment)


def day_of(moment: date, zone: tzinfo | None = None) -> date:
    if not isinstance(moment, datetime):
        return moment
    return (moment.astimezone(zone) if zone and moment.tzinfo else moment).date()


def weeks_between(earlier: date, later: date) -> float:
    return (later - earlier).days / 7


def whole_years(born: date, day: date) -> int:
    return day.year - born.year - ((day.month, day.day) < (born.month, born.day))


def derive_from_dates(
    values: dict[str, Any], today: date | None, zone: tzinfo | None
) -> date | None:
    """Add what the dates imply to `values`, and return the day that the values describe."""
    for name in ("observed_at", "birth_date", "pregnancy_end_date"):
        if today and name in values and day_of(values[name], zone) > today + _ZONE_SLACK:
            raise refusal(name, f"${name} is in the future: check the date.")
    as_of = day_of(values["observed_at"], zone) if "observed_at" in values else today
    if as_of:
        if "birth_date" in values:
            _derive_age(values, as_of)
        _derive_pregnancy(values, as_of, today)
    return as_of


def _derive_age(values: dict[str, Any], as_of: date) -> None:
    age = whole_years(values["birth_date"], as_of)
    if not FIELDS["age"].low <= age <= FIELDS["age"].high:
        raise refusal("birth_date", "$birth_date gives an impossible age: check the date.")
    if abs(values.setdefault("age", age) - age) > AGE_SLACK_YEARS:
        message = f"$birth_date gives an age of {age}, but age is {values['age']:g}: correct one."
        raise refusal("age", message)


def _derive_pregnancy(values: dict[str, Any], as_of: date, today: date | None) -> None:
    due, end = values.get("due_date"), values.get("pregnancy_end_date")
    if end and end > as_of:
        # A day ahead of today is today in the sender's zone. Any other end had not yet come.
        end = as_of if as_of == today else None
    if due and not (end and end >= due - TERM):
        weeks = weeks_between(due - TERM, as_of)
        if weeks < PRESUMED_OVER_WEEK or values.get("pregnant") or "gestational_weeks" in values:
            _derive_gestation(values, weeks)
        else:
            values.pop("pregnancy_end_date", None)  # It is not the end of this pregnancy.
            _derive_end(values, weeks_between(due, as_of), is_latest=True)
    elif end:
        _derive_end(values, weeks_between(end, as_of), is_latest=bool(due))


def _derive_gestation(values: dict[str, Any], weeks: float) -> None:
    if not 0 <= weeks <= FIELDS["gestational_weeks"].high:
        message = f"$due_date gives an impossible gestation of {weeks:.0f} weeks: check the date."
        raise refusal("due_date", message)
    if values.get("pregnant") is False:
        message = "$due_date implies pregnancy, but pregnant is false: give $pregnancy_end_date."
        raise refusal("pregnancy_end_date", message)
    stated = values.get("gestational_weeks", weeks)
    if abs(stated - weeks) > DATING_SLACK_WEEKS:
        message = f"$due_date gives {weeks:.0f} weeks, but $gestational_weeks is {stated:.0f}"
        raise refusal("gestational_weeks", f"{message}: correct one of them.")
    values["gestational_weeks"] = weeks


def _derive_end(values: dict[str, Any], weeks: float, is_latest: bool) -> None:
    """`is_latest` says that the due date is this pregnancy's, so no other has followed it."""
    if values.get("pregnant") or "gestational_weeks" in values:
        if is_latest or weeks < values.get("gestational_weeks", _EARLIEST_SIGN_WEEKS):
            message = "$pregnancy_end_date falls in the pregnancy that is said to go on"
            raise refusal("pregnancy_end_date", f"{message}: correct one of them.")
        return
    stated = values.get("weeks_postpartum", weeks)
    if abs(stated - weeks) > DATING_SLACK_WEEKS:
        message = f"The dates give {weeks:.0f} weeks since the birth, but $weeks_postpartum is"
        raise refusal("weeks_postpartum", f"{message} {stated:.0f}: correct one of them.")
    values["weeks_postpartum"] = weeks
    if is_latest or weeks <= RECENT_END_WEEKS:
        end_pregnancy(values)


def end_pregnancy(values: dict[str, Any]) -> None:
    values["pregnant"] = False
    if values.get("current_gdm"):
        values["current_gdm"], values["prior_gdm"] = False, True
