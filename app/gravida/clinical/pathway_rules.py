"""Who is tested, with what and when: each guideline's rules as data, with their sources."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from gravida.clinical.answer import Test
from gravida.clinical.guidelines import (
    EARLY_OGTT_HBA1C,
    PREGNANCY_FLAG,
    TESTING_WEEK,
    Practice,
    Threshold,
)

WEEK = 7
MONTH = 30
YEAR = 365


class Window(NamedTuple):
    """The first and last day for a test, counted from the day that its step is timed by."""

    opens: int
    closes: int
    words: str


def before(week: int, words: str = "") -> Window:
    return Window(0, week * WEEK - 1, words or f"before {week} weeks")


def between(first: int, last: int, of: str = "") -> Window:
    return Window(first * WEEK, last * WEEK, f"at {first} to {last} weeks{of}")


def every(years: int) -> Window:
    words = "every year" if years == 1 else f"at least every {years} years"
    return Window(years * YEAR - MONTH, years * YEAR, words)


@dataclass(frozen=True, eq=False)
class Factor:
    """A flag that is true, a value from `least` up, or a result that meets `threshold`."""

    field: str
    words: str = ""
    least: float = 1
    threshold: Threshold | None = None


Criteria = tuple[tuple[Factor, ...], ...]
"""Any one of these groups calls for a test, if she has every factor in it."""

_ROUNDING = 1e-9  # A BMI worked out from height and weight can miss a whole number by this.

PRIOR_GDM = Factor("prior_gdm")
PRIOR_MACROSOMIA = Factor("prior_macrosomia")
FAMILY_HISTORY = Factor("family_history")
ANCESTRY = Factor("high_risk_ancestry")
GLYCOSURIA = Factor("glycosuria")
_BMI = {least: Factor("bmi", f"from {least}", least - _ROUNDING) for least in (23, 25, 40)}
_WITH_BMI = (FAMILY_HISTORY, ANCESTRY, Factor("hypertension"), Factor("pcos"))

ADA_FACTORS: Criteria = (
    (PRIOR_GDM,),
    (Factor("age", "from 35", 35),),
    (_BMI[40],),
    (_BMI[23], ANCESTRY),
    *((_BMI[25], other) for other in _WITH_BMI if other is not ANCESTRY),
)
# With high-risk ancestry the BMI limit is 23 for every other factor too.
ADA_FACTORS += tuple((_BMI[23], ANCESTRY, other) for other in _WITH_BMI if other is not ANCESTRY)
NICE_FACTORS: Criteria = (
    (Factor("bmi", "over 30", 30 + _ROUNDING),),
    (PRIOR_MACROSOMIA,),
    (PRIOR_GDM,),
    (FAMILY_HISTORY,),
    (ANCESTRY,),
)
RAISED_RESULTS: Criteria = tuple(
    (Factor(name, "raised for pregnancy", threshold=limit),)
    for name, limit in PREGNANCY_FLAG.items()
)
NEEDS_A_BIRTH = (PRIOR_GDM, PRIOR_MACROSOMIA)
"""A parity of 0 shows that these are absent."""


@dataclass(frozen=True, eq=False)
class Rule:
    test: Test
    window: Window
    source: str
    criteria: Criteria = ()
    """With none, the rule is for everyone."""
    late_test: Test | None = None
    """What replaces `test` once the window has closed."""
    late_alternative: Test | None = None
    """What will do as well as `test` once the window has closed."""
    site_tests: Mapping[Literal["one-step", "two-step"], Test] = field(default_factory=dict)
    """What replaces `test` at a site that screens in this way."""

    def test_under(self, practice: Practice) -> Test:
        return (
            self.site_tests.get(practice.screening, self.test) if practice.screening else self.test
        )


@dataclass(frozen=True, eq=False)
class Pathway:
    """Of the rules for one step, the first that fits her decides."""

    early: tuple[Rule, ...]
    gdm: tuple[Rule, ...]
    postpartum: Rule
    periodic: Rule
    ogtt_outside_pregnancy: bool = True

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (*self.early, *self.gdm, self.postpartum, self.periodic)


_OURS = "our judgement"
_TESTING = between(TESTING_WEEK, 28)
_AFTER = " after the birth"

_ADA_SOURCE = "ADA Standards of Care 2025"
_ADA = Pathway(
    early=(Rule("hba1c", before(15), _ADA_SOURCE, ADA_FACTORS, late_test="fasting_glucose"),),
    gdm=(Rule("ogtt_75", _TESTING, _ADA_SOURCE, site_tests={"two-step": "challenge_50"}),),
    postpartum=Rule("ogtt_75", between(4, 12, _AFTER), _ADA_SOURCE),
    periodic=Rule("hba1c", every(3), f"{_ADA_SOURCE}; the choice of test is {_OURS}"),
)


def _as_ada(source: str) -> Pathway:
    borrowed = f"as ADA, by {_OURS}"
    return Pathway(
        early=(replace(_ADA.early[0], source=borrowed),),
        gdm=(Rule("ogtt_75", _TESTING, source),),
        postpartum=replace(_ADA.postpartum, source=borrowed),
        periodic=replace(_ADA.periodic, source=borrowed),
    )


_NG3 = "NICE NG3"
_NICE = Pathway(
    early=(
        Rule(
            "ogtt_75",
            before(16, "as soon as possible"),
            f"{_NG3}; that it is late from 16 weeks is {_OURS}",
            ((PRIOR_GDM,),),
        ),
        Rule("ogtt_75", before(TESTING_WEEK, "now"), _NG3, ((GLYCOSURIA,),)),
    ),
    gdm=(
        Rule("ogtt_75", _TESTING, _NG3, NICE_FACTORS),
        Rule(
            "ogtt_75",
            Window(TESTING_WEEK * WEEK, 43 * WEEK, f"from {TESTING_WEEK} weeks"),
            _NG3,
            ((GLYCOSURIA,),),
        ),
        Rule("ogtt_75", _TESTING, _OURS, RAISED_RESULTS),
    ),
    postpartum=Rule("fasting_glucose", between(6, 13, _AFTER), _NG3, late_alternative="hba1c"),
    periodic=Rule("hba1c", every(1), _NG3),
    ogtt_outside_pregnancy=False,
)

_CANADA_SOURCE = "Diabetes Canada 2018"
_CANADA = Pathway(
    early=(Rule("hba1c", before(20), f"{_CANADA_SOURCE}; the factors are {_OURS}", ADA_FACTORS),),
    gdm=(Rule("challenge_50", _TESTING, _CANADA_SOURCE, site_tests={"one-step": "ogtt_75"}),),
    postpartum=Rule(
        "ogtt_75", Window(6 * WEEK, 183, f"at 6 weeks to 6 months{_AFTER}"), _CANADA_SOURCE
    ),
    periodic=Rule("hba1c", every(3), _OURS),
)

_ADIPS = Pathway(
    early=(
        Rule(
            "ogtt_75",
            before(20, "before 20 weeks (best at 10 to 14)"),
            "ADIPS 2025",
            ((PRIOR_GDM,), (Factor("hba1c", "from 6.0% / 42", threshold=EARLY_OGTT_HBA1C),)),
        ),
        Rule(
            "hba1c",
            before(14, "in the first trimester"),
            f"ADIPS 2025; the factors are {_OURS}",
            (*ADA_FACTORS, *NICE_FACTORS, (GLYCOSURIA,)),
        ),
    ),
    gdm=(Rule("ogtt_75", _TESTING, "ADIPS 2025"),),
    postpartum=Rule(
        "ogtt_75", between(6, 12, _AFTER), "an Australian summary, not ADIPS's own text"
    ),
    periodic=Rule("hba1c", every(3), _OURS),
)

PATHWAYS = {
    "ada": _ADA,
    "ada-nddg": _ADA,
    "iadpsg": _as_ada("IADPSG 2010"),
    "who": _as_ada("WHO 2013"),
    "nice": _NICE,
    "canada": _CANADA,
    "adips": _ADIPS,
}

# Under every guideline. All are our judgement.
PREDIABETES_RETEST = Rule("hba1c", every(1), _OURS)
NOW = Window(0, 0, "now")
AFTER_A_SCREEN = Window(0, WEEK, "within a week")
TO_CONFIRM = Window(0, 2 * WEEK, "within 2 weeks")
FOR_RISK = Window(0, 3 * MONTH, "within 3 months")
ANY_POSTPARTUM_TEST_DAY = YEAR
"""From this long after the birth, any test for diabetes stands in for the postpartum one."""
