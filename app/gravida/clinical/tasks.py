"""Her tasks: a pure function of her record and the site's guideline."""

from collections.abc import Iterator
from operator import attrgetter

from gravida.clinical.borrowing import REFERRAL_DAYS
from gravida.clinical.diagnosed import Diagnosed
from gravida.clinical.follow_up_tasks import between_pregnancies
from gravida.clinical.pathway_rules import TO_CONFIRM
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.pregnancy_tasks import Offers, in_pregnancy, offers_in_pregnancy
from gravida.clinical.prompt_tasks import prompt_tests
from gravida.clinical.review_tasks import context_reviews, same_day_reviews
from gravida.clinical.risk import ModelVersion
from gravida.clinical.task import NEVER, Closures, Task, none_closed
from gravida.clinical.timeline import Timeline

_due_and_rank = attrgetter("due_by", "rank")


def tasks_of(
    timeline: Timeline,
    model: ModelVersion | None = None,
    closed: Closures = none_closed,
    offers: list[Offers] | None = None,
) -> list[Task]:
    """Past, present and future. Ask each for its `status` on a day.

    `model` is the active one for pregnancy, whose band can add a test. `closed` tells which tasks
    a person has closed, since the next regular test then takes their place. A caller with many
    records passes `offers` instead of `model`, having asked the model about them all at once.
    """
    if offers is None:
        [offers] = offers_in_pregnancy([timeline], model)
    diagnoses = timeline.diagnoses
    found = between_pregnancies(timeline, closed) + context_reviews(timeline)
    for offered in offers:
        found += in_pregnancy(timeline, offered)
    if diagnoses.in_diabetes_range:
        found += _confirmations(timeline)
    found += prompt_tests(timeline, tuple(found))
    if found and (diabetes_from := _diabetes_from(timeline)) < NEVER:
        found = [task.lapsing(diabetes_from) for task in found]
    if diagnoses.days_to_read:
        found += _referrals(timeline)
    found += same_day_reviews(timeline)
    if not found:
        return found

    died = _death(timeline)
    for task in found:
        if (closure := closed(task)) and closure.reason == "died":
            died = min(died, closure.day)
    if died < NEVER:
        # A critical result from after her death may show that the report of it was wrong.
        found = [
            task if task.severity == "critical" and task.about > died else task.lapsing(died)
            for task in found
        ]
    found = [task for task in found if task.starts_on <= task.lapses_on]
    return sorted(found, key=_due_and_rank) if len(found) > 1 else found


def _death(timeline: Timeline) -> int:
    died = timeline.person.died
    if not died:
        return NEVER
    told = min(one.at.toordinal() for one in timeline.submissions if one.person.died)
    return told if died is True else min(died.toordinal(), told)


def _diabetes_from(timeline: Timeline) -> int:
    """The day from which she is known to have diabetes, and so needs no test for it."""
    reported, confirmed = timeline.diagnoses.reported_diabetes(NEVER), timeline.diagnoses.confirmed
    if confirmed and (said := timeline.stated("known_diabetes", NEVER)):
        confirmed = None if not said.given and said.day > confirmed.day else confirmed
    return min(reported.day if reported else NEVER, confirmed.day if confirmed else NEVER)


def _confirmations(timeline: Timeline) -> Iterator[Task]:
    diagnoses, diabetes_from = timeline.diagnoses, _diabetes_from(timeline)
    confirmed = diagnoses.confirmed.day if diagnoses.confirmed else None
    for test, repeated in {one.day: (one, day) for one, day in diagnoses.repeats}.values():
        if test.day == confirmed or test.day >= diabetes_from:
            continue
        repeat = test.confirming_test
        confirmed_since = confirmed if confirmed and confirmed > test.day else None
        yield Task(
            "confirm",
            about=test.day,
            starts_on=test.known_on,
            due_from=test.known_on,
            due_by=test.day + TO_CONFIRM.closes,
            done_on=repeated or confirmed_since,
            test=repeat,
            late_test=repeat,
            because=tuple(test.in_diabetes_range),
            severity="warning",
        )


def _referrals(timeline: Timeline) -> Iterator[Task]:
    """Each diagnosis that her tests made needs one, until the EHR reports her care."""
    diagnoses = timeline.diagnoses
    known = diagnoses.reported_diabetes(NEVER)
    for pregnancy in timeline.pregnancies.all:
        if found := diagnoses.found_in(pregnancy):
            reported = diagnoses.reported_in(pregnancy)
            in_time = reported if reported and reported.day < pregnancy.over_on else None
            yield from _referral(found, (known, in_time), pregnancy)
    if diagnoses.confirmed:
        yield from _referral(diagnoses.confirmed, (known,), None)


def _referral(
    found: Diagnosed, reports: tuple[Diagnosed | None, ...], pregnancy: Pregnancy | None
) -> Iterator[Task]:
    assert found.test
    reported = min((one.day for one in reports if one), default=None)
    if reported is None or reported >= found.day:
        yield Task(
            "referral",
            about=found.day,
            starts_on=found.test.known_on,
            due_from=found.test.known_on,
            due_by=found.day + REFERRAL_DAYS,
            lapses_on=pregnancy.over_on if pregnancy else NEVER,
            done_on=reported,
            because=(found.kind,),
            grounds=(f"diagnosis {found.day}",),
            severity="warning",
            span=(pregnancy.earliest, pregnancy.last) if pregnancy else None,
        )
