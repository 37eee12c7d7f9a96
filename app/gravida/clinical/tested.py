"""One test in her record, read in the context of its own day."""

from typing import NamedTuple

from gravida.clinical import ogtt, pathway
from gravida.clinical.answer import Test
from gravida.clinical.patient import Patient
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.submission import Submission
from gravida.clinical.verdict import Verdict


class DatedTest(NamedTuple):
    day: int
    rows: ogtt.Test
    submission: Submission
    pregnancy: Pregnancy | None
    patient: Patient
    """Its results with their context, but without any diagnosis that she already had."""
    verdict: Verdict

    @property
    def in_diabetes_range(self) -> list[str]:
        """Those of its results that are, in whatever context she could be."""
        verdict = self.verdict
        return verdict.interpretations[0].in_diabetes_range if verdict.finding == "diabetes" else []

    @property
    def confirming_test(self) -> Test:
        return pathway.confirming_test(self.in_diabetes_range, self.verdict.situation)

    @property
    def is_raised_by_steroids(self) -> bool:
        return self.verdict.interpretations[0].after_steroids

    @property
    def is_positive_screen(self) -> bool:
        return "challenge_glucose" in self.rows and self.verdict.interpretations[0].positive_screen

    @property
    def is_whole_ogtt(self) -> bool:
        """A tolerance test in pregnancy that has every draw, and that steroids did not raise."""
        return self.verdict.interpretations[0].complete and not self.is_raised_by_steroids

    @property
    def known_on(self) -> int:
        """Its day, or the day it was sent if its sender's zone was already in the next."""
        return self.day - (self.submission.at.toordinal() == self.day - 1)

    def completes(self, kind: pathway.StepKind) -> bool:
        return pathway.is_completed(kind, pathway.facts_of(self.patient, self.verdict, None))
