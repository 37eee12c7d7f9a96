import sqlalchemy as sa

from gravida.platform.database import Identifier, Moment, Serial, metadata

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("revoked_at", Moment),
    sa.Column("last_used_at", Moment),
)

# The migrations add triggers that refuse to change or delete a row.
audit_events = sa.Table(
    "audit_events",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", Moment, nullable=False),
    sa.Column("actor_id", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
    sa.Index(None, "action", "id"),
)

# The reason for a deed that concerns two records. Unlike its event, it is erased with either.
audit_reasons = sa.Table(
    "audit_reasons",
    metadata,
    sa.Column("event_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("record_id", Identifier, nullable=False, index=True),
    sa.Column("other_record_id", Identifier, nullable=False, index=True),
    sa.Column("reason", sa.Text, nullable=False),
)

console_sessions = sa.Table(
    "console_sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("key_id", sa.ForeignKey(api_keys.c.id)),
    sa.Column("started_at", Moment, nullable=False),
    sa.Column("seen_at", Moment, nullable=False),
    sa.Column("actor_id", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("way", sa.Text, nullable=False),
    # For a launch: the EHR that made it, and the one record that it may see.
    sa.Column("ehr", sa.Text),
    sa.Column("record_id", sa.Text),
)

sign_in_attempts = sa.Table(
    "sign_in_attempts",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("started_at", Moment, nullable=False, index=True),
    sa.Column("redirect_uri", sa.Text, nullable=False),
    sa.Column("destination", sa.Text, nullable=False),
    sa.Column("ehr", sa.Text),
)
