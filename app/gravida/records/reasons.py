"""Keeping her out of the reasons that people type, which the audit trail holds."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import product


def without_identifiers(reason: str, names: Iterable[str]) -> str:
    """A person's reason, fit for the audit trail. Her number goes however it is spaced."""
    for name in sorted(set(names), key=len, reverse=True):
        # A short or wordlike one would match inside ordinary words.
        anywhere = len(name) > 3 and not name.isalpha()
        pattern = re.escape(name) if anywhere else rf"(?<!\w){re.escape(name)}(?!\w)"
        reason = re.sub(pattern, "\0", reason, flags=re.IGNORECASE)
        if name.isdigit() and len(name) > 3:
            digits = name.lstrip("0") or name
            spaced = r"[ -]?".join(digits)
            reason = re.sub(
                spaced if len(digits) > 3 else rf"(?<!\d)0*{spaced}(?!\d)", "\0", reason
            )
    return reason.replace("\0", "[her id]")


def spellings(names: Iterable[str], births: Iterable[date]) -> Iterator[str]:
    """The usual ways to type her numbers, the parts of her name, and her birth date."""
    for name in names:
        yield name
        yield from _ways_to_type(name)
    for born in births:
        yield from _ways_to_write(born)


def _ways_to_type(name: str) -> Iterator[str]:
    """Without its accents, half of a double name, or a number without its letters."""
    letters = unicodedata.normalize("NFKD", name)
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    for text in (name, plain):
        yield from re.findall(r"[^\W\d_]{3,}|0*[1-9]\d{4,}", text)


def _ways_to_write(born: date) -> Iterator[str]:
    year = str(born.year)
    days = (str(born.day), f"{born:%d}", *(f"{born.day}{end}" for end in ("st", "nd", "rd", "th")))
    months = (str(born.month), f"{born:%m}", f"{born:%b}", f"{born:%B}")
    for day, month, gap in product(days, months, ("-", "/", ".", " ", "")):
        yield from map(gap.join, ((year, month, day), (day, month, year), (month, day, year)))
        yield f"{month} {day}, {year}"
        if gap:
            yield from map(gap.join, ((day, month, year[2:]), (month, day, year[2:])))
