"""JSON from outside. A parser keeps the last of two values for a key, and so hides the other."""

import json
import re
from typing import Any

import orjson

from gravida.platform.errors import Invalid, Malformed

_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_TOO_DEEP = "The JSON is nested more than 254 deep: use flatter objects."


def parse(text: bytes) -> tuple[Any, dict[int, Invalid]]:
    """The value, and an error for each item of it that gives one key two values.

    A value that is not a list counts as item 0. orjson raises `JSONDecodeError` for bad syntax,
    NaN and lone surrogates.
    """
    value = orjson.loads(text)
    try:
        kept = orjson.dumps(value)
    except orjson.JSONEncodeError:
        raise Malformed(_TOO_DEEP) from None
    # Each member has a colon, so a repeated key leaves fewer. An escaped colon would hide that.
    if kept.count(b":") == text.count(b":") and not _ESCAPED_COLON.search(text):
        return value, {}
    try:
        members = json.loads(text, object_pairs_hook=tuple)
        keys = map(_repeated, members if isinstance(members, list) else [members])
        return value, {place: _refusal(key) for place, key in enumerate(keys) if key is not None}
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None


def _repeated(value: Any) -> str | None:
    """The first key with two values, at any depth. An object is a tuple of its members."""
    if isinstance(value, tuple):
        first: dict[str, Any] = {}
        for key, one in value:
            # As text, since Python holds true and 1 to be equal.
            if key in first and repr(first[key]) != repr(one):
                return str(key)
            first[key] = one
        value = list(first.values())
    for one in value if isinstance(value, list) else ():
        if (found := _repeated(one)) is not None:
            return found
    return None


def _refusal(key: str) -> Invalid:
    key = key[:100]
    return Invalid(f"The key {key!r} is given twice, with different values: keep one.", field=key)
