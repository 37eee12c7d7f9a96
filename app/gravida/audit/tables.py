import sqlalchemy as sa

from gravida.database import Moment, Serial, metadata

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
