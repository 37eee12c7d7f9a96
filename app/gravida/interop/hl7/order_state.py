"""Orders and headings as they are stored: JSON with named members and a version."""

from datetime import date, datetime
from typing import Any

import orjson

from gravida.clinical.loinc import DATES
from gravida.clinical.observation import Condition, Identifier, Observation, Person
from gravida.interop.hl7.orders import Order, Slot, Stamp
from gravida.interop.hl7.results import Heading, Result
from gravida.records.encoding import members_of

VERSION = 2
"""A change of shape raises it, with a migration that rewrites what is stored."""


def dump(order: Order) -> str:
    """orjson is quickest with a dataclass that has no slots, so the parts of an order are such."""
    return orjson.dumps({"version": VERSION, **vars(order)}, default=members_of).decode()


def load(text: str) -> Order:
    stored = _members(text)
    stored.pop("read_for", None)  # Migration 0004 writes it.
    if "was_reported_to_client" not in stored:
        stored["was_reported_to_client"] = (
            bool(stored["meaning"]) and "unreported" not in stored["meaning"]
        )
    stored |= {
        "person": _person(stored["person"]),
        "heading": Heading(**stored["heading"]),
        "stamp": Stamp(**stored["stamp"]),
        "day": date.fromisoformat(stored["day"]),
        "collected": stored["collected"] and datetime.fromisoformat(stored["collected"]),
        "slots": [_slot(one) for one in stored["slots"]],
    }
    return Order(**stored)


def dump_heading(heading: Heading, collected: datetime | None) -> str:
    members = {"version": VERSION, **heading._asdict(), "collected_at": collected}
    return orjson.dumps(members).decode()


def load_heading(text: str) -> Heading:
    stored = _members(text)
    return Heading(*(stored[name] for name in Heading._fields))


def collected_at(heading: str) -> datetime | None:
    stored = _members(heading)["collected_at"]
    return datetime.fromisoformat(stored) if stored else None


def _members(text: str) -> dict[str, Any]:
    stored: dict[str, Any] = orjson.loads(text)
    if (version := stored.pop("version")) != VERSION:
        raise ValueError(f"An HL7 order is stored in version {version}, not {VERSION}.")
    return stored


def _parsed(stored: dict[str, Any], kind: type[date], *names: str) -> dict[str, Any]:
    found = (name for name in names if isinstance(stored.get(name), str))
    return stored | {name: kind.fromisoformat(stored[name]) for name in found}


def _person(stored: dict[str, Any]) -> Person:
    person = Person(**_parsed(stored, date, "birth_date", "died"))
    conditions = (_parsed(one, date, "onset", "end") for one in stored.get("conditions", ()))
    return person._replace(
        conditions=tuple(Condition(**one) for one in conditions),
        identifiers=tuple(Identifier(**one) for one in stored.get("identifiers", ())),
    )


def _slot(stored: dict[str, Any]) -> Slot:
    results = [
        Result(**one | {"observed": _observed(one["observed"])}) for one in stored["results"]
    ]
    stored |= {"stamp": Stamp(**stored["stamp"]), "results": results}
    return Slot(**stored)


def _observed(stored: dict[str, Any]) -> Observation:
    if stored["field"] in DATES:
        stored = _parsed(stored, date, "value")
    return Observation(**_parsed(stored, datetime, "time", "issued"))
