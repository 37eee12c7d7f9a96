"""A message's segments, grouped by patient and by order."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from gravida.clinical.loinc import FASTING_STATUS
from gravida.interop.hl7.wire import MAX_FIELD, MessageRefused, Segment

NO_SEGMENT = Segment("")

# HL7 table 0916, and the words that laboratories put in its place.
_ATE = re.compile(
    r"^NF\b|^random$|\b(?:non|not|un)[ -]?fast(?:ing|ed)?\b|\bfasting\s*[:=?]\s*no?\b", re.I
)
_FASTED = re.compile(r"F$|(?:patient was )?fast(?:ing|ed)$|.*\bfasting\s*[:=?]\s*y(?:es)?\b", re.I)
_STATUSES = {"Y": True, "YES": True, "F": True, "N": False, "NO": False, "NF": False}
_TIMED = re.compile(r"toler|gtt|gct|challenge|load|post|screen|hour|\d\s?(?:h|min|g)", re.I)


class Obx(NamedTuple):
    place: int
    """Which OBX of the message this is, from 1."""
    segment: Segment
    of_specimen: bool
    """It follows an SPM, where the standard puts what is observed of the specimen."""


@dataclass(slots=True)
class OrderGroup:
    orc: Segment
    obr: Segment
    spm: Segment
    results: list[Obx] = field(default_factory=list)

    def specimen(self) -> str:
        """All that is said of what was tested, and for what."""
        return " ".join(text[:100] for text in (self.spm[4], self.obr[15], self.obr[4]))

    def fasted(self) -> bool | None:
        """What OBR-13, or an OBX of her fasting status, says."""
        for _, obx, _ in self.results:
            if obx[3].startswith(FASTING_STATUS) and obx.text(5).upper() in _STATUSES:
                return _STATUSES[obx.text(5).upper()]
        if not self.obr[13]:
            return None
        if _ATE.search(self.obr[13][:MAX_FIELD]):
            return False
        return True if _FASTED.match(self.obr.text(13)) else None

    def is_timed(self) -> bool:
        """Whether the order or a result is named as one after a load."""
        names = (self.obr[4], *(obx[3] for _, obx, _ in self.results if "gl" in obx[3].lower()))
        return any(_TIMED.search(name[:MAX_FIELD]) for name in names)


@dataclass(slots=True)
class PatientGroup:
    pid: Segment
    place: int
    """Which PID of the message this is, from 1. Results before any PID have 0."""
    orders: list[OrderGroup] = field(default_factory=list)
    diagnoses: list[Segment] = field(default_factory=list)
    pv1: str = ""

    def visit(self) -> str:
        """The number of her visit, or else of her account."""
        return Segment(self.pv1).text(19) or self.pid.text(18)


def read_groups(lines: list[str], specimen_first: bool) -> list[PatientGroup]:
    """With `specimen_first`, as from OUL^R22, an SPM precedes its OBRs and an ORC follows one."""
    patients: list[PatientGroup] = []
    order, orc, spm, results, of_specimen = None, NO_SEGMENT, NO_SEGMENT, 0, False
    for line in lines:
        name = line[:3] if line[3:4] in ("|", "") else ""
        if name == "OBX":
            results += 1
            if order is None and of_specimen:
                continue
            if not patients:
                raise MessageRefused(100, "An OBX comes before any PID or OBR.", "OBX", 0, results)
            if order is None:
                order = OrderGroup(NO_SEGMENT, NO_SEGMENT, NO_SEGMENT)
                patients[-1].orders.append(order)
            order.results.append(Obx(results, Segment(line), of_specimen))
        elif name == "PID":
            patients.append(PatientGroup(Segment(line), patients[-1].place + 1 if patients else 1))
            order, orc, spm, of_specimen = None, NO_SEGMENT, NO_SEGMENT, False
        elif name == "ORC" and specimen_first and order and not order.results:
            order.orc = Segment(line)
        elif name == "ORC":
            orc = Segment(line)
        elif name == "OBR":
            patients = patients or [PatientGroup(NO_SEGMENT, 0)]
            order = OrderGroup(orc, Segment(line), spm)
            patients[-1].orders.append(order)
            orc, of_specimen = NO_SEGMENT, False
        elif name == "SPM":
            of_specimen = True
            if specimen_first:
                spm = Segment(line)
            if order and not (specimen_first and order.results):
                order.spm = Segment(line)
        elif name == "DG1" and patients:
            patients[-1].diagnoses.append(Segment(line))
        elif name == "PV1" and patients:
            patients[-1].pv1 = line
    return patients
