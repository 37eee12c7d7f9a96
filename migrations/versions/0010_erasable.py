"""The identifiers that each conflict names, and reasons that are erased with their records."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    claimed = op.create_table(
        "conflict_identifiers",
        sa.Column("value", ID, nullable=False),
        sa.Column("system", ID, nullable=False),
        sa.Column("conflict_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("value", "system", "conflict_id", name="pk_conflict_identifiers"),
        sa.ForeignKeyConstraint(
            ["conflict_id"],
            ["identity_conflicts.id"],
            name="fk_conflict_identifiers_conflict_id",
            ondelete="CASCADE",
        ),
    )
    op.create_index("ix_conflict_identifiers_conflict_id", "conflict_identifiers", ["conflict_id"])
    conflicts = sa.table("identity_conflicts", sa.column("id"), sa.column("claim", sa.JSON))
    rows = [
        {"value": value, "system": system, "conflict_id": id}
        for id, claim in op.get_bind().execute(conflicts.select())
        for value, _, system in {text.partition("^^^") for text in claim["identifiers"]}
    ]
    op.bulk_insert(claimed, rows)

    op.create_table(
        "audit_reasons",
        sa.Column("event_id", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("record_id", ID, nullable=False),
        sa.Column("other_record_id", ID, nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("event_id", name="pk_audit_reasons"),
    )
    for column in ("record_id", "other_record_id"):
        op.create_index(f"ix_audit_reasons_{column}", "audit_reasons", [column])
