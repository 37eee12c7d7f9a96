"""The LOINC codes that Gravida reads, and the look-alikes that it does not."""

from typing import NamedTuple

from gravida.clinical import units as u
from gravida.clinical.fields import GLUCOSE, RESULTS
from gravida.clinical.units import Unit

# What a code can give besides a field of the patient.
LAST_PERIOD = "last_menstrual_period"
DUE_DATE = "due_date"
USUAL_WEIGHT = "weight_before_pregnancy"
URINE_GLUCOSE = "urine_glucose"
"""A dipstick's count of pluses, from which `glycosuria` follows."""
OTHER_GLUCOSE = "other_glucose"
"""A blood glucose of a kind that no guideline reads, or whose code is not known."""
OTHER_HBA1C = "other_hba1c"
UNKNOWN_TEST = "unknown_test"
"""A result flagged as critical, of which neither the code nor the name rules out a glucose."""
DATES = (LAST_PERIOD, DUE_DATE)
NEVER_USED = (OTHER_GLUCOSE, OTHER_HBA1C, UNKNOWN_TEST)
ANY_RESULT = frozenset((*RESULTS, *NEVER_USED))
ANY_GLUCOSE = (*GLUCOSE, OTHER_GLUCOSE)
_MEASURED_AS = {USUAL_WEIGHT: "weight", OTHER_GLUCOSE: "random_glucose", OTHER_HBA1C: "hba1c"}


def measured_as(name: str) -> str:
    """The field whose units and range hold for what a code gives."""
    return _MEASURED_AS.get(name, name)


class Code(NamedTuple):
    field: str
    unit: Unit | None = None
    """The unit that the code leads one to expect, where it names one."""
    load: int | None = None
    """The grams of glucose that the code says were given."""
    laboratory: bool = True
    """False for capillary blood and meters, which the thresholds were not set for."""


def _glucose(
    field: str, mass: str, molar: str, load: int | None = None, laboratory: bool = True
) -> dict[str, Code]:
    return {
        code: Code(field, unit, load, laboratory)
        for codes, unit in ((mass, u.MG_DL), (molar, u.MMOL_L))
        for code in codes.split()
    }


def _each(codes: str, field: str, unit: Unit | None = None) -> dict[str, Code]:
    return dict.fromkeys(codes.split(), Code(field, unit))


LOINC: dict[str, Code] = {
    **_glucose(
        "fasting_glucose",
        "1558-6 17865-7 10450-5 1554-5 1547-9 1557-8",
        "14771-0 14768-6 77145-1 47622-6 76629-5 101476-0",
    ),
    **_each("35184-1", "fasting_glucose"),
    **_glucose("fasting_glucose", "1556-0 41604-0 40858-3", "14770-2", laboratory=False),
    **_glucose("fasting_glucose", "1552-9", "14996-3", 75),
    **_glucose("fasting_glucose", "1549-5", "70208-4", 100),
    **_glucose("glucose_1h", "20438-8", "14756-1"),
    **_glucose("glucose_1h", "1507-3", "51597-3", 75),
    **_glucose("glucose_1h", "1501-6", "14753-8", 100),
    **_glucose("glucose_2h", "20436-2", "14759-5"),
    **_glucose("glucose_2h", "1518-0", "14995-5", 75),
    **_glucose("glucose_2h", "1514-9", "14757-9", 100),
    **_glucose("glucose_3h", "20437-0", "14765-2"),
    **_glucose("glucose_3h", "1533-9", "32320-4", 75),
    **_glucose("glucose_3h", "1530-5", "14764-5", 100),
    **_glucose("challenge_glucose", "1504-0", "14754-6"),
    **_glucose(
        "random_glucose",
        "2345-7 2339-0 74774-1 41652-9 41651-1 104655-6",
        "14749-6 15074-8 77135-2 39480-9 39481-7 100746-7",
    ),
    **_glucose(
        "random_glucose",
        "41653-7 32016-8 2340-8 2341-6 104597-0 104598-8",
        "14743-9 51596-5 72516-8",
        laboratory=False,
    ),
    **_each("4269-7", "ogtt_load"),
    **_each("4548-4 17856-6 4549-2 17855-8", "hba1c", u.PERCENT),
    **_each("59261-8", "hba1c", u.MMOL_MOL),
    **_each("27860-6", "insulin_2h", u.MICRO_UNITS_ML),
    **_each("82810-3", "pregnant"),
    **_each("18185-9 11884-4 11888-5 57714-8 11887-7 53693-8 53695-3", "gestational_weeks"),
    **_each("11885-1 11886-9 53691-2", "gestational_weeks"),
    **_each("49051-6", "gestational_weeks", u.WEEKS),
    **_each("49052-4", "gestational_weeks", u.DAYS),
    **_each("8665-2", LAST_PERIOD),
    **_each("11778-8 11781-2 53692-0 11779-6 11780-4 53694-6 57063-0 57064-8 90368-2", DUE_DATE),
    **_each("11996-6", "pregnancies"),
    **_each("8302-2 3137-7", "height"),
    **_each("29463-7 3141-9", "weight"),
    **_each("56077-1", USUAL_WEIGHT),
    **_each("39156-5", "bmi"),
    **_each("8280-0 56086-2", "waist"),
    **_each("25428-4 50555-2 5792-7 2349-9", URINE_GLUCOSE),
    **_each("8480-6", "systolic_bp"),
    **_each("8462-4", "diastolic_bp"),
}

ROUGH_DATING = (
    "11885-1",
    "11886-9",
    "53691-2",
    "11779-6",
    "11780-4",
    "57063-0",
    "57064-8",
    "90368-2",
)
"""From her cycle or an examination. A scan's or the clinician's figure of that time comes first."""
FASTING_STATUS = "49541-6"

ORDER_LOADS = {"50608-9": 100, "81324-6": 75, "50583-4": 50}
"""The panels by which a test or a screen in pregnancy is ordered, and their loads."""
PRESSURE_PANELS = ("85354-9", "55284-4")

PREGNANCY_ANSWERS = {
    "77386006": True,  # SNOMED CT: pregnant
    "72892002": True,  # SNOMED CT: normal pregnancy
    "LA15173-0": True,
    "60001007": False,  # SNOMED CT: not pregnant
    "LA26683-5": False,
}
"""The coded values of a pregnancy status."""

UNUSED_GLUCOSE = (
    *("14761-1", "40287-5", "1521-4", "10449-7", "16915-1"),  # After a meal.
    *("53049-3", "88365-2"),  # Before a meal.
    "1527-1",  # 30 minutes after a load.
    *("50206-2", "50212-0"),  # A first or second specimen, of no stated time.
)
"""Blood glucose that no guideline reads. It is named in the answer, and can be critical."""

OTHER_TESTS = (
    *("2823-3", "6298-4", "2951-2", "2947-0", "2075-0", "17861-6", "2000-8", "1994-3"),
    *("19123-9", "2601-3", "2777-1", "2524-7", "32693-4", "2028-9", "1963-8"),
    *("3094-0", "2160-0", "1975-2", "718-7", "3255-7"),
)
"""Electrolytes and the like: often critical, in a glucose's units, and sent with no name."""

LOOK_ALIKES = {
    code: what
    for what, codes in {
        "glucose in urine": "1503-2 1505-7 1509-9 1516-4 1520-6 1532-1 1555-2 6748-8",
        "mean glucose, estimated from HbA1c": "53553-4 27353-2",
        "HbA1c as a mass": "41995-2",
        "HbA1c on the Japanese scale": "62388-4",
        "fasting or untimed insulin": "20448-7 14796-7 27873-9 59179-2",
        "insulin as a mass": "1564-4",
        "a count of births": "11977-6 11640-0",
        "birth weight": "8339-4",
    }.items()
    for code in codes.split()
}
"""Codes that are easily taken for an input, with what each really is. None is ever read."""
