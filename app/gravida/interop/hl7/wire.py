"""HL7 v2's pipe-and-hat encoding: files into messages, messages into fields, and back."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from itertools import islice

from gravida.platform.errors import Malformed, TooLarge

MAX_MESSAGES = 50_000
MAX_SEGMENTS = 10_000
MAX_HEADER_BYTES = 10_000
MAX_FIELD = 1000
"""Codes, numbers and names are shorter than this. Only so much of a field is looked at."""
LAST_FIELD = 30
"""The highest field of any segment that is read."""
DELIMITERS = "|^~\\&"

CHARSETS = {
    "UNICODE UTF-8": "utf-8",
    **{f"8859/{part}": f"iso8859-{part}" for part in (*range(1, 10), 15)},
    "WINDOWS-1252": "cp1252",
}
"""By their names in MSH-18. Each agrees with ASCII, in which codes and numbers are written."""

_EMPTY_FIELDS = ("",) * LAST_FIELD
_BOM = b"\xef\xbb\xbf"
_PADDING = b" \t\r\n\x00\x0b\x1a\x1c"
_BOUNDARY = re.compile(rb"[\r\n\x0b](?:\xef\xbb\xbf)?(?=MSH[^\w\s]|[BF][HT]S(?:[^\w ]|\Z))")
_ANY_NAME = re.compile(r"[A-Z][A-Z0-9]{2}(?:\||$)")
_USUAL_NAME = re.compile(
    r"(?:OB[XR]|NTE|PID|ORC|SPM|SAC|PRT|DG1|TCD|SID|INV|FT1|CTI|DSC|ADD|PV[12]|TQ[12]|Z..)(?:\||$)"
)
_STRAY_LINE_END = re.compile(rf"\r(?!(?={_ANY_NAME.pattern}){_USUAL_NAME.pattern})")
_ESCAPES = dict(zip("FSRET", DELIMITERS, strict=True))
_ESCAPED = {ord(character): f"\\{name}\\" for name, character in _ESCAPES.items()}
_DELIMITER = re.compile(f"[{re.escape(DELIMITERS)}]")
_CONTROLS = {code: f"\\X{code:02X}\\" for code in (*range(32), 127)}
_ESCAPE = re.compile(r"\\([FSRETHN]|X(?:[0-9A-F]{2})+|\.br)\\", re.IGNORECASE)
_TIME = re.compile(r"((?:\d\d){2,7})(?:\.\d+)?([+-]\d{4})?", re.ASCII)
_START_OF_YEAR = "YYYY0101000000"


class MessageRefused(Exception):
    """Why a message is not taken: a code of HL7 table 0357, and where the fault lies."""

    def __init__(self, code: int, text: str, segment: str = "", field: int = 0, place: int = 1):
        super().__init__(text)
        self.code = code
        self.location = (segment, str(place), str(field or "")) if segment else ("", "", "")


class Segment(list[str]):
    """A segment in the standard delimiters. `segment[3]` is its third field, still escaped."""

    __slots__ = ()

    def __init__(self, line: str) -> None:
        self += line.split("|", LAST_FIELD + 1)
        if line[1:3] in ("SH", "HS"):  # In a header the first bar is itself field 1.
            self.insert(1, "|")
        self += _EMPTY_FIELDS

    def text(self, number: int, component: int = 1) -> str:
        """One component of the field's first repeat, unescaped. HL7's null, `""`, is empty."""
        field = self[number]
        if not field or (component == 1 and field.isalnum()):
            return field
        return part(field.partition("~")[0], component)


def part(field: str, component: int = 1) -> str:
    parts = field[:MAX_FIELD].split("^", component)
    text = parts[component - 1].strip() if component <= len(parts) else ""
    return "" if text == '""' else unescape(text) if "\\" in text else text


def unescape(text: str) -> str:
    return _ESCAPE.sub(_unescaped, text)


def _unescaped(match: re.Match[str]) -> str:
    name = match[1].upper()
    if name[0] == "X":
        return _decode(bytes.fromhex(name[1:]), "utf-8")
    return "\n" if name == ".BR" else _ESCAPES.get(name, "")


def escape(text: str) -> str:
    return echo(text.translate(_ESCAPED) if _DELIMITER.search(text) else text)


def echo(field: str) -> str:
    """A field as it arrived, fit to send on: no control character may end a segment or frame."""
    return field if field.isprintable() else field.translate(_CONTROLS)


def segment(name: str, fields: Mapping[int, str]) -> str:
    """Write a segment from its fields by number, which are already escaped."""
    values = [fields.get(number, "") for number in range(1, max(fields) + 1)]
    return f"{name}|{'|'.join(values)}".rstrip("|") + "\r"


def read_time(text: str, zone: tzinfo = UTC) -> datetime | None:
    """The start of the period that a DTM names, or None if it is not one."""
    if not (match := _TIME.fullmatch(text, 0, 40)):
        return None
    digits, offset = match.groups()
    digits += _START_OF_YEAR[len(digits) :]
    try:
        moment = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
        zone = _zone_of(offset) if offset else zone
    except ValueError:
        return None
    return datetime.combine(moment, moment.time(), zone) if 1850 < moment.year < 3000 else None


@lru_cache(maxsize=64)
def _zone_of(offset: str) -> tzinfo:
    return timezone(timedelta(hours=int(offset[:3]), minutes=int(offset[0] + offset[3:])))


def write_time(moment: datetime) -> str:
    day, time = moment.isoformat(" ", "seconds").split()
    return day.replace("-", "") + time.replace(":", "")


def _decode(raw: bytes, encoding: str) -> str:
    """No NUL comes out, since PostgreSQL could not store it."""
    return raw.decode(encoding, "replace").replace("\0", "\ufffd")


def lines(raw: bytes) -> list[bytes]:
    """A line feed ends a segment only where there is no CR: elsewhere it is part of a note."""
    ended = raw.split(b"\r" if b"\r" in raw else b"\n", 2 * MAX_SEGMENTS)
    return [line for padded in ended if (line := padded.lstrip(_PADDING))]


def _rejoin(found: list[str]) -> list[str]:
    """Mend the segments that a stray line end has split, as in the middle of a value."""
    segments: list[list[str]] = []
    bars = 0
    for line in found:
        # An OBX that stops before its status may go on with a word that looks like a name.
        unfinished = bool(segments) and bars < 11 and segments[-1][0].startswith("OBX")
        named = (_USUAL_NAME if unfinished else _ANY_NAME).match(line)
        if named or not segments or not (unfinished or "|" in line):
            segments.append([line])
            bars = 0
        else:
            segments[-1].append(line)
        bars += line.count("|")
    return ["".join(pieces) for pieces in segments]


def _standardise(text: str, delimiters: str) -> str:
    """The same text in the standard delimiters."""
    if delimiters == DELIMITERS:
        return text
    table = _ESCAPED | dict(zip(map(ord, delimiters), DELIMITERS, strict=True))
    literals = dict(zip(_ESCAPES, map(escape, delimiters), strict=True))
    pieces = re.split("{0}([FSRET]){0}".format(re.escape(delimiters[3])), text)
    return "".join(
        literals[piece] if place % 2 else piece.translate(table)
        for place, piece in enumerate(pieces)
    )


@lru_cache(maxsize=64)
def _delimiters(declared: bytes) -> str | None:
    bar = declared[:1].decode("latin-1")
    rest = declared[1:].partition(declared[:1] or b"|")[0].decode("latin-1")[:4]
    if len(rest) < 4 and set(rest) <= set(DELIMITERS):
        rest = DELIMITERS[1:]  # Some senders leave out the ones that they never use.
    usable = len(set(bar + rest)) == 5 and re.fullmatch(r"[!-/:-@\[-`{-~]+", bar + rest)
    return bar + rest if usable else None


class Message:
    """One message. Only its header is read at first: the rest waits for its character set."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.delimiters = _delimiters(raw[3:9])
        """None if MSH-1 and MSH-2 make no sense."""
        first = raw[:MAX_HEADER_BYTES].partition(b"\r")[0].partition(b"\n")[0]
        self.header = Segment(self._text(first, "utf-8"))
        declared = self.header.text(18).upper()
        self.encoding = CHARSETS.get("8859/1" if declared == "8859" else declared, "utf-8")
        if not first.isascii():
            self.header = Segment(self._text(first, self.encoding))
        self.type, self.event = self.header.text(9), self.header.text(9, 2)
        self.control_id, self.processing_id = self.header.text(10), self.header.text(11)

    @cached_property
    def content(self) -> bytes:
        """The same whatever its line ends were."""
        return b"\r".join(lines(self.raw))

    def encoding_under(self, charset: str | None) -> str:
        """A sender's `charset` overrules the one that MSH-18 declares."""
        return CHARSETS[charset] if charset else self.encoding

    def segments(self, charset: str | None = None) -> list[str]:
        """Every segment after the header."""
        if self.content.count(b"\r") >= MAX_SEGMENTS or self.raw.count(b"\r") >= 2 * MAX_SEGMENTS:
            raise MessageRefused(207, f"The message is over the limit of {MAX_SEGMENTS} segments.")
        text = self._text(self.content, self.encoding_under(charset))
        if "\n" in text and re.search(r"\n(?:PID|ORC|OBR|OBX)\|", text):
            raise MessageRefused(100, "Some segments end in CR and some in LF: end each in CR.")
        found = text.split("\r")[1:]
        return _rejoin(found) if _STRAY_LINE_END.search(text) else found

    def _text(self, raw: bytes, encoding: str) -> str:
        return _standardise(_decode(raw, encoding), self.delimiters or DELIMITERS)


@dataclass
class File:
    """What one request or frame holds: a message, several, or a batch."""

    messages: list[Message]
    envelope: Segment | None = None
    """The first FHS or BHS."""
    miscount: MessageRefused | None = None


def read_file(data: bytes) -> File:
    file = File([])
    counted = 0
    for chunk in _chunks(data):
        name = chunk[:3]
        if name == b"MSH":
            file.messages.append(Message(chunk))
        elif name in (b"FHS", b"BHS"):
            file.envelope = file.envelope or Message(chunk).header
            counted = len(file.messages)
        elif name == b"BTS":
            stated, found = re.match(rb"BTS.(\d{1,9})", chunk), len(file.messages) - counted
            if stated and int(stated[1]) != found:
                text = f"BTS-1 counts {int(stated[1])} messages, but the batch holds {found}."
                file.miscount = MessageRefused(100, f"{text} Send it again, whole.", "BTS", 1)
            counted = len(file.messages)
        elif name != b"FTS":
            raise Malformed(
                "This is not HL7 v2, which starts with MSH, BHS or FHS. "
                "Send it in UTF-8 or an 8-bit character set, with nothing before it."
            )
        if name != b"MSH" and len(lines(chunk)) > 1:
            raise Malformed(f"A segment other than MSH follows {name.decode()}: an MSH is missing.")
    if not file.messages and not file.envelope:
        raise Malformed("There is no message: HL7 v2 starts with MSH, BHS or FHS.")
    return file


def _chunks(data: bytes) -> list[bytes]:
    data = data.strip(_PADDING).removeprefix(_BOM).lstrip(_PADDING)
    starts = [0, *(match.end() for match in islice(_BOUNDARY.finditer(data), MAX_MESSAGES))]
    if len(starts) > MAX_MESSAGES:
        raise TooLarge(f"The batch is over the limit of {MAX_MESSAGES:,} messages: split it.")
    return [
        data[start:end].removesuffix(_BOM).rstrip(_PADDING)
        for start, end in zip(starts, [*starts[1:], len(data)], strict=True)
    ]
