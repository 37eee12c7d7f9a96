"""Which height, weight and BMI an answer uses."""

from datetime import date

from gravida.clinical.candidate import Candidate
from gravida.clinical.fields import FIELDS
from gravida.clinical.loinc import USUAL_WEIGHT
from gravida.clinical.pregnancy import Pregnancy
from gravida.clinical.risk import ADULT
from gravida.clinical.selection_log import YEAR, SelectionLog

BODY_SIZE = ("bmi", "weight")
"""The measures that a pregnancy changes."""
_ANY_SIZE = (*BODY_SIZE, USUAL_WEIGHT)


def keep_adult_heights(log: SelectionLog, rows: dict[str, list[Candidate]], born: date) -> None:
    """A height holds for good once she has stopped growing, and until then for a year."""
    if heights := rows.get("height"):
        since = min(born.toordinal() + ADULT * YEAR, log.today - YEAR)
        log.drop((r for r in heights if r.day < since), "stale", "she was still growing then")
        rows["height"] = [row for row in heights if row.day >= since]


def keep_booking_size(
    log: SelectionLog, rows: dict[str, list[Candidate]], pregnancy: Pregnancy
) -> None:
    """Her size is that from the year before the pregnancy, or else the earliest in it."""
    has_height = any(map(log.check, rows.get("height", ())[:1]))
    sizes: list[Candidate] = []
    for name in _ANY_SIZE:
        if name in rows:
            rows[name] = list(filter(log.check, rows[name]))
            sizes += rows[name]
    if len(sizes) < 2:
        return
    # A weight gives no BMI without a height, and so cannot stand in for one.
    usable = sizes if has_height else rows.get("bmi") or sizes
    days = sorted(row.day for row in usable if row.field in BODY_SIZE)
    recent = [day for day in days if day >= pregnancy.first - YEAR]
    since = pregnancy.first - YEAR if recent else 0
    booking = max([pregnancy.first, *(recent or days)[:1]])
    for row in sizes:
        if row.day < since or (row.day > booking and row.field in BODY_SIZE):
            log.drop([row], "superseded", "her size at booking is known")
            rows[row.field].remove(row)


def choose_body_size(log: SelectionLog, pregnancy: Pregnancy | None) -> None:
    """Of the sizes in use, keep those that agree: before the pregnancy first, then the newest."""
    used = log.used
    usual = used.pop(USUAL_WEIGHT, None)
    if usual and "weight" in used and not (pregnancy and usual.day >= pregnancy.earliest):
        log.drop([usual], "superseded", "her present weight is known")
    elif usual:
        if "weight" in used:
            log.drop([used["weight"]], "superseded", "her weight before pregnancy is known")
        usual = usual.read_as("weight")
        log.use(usual)
    if "weight" not in used or "height" not in used:
        return
    weight, height, bmi = used["weight"], used["height"], used.get("bmi")
    possible = FIELDS["bmi"].low <= weight.amount / (height.amount / 100) ** 2 <= FIELDS["bmi"].high
    if bmi and possible and (weight is usual or bmi.day < weight.day):
        log.drop([used.pop("bmi")], "superseded", "it is worked out from her weight instead")
    elif bmi and bmi.day > weight.day:
        log.drop([used.pop("weight")], "superseded", "her BMI is more recent")
    elif not bmi and not possible:
        both = [used.pop("weight"), used.pop("height")]
        log.drop(both, "contradiction", "her height and weight give an impossible BMI")
