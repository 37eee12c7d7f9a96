"""Which messages are taken, and how each is acknowledged."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from gravida.interop.hl7.wire import (
    DELIMITERS,
    File,
    Message,
    MessageRefused,
    Segment,
    echo,
    escape,
    part,
    segment,
    write_time,
)
from gravida.platform.database import now

APPLICATION = "GRAVIDA"
LATEST = "2.5.1"
MAX_TEXT = 250
RESULT_EVENTS = {"ORU": ("R01", "R30", "R31", "R32"), "OUL": ("R21", "R22", "R23", "R24")}
ADT_EVENTS = ("A01", "A03", "A04", "A05", "A08", "A28", "A31", "A34", "A40", "A47")
NO_HEADER = Segment("MSH|^~\\&")

_EVENTS = RESULT_EVENTS | {"ADT": ADT_EVENTS}
_VERSION = re.compile(r"2\.[1-9](\.\d)?", re.ASCII)
_CONDITIONS = ("AL", "NE", "ER", "SU")
_NEVER_ACKNOWLEDGED = "|||NE|NE"
"""MSH-13 to MSH-16."""
_ERRORS = {
    100: "Segment sequence error",
    101: "Required field missing",
    102: "Data type error",
    200: "Unsupported message type",
    201: "Unsupported event code",
    202: "Unsupported processing id",
    203: "Unsupported version id",
    207: "Application internal error",
}


def check_header(message: Message) -> None:
    """Raise `MessageRefused` unless this is a message of results, or an ADT, that can be read."""
    if (events := _EVENTS.get(message.type)) is None:
        text = "Only results and news of patients are taken: send ORU, OUL or ADT."
        raise MessageRefused(200, text, "MSH", 9)
    if (message.event or RESULT_EVENTS.get(message.type, [""])[0]) not in events:
        raise MessageRefused(201, f"The event must be one of {', '.join(events)}.", "MSH", 9)
    if message.processing_id not in ("P", "T", "D"):
        raise MessageRefused(202, "MSH-11 must be P, T or D.", "MSH", 11)
    if not _version_in(message.header[12]):
        raise MessageRefused(203, "MSH-12 must be a version of HL7 v2, such as 2.5.1.", "MSH", 12)
    if message.delimiters is None:
        raise MessageRefused(
            102, "MSH-1 and MSH-2 must be five different punctuation marks.", "MSH", 2
        )
    if not message.control_id:
        raise MessageRefused(101, "MSH-10, the message control ID, is missing.", "MSH", 10)


def new_control_id() -> str:
    return secrets.token_hex(10)


@lru_cache(maxsize=64)
def _version_in(field: str) -> str | None:
    version = part(field.partition("~")[0])
    return version if _VERSION.fullmatch(version) else None


def _addressed(to: Segment, at: datetime) -> str:
    """Fields 1 to 7 of a header that answers `to`."""
    parties = echo(f"{to[5] or APPLICATION}|{to[6]}|{to[3]}|{to[4]}")
    return f"{DELIMITERS}|{parties}|{write_time(at)}"


def reply_header(to: Segment, kind: str, control_id: str, at: datetime, more: str = "") -> str:
    """The MSH of a message that goes back to whoever sent `to`. `more` follows MSH-12."""
    version = _version_in(to[12]) or LATEST
    structure = "" if version < "2.3.1" else "^ACK" if kind.startswith("ACK") else "^ORU_R01"
    kind, processing_id = (kind + structure).rstrip("^"), echo(to[11]) or "P"
    return f"MSH{_addressed(to, at)}||{kind}|{control_id}|{processing_id}|{version}{more}\r"


@dataclass(slots=True)
class Receipt:
    """What became of one message. A resend gets an equal receipt, and so the same ACK."""

    header: Segment
    refusal: MessageRefused | None = None
    encoding: str = "utf-8"
    original_mode: bool = False
    """The sender's profile overrules MSH-15 and MSH-16."""
    control_id: str | None = None
    at: datetime | None = None
    """The id and time of the ACK of a stored message. Any other gets new ones."""
    notes: Sequence[str] = ()
    interpretation: str | None = None
    """The ORU of its readings, if one was asked for and there is any."""

    def wanted(self) -> str | None:
        """The ACK that the sender waits for on its connection, if it waits for one."""
        if self.original_mode or not (self._condition(15) or self._condition(16)):
            return self.application_ack()
        if self._asks(15):
            return self._ack(self._commit_code(), self.control_id)
        if self._condition(15) in ("", "NE") and self._asks(16):
            return self.application_ack()
        return None

    def later(self, control_id: str) -> str | None:
        """In enhanced mode, the application ACK that follows as an exchange of its own."""
        separate = not self.original_mode and self._condition(15) not in ("", "NE")
        if separate and self._asks(16) and not self.refusal:
            return self._ack("AA", control_id, _NEVER_ACKNOWLEDGED)
        return None

    def application_ack(self) -> str:
        code = "AA" if not self.refusal else "AE" if self.refusal.code < 200 else "AR"
        return self._ack(code, self.control_id)

    def _commit_code(self) -> str:
        return "CA" if not self.refusal else "CR" if 200 <= self.refusal.code <= 203 else "CE"

    def _condition(self, number: int) -> str:
        condition = self.header[number].strip()
        return condition if condition in _CONDITIONS else ""

    def _asks(self, number: int) -> bool:
        return self._condition(number) in ("AL", "ER" if self.refusal else "SU")

    def _ack(self, code: str, control_id: str | None, more: str = "") -> str:
        to, kind = self.header, f"ACK^{escape(self.header.text(9, 2))}"
        ack = reply_header(to, kind, control_id or new_control_id(), self.at or now(), more)
        text = escape(str(self.refusal or " ".join(self.notes))[:MAX_TEXT])
        ack += f"MSA|{code}|{echo(to[10])}|{text}".rstrip("|") + "\r"
        return ack + _error(self.refusal, _version_in(to[12]) or LATEST) if self.refusal else ack


def _error(refusal: MessageRefused, version: str) -> str:
    coded = (str(refusal.code), _ERRORS[refusal.code], "HL70357")
    if version < "2.5":
        return segment("ERR", {1: "^".join((*refusal.location, "&".join(coded)))})
    location = "^".join(refusal.location).rstrip("^")
    return segment("ERR", {2: location, 3: "^".join(coded), 4: "E", 8: escape(str(refusal))})


def reply_to(file: File, replies: list[str]) -> str:
    """The replies to a file's messages as one text: a batch, if the file was one."""
    if file.miscount:
        replies = [*replies, Receipt(NO_HEADER, file.miscount).application_ack()]
    if not (envelope := file.envelope):
        return "".join(replies)
    fields = f"{_addressed(envelope, now())}||||{new_control_id()}|{echo(envelope[11])}".rstrip("|")
    batch = f"BHS{fields}\r{''.join(replies)}BTS|{len(replies)}\r"
    return f"FHS{fields}\r{batch}FTS|1\r" if envelope[0] == "FHS" else batch
