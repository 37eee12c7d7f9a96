"""Her pregnancies, worked out from every sign and end that is known, in whatever order they came.

Days are ordinals. A result is read in its pregnancy even if that became known only afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from operator import attrgetter

from gravida.clinical.candidate import Candidate
from gravida.clinical.dates import RECENT_END_WEEKS
from gravida.clinical.fields import FIELDS
from gravida.clinical.guidelines import TESTING_WEEK
from gravida.clinical.loinc import DUE_DATE, LAST_PERIOD, ROUGH_DATING
from gravida.clinical.observation import CORRECTIONS, Condition
from gravida.clinical.pregnancy_signs import (
    BEFORE_ONSET_DAYS,
    LONGEST_DAYS,
    SAME_END_DAYS,
    TERM_DAYS,
    Dating,
    End,
    Precision,
    Rows,
    Sign,
    Strength,
    diagnosed_signs,
    end_by_denial,
    is_open,
    listed_ends,
    stated_ends,
    stated_signs,
)
from gravida.clinical.selection_log import YEAR
from gravida.clinical.task import NEVER

NOT_PREGNANT_DAYS = 90
"""How long "not pregnant" is believed."""
LATE_ANSWER_DAYS = 14
"""A result may be told its context, such as "not pregnant", this long after it was taken."""
POSTNATAL_DAYS = 7 * RECENT_END_WEEKS
MISSED_PERIOD_DAYS = 42
LATE_NOTE_DAYS = 7
"""A gestation noted this soon after an end is the gestation at the birth."""
PREGNANCY_FIELDS = (
    "pregnant",
    "gestational_weeks",
    DUE_DATE,
    LAST_PERIOD,
    "pregnancy_end_date",
    "weeks_postpartum",
)
_start = attrgetter("start")


@dataclass(slots=True, eq=False)
class Pregnancy:
    signs: list[Sign] = field(default_factory=list)
    end: End | None = None
    dating: Dating | None = None
    doubted: Sequence[Candidate] = ()
    """A dating, and a later period that contradicts it."""
    first: int = 0
    """The first day that is surely in it."""
    earliest: int = 0
    """The first day that could be in it."""
    last: int = 0
    """Its last day. Until an end is reported, that on which it is presumed to be over."""
    over_on: int = 0
    """The first day on which she is no longer pregnant."""

    @property
    def due_date(self) -> date | None:
        return date.fromordinal(self.dating.start + TERM_DAYS) if self.dating else None

    @property
    def ended(self) -> int:
        """The day that the time after it is counted from. With no recorded end, the due date."""
        if self.dating and not (self.end and self.end.precision > Precision.OVER_BY):
            return min(self.last, self.dating.start + TERM_DAYS)
        return self.last

    @property
    def is_timed(self) -> bool:
        """Whether `ended` rests on anything but the day on which she was last seen."""
        return bool(self.end or self.dating)

    def weeks_since(self, day: int) -> float:
        return min(max(round((day - self.ended) / 7, 6), 0), FIELDS["weeks_postpartum"].high)

    def holds(self, day: int) -> bool:
        """Whether a result of that day belongs to it, as one from the day of the birth does."""
        return self.first <= day <= self.last

    def goes_on(self, day: int) -> bool:
        return self.first <= day < self.over_on

    @property
    def flagged_from(self) -> int:
        """Before this day, `current_gdm` is left over from the pregnancy before."""
        return min(self.signs[0].day, self.first + 7 * TESTING_WEEK) if self.signs else self.first

    def dating_on(self, day: int) -> Dating | None:
        """A gestation stated on the day itself stands for that day, whatever is said later."""
        for sign in reversed(self.signs):
            if sign.day < day or self.doubted:
                break
            if sign.day == day and sign.dating:
                return sign.dating
        return self.dating


class Pregnancies:
    def __init__(
        self, rows: Rows, conditions: Sequence[tuple[Condition, int]], implied: list[Sign]
    ) -> None:
        """Each condition comes with the day it was sent."""
        self.all: list[Pregnancy] = []
        """The oldest first."""
        self._denials: Sequence[Candidate] = ()
        if "pregnant" in rows:
            self._denials = [row for row in rows["pregnant"] if not row.given]
        self._hints: list[int] = []
        """The days of what is rare outside pregnancy. It starts none, but it leaves it unknown
        whether she is pregnant where she would otherwise be taken not to be."""
        if "glucose_1h" in rows:
            self._hints += [row.day for row in rows["glucose_1h"]]
        periods = []
        for row in rows.get(LAST_PERIOD, ()):
            if (since := row.day - row.given.toordinal()) >= 0:
                periods.append(row)
            if since >= MISSED_PERIOD_DAYS:
                self._hints.append(row.day)

        signs, ends = implied + stated_signs(rows), stated_ends(rows)
        self._may_be_open = self._all_listed_are_over = False
        if conditions:
            self._may_be_open = any(is_open(one) and not one.onset for one, _ in conditions)
            listed = [one.active for one, _ in conditions if one.kind == "pregnancy"]
            self._all_listed_are_over = bool(listed) and not any(listed)
            ends += listed_ends(conditions, signs)
            signs += diagnosed_signs(conditions, ends)
        if signs or ends:
            days = {end.day for end in ends if end.row}
            ends += [end_by_denial(row) for row in self._denials if row.day not in days]
            self._take([*signs, *ends], periods)

    def _take(self, events: list[Sign | End], periods: Sequence[Candidate]) -> None:
        if len(events) > 1:
            events.sort(key=_in_order)
        for event in events:
            if isinstance(event, Sign):
                self._take_sign(event)
            else:
                self._take_end(event)
        over = 0
        for place, pregnancy in enumerate(self.all, 1):
            _settle(pregnancy, over, self.all[place] if place < len(self.all) else None, periods)
            over = pregnancy.last

    def holding(self, day: int) -> Pregnancy | None:
        for one in reversed(self.all):
            if one.first <= day <= one.last:
                return one
        return None

    def before(self, day: int) -> Pregnancy | None:
        """The last one that was over on that day."""
        for one in reversed(self.all):
            if one.first <= day and one.over_on <= day:
                return one
        return None

    def next_begins(self, pregnancy: Pregnancy) -> int:
        """The first day of the one after it, if there is one."""
        for one in self.all:
            if one.first > pregnancy.last:
                return one.first
        return NEVER

    def surely_ended(self, day: int) -> Pregnancy | None:
        """The last one, if the weeks since its end can be counted on that day."""
        last = self.before(day)
        return last if last and last.is_timed and not self._may_go_on(last, day) else None

    def _may_go_on(self, last: Pregnancy, day: int) -> bool:
        """Only a bare "not pregnant" ended it, and a pregnancy's test has come since, before term.

        That answer is often a form's default, so it is no longer believed until it is given again.
        """
        if not (last.dating and last.end and last.end.is_denial):
            return False
        said = (row.day for row in self._denials if row.day <= day + LATE_ANSWER_DAYS)
        denied = max(said, default=day)
        due = last.dating.start + TERM_DAYS
        return day <= due and any(denied < hint <= day for hint in self._hints)

    def denial(self, day: int) -> Candidate | None:
        """A "not pregnant" that holds on that day."""
        last = self.before(day)
        since = max(day - NOT_PREGNANT_DAYS, last.signs[-1].day if last and last.signs else 0)
        for row in self._denials:
            if since <= row.day <= day + LATE_ANSWER_DAYS:
                return row
        return None

    def is_pregnant(self, day: int) -> bool | None:
        for one in self.all:
            if one.goes_on(day):
                return True
        last = self.before(day)
        if last and self._may_go_on(last, day):
            return None
        if self.denial(day):
            return False
        over = last.last if last else 0
        hinted = any(max(over, day - TERM_DAYS) < hint <= day for hint in self._hints)
        if last is None:
            return False if self._all_listed_are_over and not (self.all or hinted) else None
        if not last.is_timed or self._may_be_open:
            return None
        since = day - last.ended
        if since <= NOT_PREGNANT_DAYS:
            return False
        listed = last.end is not None and last.end.listed and not hinted
        return False if listed or since <= POSTNATAL_DAYS else None

    def _take_sign(self, sign: Sign) -> None:
        last = self.all[-1] if self.all else None
        if sign.strength is Strength.PRESUMED and self._rules_out_presuming(sign.day, last):
            return
        if last and sign.is_gdm_flag and _flag_lingers(last, sign.day):
            return
        if last is None:
            self.all.append(Pregnancy([sign]))
        elif last.end:
            self._take_sign_after(last, last.end, sign)
        elif sign.day > _presumed_last(last):
            self.all.append(Pregnancy([sign]))
        elif sign.dating and self._is_the_one_before(last, sign.dating):
            self.all.pop()
            self.all[-1].signs += [*last.signs, sign]
            self.all[-1].end = None
        else:
            last.signs.append(sign)
            if sign.dating:
                self._split(last, sign.dating.start)

    def _is_the_one_before(self, last: Pregnancy, dating: Dating) -> bool:
        """Whether what seemed a new pregnancy is first dated as the one that was said to end."""
        end = self.all[-2].end if len(self.all) > 1 else None
        if not end or any(sign.dating for sign in last.signs):
            return False
        return dating.start < end.day - BEFORE_ONSET_DAYS

    def _rules_out_presuming(self, day: int, last: Pregnancy | None) -> bool:
        if last and not last.end and day <= _presumed_last(last):
            return False
        if any(0 <= day - row.day <= NOT_PREGNANT_DAYS for row in self._denials):
            return True
        if last is None or not (last.end or any(sign.dating for sign in last.signs)):
            return False
        return day - (last.end.day if last.end else _presumed_last(last)) <= YEAR

    def _take_sign_after(self, last: Pregnancy, end: End, sign: Sign) -> None:
        since = sign.day - end.day
        if sign.dating and sign.dating.start < end.day - BEFORE_ONSET_DAYS:
            is_due_date = sign.dating.row.field == DUE_DATE
            # A due date stays on a chart after the birth. A later gestation means that the end
            # was wrong, or was the loss of one twin.
            if end.is_denial or not (is_due_date or since <= LATE_NOTE_DAYS):
                last.end = None
            last.signs.append(sign)
        elif since <= LATE_NOTE_DAYS and _is_late_note(sign, end):
            return
        elif sign.strength is Strength.STATED or end.is_denial or since > NOT_PREGNANT_DAYS:
            self.all.append(Pregnancy([sign]))

    def _split(self, pregnancy: Pregnancy, start: int) -> None:
        """What was seen before this pregnancy began is of another, whose loss no one reported."""
        if pregnancy.signs[0].day >= start:
            return
        earlier = [
            sign
            for sign in pregnancy.signs
            if sign.day < start - (0 if sign.dating else BEFORE_ONSET_DAYS)
        ]
        if moved := set(map(id, earlier)):
            pregnancy.signs = [s for s in pregnancy.signs if id(s) not in moved]
            self.all.insert(-1, Pregnancy(earlier))

    def _take_end(self, end: End) -> None:
        last = self.all[-1] if self.all else None
        if last and not last.end and end.day <= _presumed_last(last) + BEFORE_ONSET_DAYS:
            last.end = end
            return
        if last:
            since = end.day - (last.end.day if last.end else _presumed_last(last))
            if since <= (YEAR if end.precision is Precision.OVER_BY else SAME_END_DAYS):
                # The same end, told again.
                if last.end and end.precision > last.end.precision:
                    last.end = end
                return
        if not end.is_denial:
            self.all.append(Pregnancy(end=end))


def _flag_lingers(last: Pregnancy, day: int) -> bool:
    """Whether `current_gdm` on that day tells of a pregnancy that is over, and not of the next."""
    if last.end and not last.end.is_denial:
        could_be_its = any(sign.is_gdm_flag for sign in last.signs) or not _is_early_loss(last)
        return could_be_its and day - last.end.day <= POSTNATAL_DAYS
    is_dated = any(sign.dating for sign in last.signs)
    return is_dated and 0 < day - _presumed_last(last) <= POSTNATAL_DAYS


def _is_early_loss(pregnancy: Pregnancy) -> bool:
    end, datings = pregnancy.end, [sign.dating for sign in pregnancy.signs if sign.dating]
    return bool(end and datings and datings[-1].weeks_on(end.day) < TESTING_WEEK)


def _is_late_note(sign: Sign, end: End) -> bool:
    """A bare "pregnant" just after a birth or loss is too soon to be of the next pregnancy."""
    return end.precision > Precision.OVER_BY and not (sign.dating or sign.is_onset)


def _in_order(event: Sign | End) -> tuple[float, ...]:
    """Of what is said at one moment, the most trusted comes last, and so stands."""
    if isinstance(event, End):
        return event.day, event.moment, -1, event.precision, event.start or 0
    if event.dating is None:
        return event.day, event.moment, 0, event.strength, event.until
    seen = event.dating.row.seen
    trust = (seen.status in CORRECTIONS, seen.code not in ROUGH_DATING, seen.field == DUE_DATE)
    return event.day, event.moment, 1, *trust, -event.dating.start


def _presumed_last(pregnancy: Pregnancy) -> int:
    signs = pregnancy.signs
    for sign in reversed(signs):
        if sign.dating:
            return sign.until
    return min(max(sign.until for sign in signs), signs[0].day + LONGEST_DAYS)


def _settle(
    pregnancy: Pregnancy, over: int, following: Pregnancy | None, periods: Sequence[Candidate]
) -> None:
    """Date it and bound it. `over` is the last day of the one before."""
    signs, end = pregnancy.signs, pregnancy.end
    if end is None:
        pregnancy.last = _presumed_last(pregnancy)
    elif end.is_denial:
        pregnancy.last = max(end.day - 1, signs[-1].day)
    else:
        pregnancy.last = end.day
    if signs:
        _date(pregnancy, periods, over)
    if dating := pregnancy.dating:
        first = earliest = dating.start
        if end is None:
            pregnancy.last = max(dating.start + LONGEST_DAYS, signs[-1].day)
    else:
        starts = [sign.day - BEFORE_ONSET_DAYS for sign in signs[:1]]
        first = min([*starts, end.start] if end and end.start else starts)
        is_sure = end is not None or any(sign.is_onset for sign in signs)
        earliest = first if is_sure else min(first, signs[-1].day - LONGEST_DAYS)
    pregnancy.first, pregnancy.earliest = max(first, over + 1), max(earliest, over + 1)
    if following and not end:
        starts = [sign.dating.start for sign in following.signs if sign.dating][-1:]
        pregnancy.last = min([pregnancy.last, *(max(day - 1, signs[-1].day) for day in starts)])
    pregnancy.over_on = min(pregnancy.last + 1, end.day) if end else pregnancy.last + 1


def _date(pregnancy: Pregnancy, periods: Sequence[Candidate], over: int) -> None:
    """The newest gestation or due date. A last period does where there is neither."""
    datings = [sign.dating for sign in pregnancy.signs if sign.dating]
    period = _last_period(periods, over, pregnancy.signs[-1].day)
    if not datings:
        pregnancy.dating = Dating(period, period.given.toordinal(), 0) if period else None
        return
    newest = datings[-1]
    if period and newest.row.day < period.given.toordinal() < period.day:
        # A period since it was dated: it may have been lost, and this be the next.
        pregnancy.doubted = (newest.row, period)
    elif len(datings) > 1 and newest.weeks and float(newest.weeks).is_integer():
        # Whole weeks leave out up to 6 days, so they do not move a dating that agrees with them.
        agreeing = [one for one in datings if 0 <= newest.start - one.start < 7]
        pregnancy.dating = min(agreeing, key=_start)
    else:
        pregnancy.dating = newest


def _last_period(periods: Sequence[Candidate], over: int, seen_until: int) -> Candidate | None:
    for row in periods:
        if (day := row.given.toordinal()) > over and 0 <= seen_until - day <= LONGEST_DAYS:
            return row
    return None
