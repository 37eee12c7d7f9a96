"""Which of her tolerance tests and 50 g screens an answer reads."""

from collections.abc import Collection
from typing import Any

from gravida.clinical import ogtt
from gravida.clinical.candidate import Candidate
from gravida.clinical.guidelines import TESTING_WEEK, Guideline
from gravida.clinical.interpretation import SERIOUSNESS
from gravida.clinical.patient import parse_patient
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.selection_log import SelectionLog
from gravida.clinical.situation import situation_of
from gravida.clinical.verdict import judge


class ChosenTest:
    def __init__(
        self,
        log: SelectionLog,
        context: dict[str, Any],
        pregnancy: Pregnancy | None,
        guideline: Guideline,
    ) -> None:
        """`context` is what is known of her besides her results."""
        self._log, self._context = log, context
        self._pregnancy, self._guideline = pregnancy, guideline

    def among(self, draws: list[Candidate]) -> dict[str, Any]:
        """One tolerance test and one 50 g screen, with the gestation on the day of the later."""
        log = self._log
        if not draws:
            return self._fields(())
        early: list[Candidate] = []
        if (weeks_now := self._weeks_on(log.today) or 0) >= TESTING_WEEK:
            early = [row for row in draws if (self._weeks_on(row.day) or 0) < TESTING_WEEK]
        chosen = self._choose([row for row in draws if row not in early] if early else draws)
        if early and (first := self._choose(early)):
            if self._outweighs(first, chosen):
                log.drop(chosen.values(), "other_test", "an earlier test has a graver finding")
                chosen = first
                now = f"She is now at {int(weeks_now)} weeks."
                log.tell("tested_early", f"These results are from before 24 weeks. {now}")
            else:
                why = "it is from before 24 weeks, which have passed"
                log.drop(first.values(), "too_early", why)
        for row in chosen.values():
            log.use(row)
            if row.load:
                log.use(row.dose)
        return self._fields(chosen.values())

    def _choose(self, rows: list[Candidate]) -> ogtt.Test:
        draws, screens = ogtt.draws_and_screens(rows)
        test = ogtt.choose_test(self._log, draws, self._severity_rank)
        screen = self._log.latest(screens) if screens else None
        return test | {screen.field: screen} if screen else test

    def _outweighs(self, early: ogtt.Test, later: ogtt.Test) -> bool:
        """Early results cannot stand for the test that is due, but a raised one still counts."""
        rank = self._severity_rank
        # A later fasting glucose is no test, and replaces only another fasting glucose.
        untested = not later or (
            later.keys() == {"fasting_glucose"} != early.keys() and rank(early) < rank(later)
        )
        if rank(early) > SERIOUSNESS.index("abnormal" if untested else "diabetes"):
            return False
        return not (later and (rank(later) == 0 or any(r.is_critical() for r in later.values())))

    def _severity_rank(self, test: ogtt.Test) -> int:
        patient = parse_patient(self._context | self._fields(test.values()))
        verdict = judge(situation_of(patient, self._guideline))
        finding = min((verdict.finding, *verdict.possible), key=SERIOUSNESS.index)
        # A test under way counts for as much as an earlier normal one, and so comes first.
        under_way = finding == "incomplete" and test.keys() != {"fasting_glucose"}
        return SERIOUSNESS.index("normal" if under_way else finding)

    def _fields(self, rows: Collection[Candidate]) -> dict[str, Any]:
        usual_load, day = None, 0
        for row in rows:
            usual_load, day = usual_load or row.sender.defaults.load, max(day, row.day)
        given = ogtt.as_fields(rows, usual_load, self._context.get("pregnant"))
        if (weeks := self._weeks_on(day or self._log.today)) is not None:
            given["gestational_weeks"] = ogtt.possible_weeks(weeks)
        return given

    def _weeks_on(self, day: int) -> float | None:
        dating = self._pregnancy and self._pregnancy.dating_on(day)
        return dating.weeks_on(day) if dating else None
