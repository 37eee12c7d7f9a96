"""What the results mean once pregnancy, gestation and load are all taken as known."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gravida.clinical import guidelines as g
from gravida.clinical.answer import Finding
from gravida.clinical.fields import GLUCOSE, POST_LOAD, phrase
from gravida.clinical.guidelines import Cut
from gravida.clinical.situation import Situation

SERIOUSNESS: tuple[Finding, ...] = (
    "diabetes",
    "gestational_diabetes",
    "abnormal",
    "prediabetes",
    "normal",
    "incomplete",
)
LATER_TEST = "ogtt_24_28_weeks"
CRITICALLY_LOW = "critically low"
FLAGGED = "raised for pregnancy"


class Context(NamedTuple):
    pregnant: bool
    late: bool = False
    load: int = 75


class Comparison(NamedTuple):
    field: str
    cut: Cut
    met: bool
    rule: str


@dataclass
class Reading:
    context: Context
    reasons: list[tuple[Finding, str]] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    critical: list[Comparison] = field(default_factory=list)
    in_diabetes_range: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    complete: bool = False
    """The pregnancy OGTT has every draw."""
    under_way: bool = False
    """The pregnancy OGTT has some draws, and the rest could change the finding."""
    positive_screen: bool = False
    meets_pregnancy_threshold: bool = False

    @property
    def finding(self) -> Finding:
        return min((finding for finding, _ in self.reasons), key=SERIOUSNESS.index)

    @property
    def summary(self) -> str:
        return " ".join(text for finding, text in self.reasons if finding == self.finding)

    def compare(self, situation: Situation, cuts: Mapping[str, Cut], rule: str) -> list[str]:
        """Compare each result that `cuts` has a threshold for. Returns the fields that meet it."""
        made = [
            Comparison(name, cut, situation.meets(name, cut), rule)
            for name, cut in cuts.items()
            if situation.has(name)
        ]
        self.comparisons += made
        return [one.field for one in made if one.met]

    def find(self, finding: Finding, reason: str) -> None:
        self.reasons.append((finding, reason[0].upper() + reason[1:]))


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *most, last = words
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def _are(fields: list[str]) -> str:
    return f"the {listed(map(phrase, fields))} {'is' if len(fields) == 1 else 'are'}"


def read(situation: Situation, context: Context) -> Reading:
    reading = Reading(context)
    if context.pregnant:
        _read_in_pregnancy(situation, reading)
    else:
        _read_outside_pregnancy(situation, reading)
    _read_diabetes_range(situation, reading)
    _read_critical(situation, reading)
    if reading.finding in ("diabetes", "gestational_diabetes"):
        reading.needs, reading.under_way = [], False
    return reading


def _read_diabetes_range(situation: Situation, reading: Reading) -> None:
    cuts = dict(g.DIABETES)
    if reading.context.load != 75:
        del cuts["glucose_2h"]
    if not situation.symptoms:
        random = {"random_glucose": cuts.pop("random_glucose")}
        if reading.compare(situation, random, "diabetes, with symptoms"):
            text = "the random glucose is high, which is diabetes only if there are symptoms."
            reading.find("abnormal", text)
    reading.in_diabetes_range = reading.compare(situation, cuts, "diabetes")
    if reading.in_diabetes_range:
        reading.find("diabetes", f"{_are(reading.in_diabetes_range)} in the diabetes range.")


def _read_critical(situation: Situation, reading: Reading) -> None:
    high = g.CRITICAL_HIGH_IN_PREGNANCY if reading.context.pregnant else g.CRITICAL_HIGH
    for name in filter(situation.has, GLUCOSE):
        if not situation.meets(name, g.CRITICAL_LOW):
            reading.critical.append(Comparison(name, g.CRITICAL_LOW, True, CRITICALLY_LOW))
        elif situation.meets(name, high):
            rule = "critically high" + (" in pregnancy" if reading.context.pregnant else "")
            reading.critical.append(Comparison(name, high, True, rule))
    if reading.critical:
        reading.find("abnormal", "a critical value is abnormal, whatever the other results are.")


def _read_outside_pregnancy(situation: Situation, reading: Reading) -> None:
    guideline = situation.guideline
    bands = (situation.prior_gdm and guideline.bands_after_gdm) or guideline.bands
    diagnostic = [name for name in g.ADA_BANDS if situation.has(name)]
    if raised := reading.compare(situation, bands, "prediabetes"):
        reading.find("prediabetes", f"{_are(raised)} in the prediabetes range.")
    elif diagnostic:
        reading.find("normal", f"{_are(diagnostic)} under every threshold.")
    else:
        reading.find("incomplete", "there is no fasting glucose, 2-hour glucose or HbA1c to read.")
        reading.needs = ["fasting_glucose", "hba1c"]


def _read_in_pregnancy(situation: Situation, reading: Reading) -> None:
    guideline, (_, late, load) = situation.guideline, reading.context
    test = guideline.tests.get(load)
    raised = _read_ogtt(situation, reading, test) if test else []
    negative_screen = _read_screen(situation, reading)
    if flagged := reading.compare(situation, g.PREGNANCY_FLAG, FLAGGED):
        reading.find("abnormal", f"{_are(flagged)} raised for pregnancy.")
    reading.meets_pregnancy_threshold = bool(raised or flagged or reading.positive_screen)

    if test is None:
        text = f"{guideline.title} has no thresholds for a {load} g test: it uses a 75 g one."
        reading.find("incomplete", text)
        reading.needs = list(guideline.tests[75].draws)
        return
    missing = [name for name in test.draws if not situation.has(name)]
    started = any(situation.has(name) for name in POST_LOAD if name in test.draws) or (
        late and situation.load is not None and situation.has("fasting_glucose")
    )
    reading.under_way = started and bool(missing)
    if late and reading.complete and not raised:
        reading.find("normal", f"every value of the {load} g OGTT is under its threshold.")
    elif late and negative_screen and guideline.accepts_screen and not raised:
        reading.find("normal", "the 50 g screen is negative.")
        if reading.finding == "normal":
            reading.under_way = False
        else:
            reading.needs = missing
    elif reading.under_way:
        reading.find("incomplete", f"the {load} g OGTT lacks the {listed(map(phrase, missing))}.")
        reading.needs = missing
    elif late:
        reading.find("incomplete", "gestational diabetes is not ruled out without a complete OGTT.")
        reading.needs = missing
    else:
        early = f"{_are(raised)} raised, but not diagnostic this early. " if raised else ""
        text = "Gestational diabetes cannot be ruled out before the test at 24 to 28 weeks."
        reading.find("incomplete", early + text)
        reading.needs = [LATER_TEST]


def _applies(situation: Situation, reading: Reading) -> bool:
    return reading.context.late or situation.guideline.applies_early


def _read_ogtt(situation: Situation, reading: Reading, test: g.Ogtt) -> list[str]:
    load = reading.context.load
    raised = reading.compare(situation, test.draws, f"gestational diabetes, {load} g")
    reading.complete = all(map(situation.has, test.draws))
    if len(raised) >= test.needed:
        met = f"{_are(raised)} at or above the {load} g threshold for gestational diabetes"
        if _applies(situation, reading):
            reading.find("gestational_diabetes", f"{met}.")
        elif raised != ["fasting_glucose"]:
            reading.find("abnormal", f"{met}, which is not diagnostic before 24 weeks.")
    elif raised and reading.complete:
        text = f"{_are(raised)} raised, but the {load} g OGTT needs two raised values to diagnose."
        reading.find("abnormal", text)
    return raised


def _read_screen(situation: Situation, reading: Reading) -> bool:
    """Read the 50 g screen. Returns whether there is one and it is negative."""
    guideline, name = situation.guideline, "challenge_glucose"
    if not reading.compare(situation, {name: guideline.screen}, "positive 50 g screen"):
        return situation.has(name)
    outright = guideline.diagnostic_screen
    if (
        outright
        and _applies(situation, reading)
        and reading.compare(situation, {name: outright}, "gestational diabetes, 50 g")
    ):
        reading.find("gestational_diabetes", "the 50 g screen is high enough to diagnose alone.")
    elif not reading.complete:
        reading.positive_screen = True
        reading.find("abnormal", "the 50 g screen is positive, which is not yet a diagnosis.")
    return False
