"""A row's `home_id` is the record that it was filed in, and `record_id` the one that holds it now.

They differ after a merge, and an unmerge sends each row home.
"""

import sqlalchemy as sa

from gravida.platform.database import Identifier, Moment, metadata

LOCK = "records"
"""Whoever changes a record, or what follows from one, takes this lock before any other."""

records = sa.Table(
    "records",
    metadata,
    sa.Column("id", Identifier, primary_key=True),
    sa.Column("merged_into", Identifier),
)
_merged = records.c.merged_into.is_not(None)
sa.Index(None, records.c.merged_into, sqlite_where=_merged, postgresql_where=_merged)

identifiers = sa.Table(
    "record_identifiers",
    metadata,
    sa.Column("value", Identifier, primary_key=True),
    # Empty for the site's own numbers.
    sa.Column("system", Identifier, primary_key=True),
    sa.Column("record_id", Identifier, nullable=False, index=True),
    sa.Column("home_id", Identifier, nullable=False),
)

# Other names for a system of identifiers.
system_aliases = sa.Table(
    "system_aliases",
    metadata,
    sa.Column("name", Identifier, primary_key=True),
    sa.Column("system", Identifier, nullable=False),
)

# What one request or message added to a record. Ids sort by the time of arrival.
submissions = sa.Table(
    "record_submissions",
    metadata,
    sa.Column("id", Identifier, primary_key=True),
    sa.Column("record_id", Identifier, nullable=False, index=True),
    sa.Column("home_id", Identifier, nullable=False),
    sa.Column("sender_id", sa.Text, nullable=False),
    # Of all that it said, so that it is known when it is sent again.
    sa.Column("digest", sa.Text, nullable=False),
    # A laboratory's order. A later submission about the same one supersedes this.
    sa.Column("subject", Identifier),
    # While this is set, it is kept out of the record.
    sa.Column("conflict_id", Identifier),
    # "withdrawn" or "superseded".
    sa.Column("void", sa.Text),
    # JSON: see `encoding.py`. It leaves out what its sender had sent before.
    sa.Column("content", sa.Text, nullable=False),
    # The digests of what it left out, which it takes over if the first to send that is voided.
    sa.Column("repeats", sa.Text),
)
for _column in submissions.c["subject", "conflict_id"]:
    _is_set = _column.is_not(None)
    sa.Index(None, _column, sqlite_where=_is_set, postgresql_where=_is_set)

conflicts = sa.Table(
    "identity_conflicts",
    metadata,
    # A digest of the record and of what contradicts it, so that a repeat is listed once.
    sa.Column("id", Identifier, primary_key=True),
    sa.Column("record_id", Identifier, nullable=False, index=True),
    sa.Column("other_record_id", Identifier, index=True),
    sa.Column("cause", sa.Text, nullable=False),
    # JSON: the identifiers, sex, birth date and name that were sent.
    sa.Column("claim", sa.JSON, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    # "open", "same_person" or "different_people".
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("resolved_at", Moment),
    sa.Column("resolved_by", sa.Text),
    sa.Index(None, "status", "created_at", "id"),
)

# Each identifier in a conflict's claim, whether or not it names a record.
claimed_ids = sa.Table(
    "conflict_identifiers",
    metadata,
    sa.Column("value", Identifier, primary_key=True),
    sa.Column("system", Identifier, primary_key=True),
    sa.Column(
        "conflict_id",
        sa.ForeignKey(conflicts.c.id, ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
)

# Stores from before there were records, with the keys of the rows that are still to be filed.
backfill = sa.Table(
    "record_backfill",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("done", Identifier, nullable=False),
    sa.Column("last", Identifier, nullable=False),
)
