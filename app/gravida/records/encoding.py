"""A submission as stored JSON, with named members and a version. A default value is left out."""

import hashlib
from datetime import date, datetime
from functools import cache, lru_cache
from itertools import compress
from operator import ne
from typing import Any, NamedTuple

import orjson

from gravida.clinical.fields import DATE_FIELDS
from gravida.clinical.loinc import DATES
from gravida.clinical.observation import Condition, Defaults, Observation, Person
from gravida.clinical.submission import Submission

VERSION = 1

_DATED_VALUES = frozenset((*DATES, *DATE_FIELDS))
_NO_DEFAULTS = Defaults()
_time_of = lru_cache(maxsize=1)(datetime.fromisoformat)
"""Neighbouring values of one time share one object, which a timeline places only once."""


def members_of(value: NamedTuple) -> dict[str, Any]:
    """A named tuple by its names, without the members that have their default."""
    differs = map(ne, value, _defaults_of(type(value)))
    return dict(compress(zip(value._fields, value, strict=True), differs))


@cache
def _defaults_of(kind: Any) -> tuple[object, ...]:
    return tuple(kind._field_defaults.get(name, object()) for name in kind._fields)


def encode(submission: Submission) -> str:
    """Her identifiers are left out: the record holds those."""
    person = submission.person._replace(id=None, identifiers=(), conditions=())
    content = {
        "version": VERSION,
        "at": submission.at,
        "source": submission.source,
        "person": members_of(person),
        "observations": list(map(members_of, submission.observations)),
    }
    if conditions := submission.person.conditions:
        content["conditions"] = list(map(members_of, conditions))
    if submission.defaults != _NO_DEFAULTS:
        content["defaults"] = members_of(submission.defaults)
    if submission.time_assumed:
        content["time_assumed"] = True
    if submission.sent_under:
        content["sent_under"] = submission.sent_under
    return orjson.dumps(content).decode()


def decode(text: str) -> Submission:
    content = orjson.loads(text)
    conditions = list(map(condition_of, content.get("conditions", ())))
    return Submission(
        Person(**_dated(content["person"], "birth_date", "died"), conditions=conditions),
        list(map(observation_of, content["observations"])),
        datetime.fromisoformat(content["at"]),
        content["source"],
        Defaults(**content["defaults"]) if "defaults" in content else _NO_DEFAULTS,
        content.get("time_assumed", False),
        tuple(map(tuple, content.get("sent_under", ()))),
    )


def condition_of(members: dict[str, Any]) -> Condition:
    return Condition(**_dated(members, "onset", "end"))


def observation_of(members: dict[str, Any]) -> Observation:
    if "time" in members:
        members["time"] = _time_of(members["time"])
    if "issued" in members:
        members["issued"] = datetime.fromisoformat(members["issued"])
    if members["field"] in _DATED_VALUES:
        _dated(members, "value")
    return Observation(**members)


def _dated(members: dict[str, Any], *names: str) -> dict[str, Any]:
    for name in names:
        if isinstance(members.get(name), str):
            members[name] = date.fromisoformat(members[name])
    return members


def digest(*parts: object) -> str:
    packed = orjson.dumps(parts, default=list)
    return hashlib.blake2b(packed, digest_size=10).hexdigest()


def digest_of(submission: Submission) -> str:
    """The same for a submission that is sent again. With no time of its own, on the same day."""
    said: Any = submission.observations
    if submission.time_assumed:
        said = [submission.at.date(), *(seen[:4] for seen in said)]
    return digest(submission.person, said, submission.defaults)
