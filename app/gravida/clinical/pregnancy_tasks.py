"""The tests of one pregnancy, as tasks."""

from collections.abc import Sequence
from typing import NamedTuple

from gravida.clinical import pathway
from gravida.clinical.answer import Test
from gravida.clinical.offers import Offer, as_on, deciding_fields, last_news, offer
from gravida.clinical.pathway import LAPSES, Facts, StepKind
from gravida.clinical.pathway_rules import WEEK
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.progress import (
    finishing_test,
    glycosuria_retest,
    screen_and_ogtt,
    screens_after_test,
)
from gravida.clinical.risk import ModelVersion, bands_for, why_no_risk
from gravida.clinical.task import NEVER, RETEST, Task, TaskKind
from gravida.clinical.tested import DatedTest
from gravida.clinical.timeline import Timeline


class _Planned(NamedTuple):
    offer: Offer
    anchor: int
    """The day that its window is counted from."""
    done_on: int | None
    is_dated: bool = True
    grounds: tuple[str, ...] = ()


class Offers:
    """The early test and the main one, each by the last news of her that came in time for it."""

    def __init__(self, timeline: Timeline, pregnancy: Pregnancy) -> None:
        guideline, sign, last = timeline.guideline, pregnancy.signs[0].day, pregnancy.over_on - 1
        self.pregnancy = pregnancy
        self.start = pregnancy.dating.start if pregnancy.dating else pregnancy.first
        """With no dating, windows are counted from the latest day on which it can have begun."""
        self.early_until = self.start + LAPSES["early_test"]
        self._day = 0 if pregnancy.dating else None

        day = last_news(timeline, min(sign, last), last)
        is_early = sign < self.early_until and day < self.early_until
        kinds: tuple[StepKind, ...] = ("early_test", "gdm_test") if is_early else ("gdm_test",)
        self.patient, self.facts = as_on(timeline, day, deciding_fields(guideline, *kinds))
        self.main = offer(pathway.gdm_step, self.facts, self._day)
        self.early = None
        if sign < self.early_until:
            facts = self.facts
            if not is_early:
                day = last_news(timeline, sign, self.early_until - 1)
                _, facts = as_on(timeline, day, deciding_fields(guideline, "early_test"))
            self.early = offer(pathway.early_step, facts, self._day)

    def at_higher_risk(self) -> Offer | None:
        """The main test, if the model puts her at higher risk."""
        return offer(pathway.gdm_step, self.facts._replace(higher_risk=True), self._day)


def offers_in_pregnancy(
    timelines: Sequence[Timeline], model: ModelVersion | None
) -> list[list[Offers]]:
    """For each of these records, which share a guideline, and each pregnancy that she booked."""
    found, unscored = [], []
    for timeline in timelines:
        hers = [Offers(timeline, one) for one in timeline.pregnancies.all if one.signs]
        found.append(hers)
        for one in hers:
            # The model is asked only where nothing else calls for the test.
            if not (one.main and one.main.because) and not why_no_risk(one.patient.values, model):
                unscored.append(one)
    if model and unscored:
        bands = bands_for([one.patient for one in unscored], model, timelines[0].guideline)
        for one, band in zip(unscored, bands, strict=True):
            if band == "higher":
                one.main = one.at_higher_risk()
    return found


def in_pregnancy(timeline: Timeline, offers: Offers) -> list[Task]:
    pregnancy, early, main, facts = offers.pregnancy, offers.early, offers.main, offers.facts
    start, early_until = offers.start, offers.early_until
    sign, is_dated = pregnancy.signs[0].day, pregnancy.dating is not None
    finished = finishing_test(timeline, "gdm_test", pregnancy)
    if finished and not main and (main := offers.at_higher_risk()):
        # She had the test, though nothing that is known of her called for it.
        main = main._replace(because=())

    planned: dict[TaskKind, _Planned] = {}
    if early:
        test = finishing_test(timeline, "early_test", pregnancy)
        planned["early_test"] = _Planned(early, start, test.day if test else None, is_dated)
    if main:
        planned["gdm_test"] = _Planned(main, start, finished.day if finished else None, is_dated)
    if screened := screen_and_ogtt(timeline, pregnancy):
        _follow_screen(planned, *screened, offers, finished)

    tasks, until = [], timeline.diagnoses.screened_until(pregnancy)
    if retest := _for_glycosuria(timeline, pregnancy, facts):
        is_after_main = finished and finished.day < retest.about
        if is_after_main or retest.about < early_until:
            # From 24 weeks the usual test, if it is still to do, takes its place.
            tasks.append(retest.lapsing(until if is_after_main else min(until, early_until)))
    for screen, followed in screens_after_test(timeline, pregnancy):
        day, ogtt = screen.day, _after_screen(screen, offers)
        tasks.append(ogtt.task(day, day, day, until, followed, grounds=(RETEST,)))
    until = min(until, finished.day) if finished else until
    booked = min(sign, max([one.at.toordinal() for one in timeline.submissions]))
    for kind, (one, anchor, done_on, is_dated, grounds) in planned.items():
        starts_on = min(booked, done_on or NEVER)
        lapses_on = min(until, early_until) if kind == "early_test" else until
        span = pregnancy.earliest, pregnancy.last
        tasks.append(one.task(anchor, sign, starts_on, lapses_on, done_on, is_dated, grounds, span))
    return tasks


def _for_glycosuria(timeline: Timeline, pregnancy: Pregnancy, facts: Facts) -> Task | None:
    found = glycosuria_retest(timeline, pregnancy)
    if not (found and pathway.retests_for_glycosuria(timeline.guideline)):
        return None
    noted, retested = found
    test: Test | None = None if facts.verdict.situation.bariatric else "ogtt_75"
    return Task(
        "gdm_test",
        about=noted,
        starts_on=noted,
        due_from=noted,
        due_by=noted + WEEK,
        done_on=retested,
        test=test,
        late_test=test,
        because=("glycosuria",),
        grounds=(RETEST,),
    )


def _after_screen(screen: DatedTest, offers: Offers) -> Offer:
    on_the_day = pathway.facts_of(screen.patient, screen.verdict, None).day
    ogtt = offer(pathway.step_after_screen, offers.facts, on_the_day)
    assert ogtt
    return ogtt


def _follow_screen(
    planned: dict[TaskKind, _Planned],
    screen: DatedTest,
    followed: int | None,
    offers: Offers,
    finished: DatedTest | None,
) -> None:
    """A positive 50 g screen turns the test of its time into an OGTT within a week."""
    ogtt, grounds = _after_screen(screen, offers), (f"screen {screen.day}",)
    if ogtt.kind == "early_test":
        planned["early_test"] = _Planned(ogtt, screen.day, followed, grounds=grounds)
        if not followed and (main := planned.get("gdm_test")):
            instead = main.offer._replace(test=ogtt.test, late_test=ogtt.test)
            planned["gdm_test"] = main._replace(offer=instead)
        elif not followed:
            planned["gdm_test"] = _Planned(ogtt._replace(kind="gdm_test"), offers.early_until, None)
    elif finished or not followed:
        done_on = finished.day if finished else None
        planned["gdm_test"] = _Planned(ogtt, screen.day, done_on, grounds=grounds)
