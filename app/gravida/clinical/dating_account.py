"""Which values dated her pregnancy for an answer, and why each of the others did not."""

from gravida.clinical.candidate import Candidate
from gravida.clinical.loinc import LAST_PERIOD
from gravida.clinical.pregnancy import PREGNANCY_FIELDS, Pregnancy
from gravida.clinical.selection_log import SelectionLog
from gravida.clinical.timeline import Timeline


def account_for_dating(
    timeline: Timeline,
    log: SelectionLog,
    rows: dict[str, list[Candidate]],
    pregnancy: Pregnancy | None,
) -> None:
    """Take the values about pregnancy out of `rows`, and log each as used or dropped."""
    pregnancies, today = timeline.pregnancies, log.today
    if pregnancy:
        dating, status = pregnancy.dating_on(today), timeline.stated("pregnant", today)
        is_hers = status and status.given and status.day >= pregnancy.earliest
        basis = [dating.row if dating else None, status if is_hers else None]
    else:
        last = pregnancies.before(today)
        basis = [pregnancies.denial(today), last.end.row if last and last.end else None]
        if last and last.end and last.end.is_denial and last.dating and last.end.day == today:
            weeks = int(last.dating.weeks_on(today))
            text = f"Her record showed a pregnancy of {weeks} weeks, now taken to have ended."
            log.tell("pregnancy_ended", text)
    used = set()
    for row in basis:
        if row:
            log.use(row)
            used.add(id(row.seen))
    for name in filter(rows.__contains__, PREGNANCY_FIELDS):
        for row in rows.pop(name):
            if id(row.seen) in used or not log.check(row):
                continue
            if pregnancy and any(row.seen is one.seen for one in pregnancy.doubted):
                why = "her last period is later than the day on which the pregnancy was dated"
                log.drop([row], "contradiction", why)
            else:
                log.drop([row], *_why_not_dating(row, pregnancy))


def _why_not_dating(row: Candidate, pregnancy: Pregnancy | None) -> tuple[str, str]:
    if not row.is_sound:
        return "impossible", "it lies more than 40 weeks ahead, or far in the past"
    if row.field == LAST_PERIOD and row.given.toordinal() > row.day:
        return "impossible", "its date lies after the day it was recorded"
    if row.field == "pregnant" and not pregnancy:
        return "stale", "it no longer says whether she is pregnant"
    if row.field == "pregnant" and pregnancy and not row.given:
        is_recent = bool(pregnancy.signs) and row.day >= pregnancy.signs[-1].day - 1
        why = "the rest of the record shows a pregnancy"
        return "contradiction" if is_recent else "superseded", why
    is_dating = row.field in ("pregnant", "gestational_weeks", "due_date")
    if is_dating and not (pregnancy and row.day >= pregnancy.earliest):
        return "ended_pregnancy", "that pregnancy has ended"
    return "superseded", "the pregnancy is dated by another value"
