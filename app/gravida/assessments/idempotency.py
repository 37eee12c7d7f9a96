"""Idempotency keys: a request that is sent again gets its first answers, and logs nothing."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import sqlalchemy as sa

from gravida.assessments.entries import Entry
from gravida.assessments.tables import predictions, retries
from gravida.platform.database import now, upsert
from gravida.platform.errors import Conflict, GravidaError, Invalid


class IdempotencyKey(NamedTuple):
    key_digest: str
    request_digest: str

    @classmethod
    def of(cls, caller_id: str, key: str, request: bytes) -> Self:
        """Keys are private to a caller, and stored hashed: a caller may put anything in one."""
        scoped = f"{caller_id} {key}".encode()
        return cls(hashlib.sha256(scoped).hexdigest(), hashlib.sha256(scoped + request).hexdigest())

    def for_rows(self, places: Iterable[int]) -> "IdempotencyKey":
        """For a batch of which only these rows are answered."""
        request = f"{self.request_digest} {[*places]}".encode()
        return self._replace(request_digest=hashlib.sha256(request).hexdigest())

    def of_part(self, first_row: int) -> "IdempotencyKey":
        """For a later part of a batch that is committed in parts."""
        return self._replace(key_digest=f"{self.key_digest}+{first_row}")


def used(connection: sa.Connection, keys: Sequence[IdempotencyKey]) -> set[str]:
    """The digests of those that have been claimed."""
    digest = retries.c.key_digest
    query = sa.select(digest).where(digest.in_([key.key_digest for key in keys]))
    return set(connection.scalars(query)) if keys else set()


def claim(connection: sa.Connection, retry: IdempotencyKey, entries: Sequence[Entry]) -> bool:
    """Whether the key is new. If it is, it now stands for these entries."""
    ids = [entry.id for entry in entries]
    insert = upsert(connection, retries).on_conflict_do_nothing().returning(retries.c.key_digest)
    row = retry._asdict() | {"prediction_ids": ids, "created_at": now()}
    return connection.execute(insert, row).first() is not None


def first_answers(connection: sa.Connection, retry: IdempotencyKey) -> list[Entry] | GravidaError:
    first = connection.execute(
        sa.select(retries).where(retries.c.key_digest == retry.key_digest)
    ).one()
    if first.request_digest != retry.request_digest:
        message = "This Idempotency-Key was used for a different request: use a new key."
        return Invalid(message, field="Idempotency-Key")
    ids = first.prediction_ids
    query = sa.select(predictions.c.answer).order_by(predictions.c.id)
    texts = [
        text
        for start in range(0, len(ids), 1000)
        for text in connection.scalars(query.where(predictions.c.id.in_(ids[start : start + 1000])))
    ]
    if len(texts) < len(ids):
        return Conflict(
            "The answers to this Idempotency-Key have been erased: use a new key.",
            plain="Some of these answers have been erased since. Reload the page to start again.",
        )
    return [Entry(text, None) for text in texts]
