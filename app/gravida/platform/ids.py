"""Ids of answers: version 7 UUIDs (RFC 9562), which sort by the time they were made."""

import itertools
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def first_id_at(moment: datetime) -> str:
    """Text that sorts after every id made before `moment`, and before every other."""
    micros = max(0, (moment - _EPOCH) // _MICROSECOND)
    millis = f"{micros // 1000:012x}"
    return f"{millis[:8]}-{millis[8:]}-7{micros % 1000 * 4096 // 1000:03x}-"


def millisecond_of(id: str) -> str:
    """Text that sorts before every id made in the millisecond of this one, or later."""
    return id[: len("0199a2d7-03b1")]


def rising_ids(moment: datetime) -> Iterator[str]:
    """Ids without end, counting up from a random start."""
    bits = secrets.randbits(61)
    prefix = f"{first_id_at(moment)}{0x8000 | bits >> 47:04x}-"
    return map(f"{prefix}%012x".__mod__, itertools.count(bits & (2**47 - 1)))


def new_ids(moment: datetime, count: int) -> list[str]:
    return list(itertools.islice(rising_ids(moment), count))
