"""A reading as an ORU^R01."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from gravida.clinical.answer import ACTION_LABELS, FINDING_LABELS, Answer
from gravida.clinical.wording import as_lines, shown_risk
from gravida.interop.flags import answer_flag
from gravida.interop.hl7.acks import APPLICATION, reply_header
from gravida.interop.hl7.results import Heading
from gravida.interop.hl7.wire import Segment, escape, segment, write_time

SYSTEM = "99GRV"
"""Gravida's own codes. HL7 keeps names that start with 99 for local systems."""
ROWS = {
    "READING": ("FT", "Glucose interpretation"),
    "FINDING": ("CE", "Finding"),
    "ACTION": ("CE", "Next step"),
    "RISK": ("NM", "Estimated risk"),
    "PREDICTION": ("ST", "Prediction ID"),
}
NULL = '""'

_NOT_APPROVED = "Preliminary: made by software, and not yet approved by a clinician."


class OutboundResult(NamedTuple):
    """What the receiver is told of one order's reading."""

    order_id: str
    heading: Heading
    status: str
    """As in OBX-11: P, F, C or W."""
    answer: Answer | None = None
    """None for a withdrawal."""
    replaces: bool = False
    approver: str | None = None


def write_oru(
    outbound_results: Sequence[OutboundResult], control_id: str, at: datetime, charset: str | None
) -> str:
    """One message, addressed to the sender of the first order's results."""
    body, last_pid = [], ""
    for place, outbound in enumerate(outbound_results, 1):
        if outbound.heading.pid != last_pid:
            last_pid = outbound.heading.pid
            body.append((last_pid.rstrip("|") or "PID") + "\r")
        body += _order(outbound, place, write_time(at))
    text, answered = "".join(body), outbound_results[0].heading.msh
    if not (charset or (text + answered).isascii()):
        charset = "UNICODE UTF-8"
    msh_18 = f"||||||{charset}" if charset else ""
    return reply_header(Segment(answered), "ORU^R01", control_id, at, msh_18) + text


def _order(outbound: OutboundResult, place: int, time: str) -> list[str]:
    source, answer = Segment(outbound.heading.obr), outbound.answer
    parent = "^".join(source[number].replace("^", "&") for number in (2, 3))
    obr = {
        1: str(place),
        2: source[2],
        3: f"{outbound.order_id[:20]}^{APPLICATION}",
        4: f"READING^{ROWS['READING'][1]}^{SYSTEM}",
        7: source[7],
        16: source[16],
        22: time,
        25: "C" if outbound.status == "W" else outbound.status,
        29: parent.rstrip("^"),
    }
    values = _values(outbound, answer) if answer else _WITHDRAWN
    flag, collected = (answer and answer_flag(answer)) or "", source[7]
    approver = f"^{escape(outbound.approver)}" if outbound.approver else ""
    rows = [segment("OBR", obr)]
    for number, (code, value) in enumerate(values.items(), 1):
        kind, label = ROWS[code]
        unit = "%^^UCUM" if code == "RISK" else ""
        row = f"OBX|{number}|{kind}|{code}^{label}^{SYSTEM}||{value}|{unit}||"
        row += f"{flag if number <= 2 else ''}|||{outbound.status}|||{collected}||{approver}"
        rows.append(row.rstrip("|") + "\r")
    return rows


_WITHDRAWN = dict.fromkeys(ROWS, NULL) | {"READING": "This reading is withdrawn: do not act on it."}


def _values(outbound: OutboundResult, answer: Answer) -> dict[str, str]:
    finding, action, risk = answer["diagnosis"]["finding"], answer["action"], shown_risk(answer)
    lines = as_lines(answer)
    if outbound.replaces:
        lines.append("This replaces an earlier reading of the same order.")
    lines.append(f"Approved by {outbound.approver}." if outbound.approver else _NOT_APPROVED)
    values = {
        "READING": "\\.br\\".join(map(escape, lines)),
        "FINDING": f"{finding}^{escape(FINDING_LABELS[finding])}^{SYSTEM}",
        "ACTION": f"{action}^{escape(ACTION_LABELS[action])}^{SYSTEM}",
    }
    if risk or outbound.replaces:  # The null clears a risk that the earlier reading showed.
        values["RISK"] = f"{100 * risk['probability']:.2f}" if risk else NULL
    return values | {"PREDICTION": answer["id"]}
