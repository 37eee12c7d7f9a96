import sqlalchemy as sa

from gravida.access.tables import api_keys
from gravida.database import Moment, metadata

console_sessions = sa.Table(
    "console_sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("key_id", sa.ForeignKey(api_keys.c.id), nullable=False),
    sa.Column("started_at", Moment, nullable=False),
    sa.Column("seen_at", Moment, nullable=False),
)
