"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

MOMENT = sa.DateTime(timezone=True)
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
IDENTIFIER = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("revoked_at", MOMENT, nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_api_keys")),
        sa.UniqueConstraint("digest", name=op.f("uq_api_keys_digest")),
    )
    op.create_table(
        "audit_events",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("actor_id", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_events")),
    )
    op.create_index(op.f("ix_audit_events_action_id"), "audit_events", ["action", "id"])
    op.create_table(
        "cds_spent_tokens",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_cds_spent_tokens")),
    )
    op.create_index(op.f("ix_cds_spent_tokens_expires_at"), "cds_spent_tokens", ["expires_at"])
    op.create_table(
        "datasets",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("rows", sa.Integer(), nullable=False),
        sa.Column("cases", sa.Integer(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("report", sa.Text(), nullable=False),
        sa.Column("arrays", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_datasets")),
    )
    op.create_table(
        "hl7_messages",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("received_at", MOMENT, nullable=False),
        sa.Column("digest", IDENTIFIER, nullable=False),
        sa.Column("sender_id", IDENTIFIER, nullable=False),
        sa.Column("control_id", sa.Text(), nullable=False),
        sa.Column("caller_id", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.Column("notes", sa.Text(), nullable=False),
        sa.Column("raw", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hl7_messages")),
        sa.UniqueConstraint("digest", name=op.f("uq_hl7_messages_digest")),
    )
    op.create_index(op.f("ix_hl7_messages_held_id"), "hl7_messages", ["held", "id"])
    op.create_index(
        op.f("ix_hl7_messages_sender_id_held_id"), "hl7_messages", ["sender_id", "held", "id"]
    )
    op.create_index(op.f("ix_hl7_messages_sender_id_id"), "hl7_messages", ["sender_id", "id"])
    op.create_table(
        "hl7_orders",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("patient_id", IDENTIFIER, nullable=True),
        sa.Column("updated_at", MOMENT, nullable=False),
        sa.Column("reading_id", IDENTIFIER, nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hl7_orders")),
    )
    op.create_index(op.f("ix_hl7_orders_patient_id"), "hl7_orders", ["patient_id"])
    op.create_index(op.f("ix_hl7_orders_updated_at"), "hl7_orders", ["updated_at"])
    op.create_table(
        "hl7_outbox",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("sender_id", IDENTIFIER, nullable=False),
        sa.Column("order_id", IDENTIFIER, nullable=True),
        sa.Column("reading_id", IDENTIFIER, nullable=True),
        sa.Column("patient_id", IDENTIFIER, nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("control_id", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("rejections", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("sent_at", MOMENT, nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hl7_outbox")),
    )
    op.create_index(op.f("ix_hl7_outbox_created_at"), "hl7_outbox", ["created_at"])
    op.create_index(op.f("ix_hl7_outbox_order_id"), "hl7_outbox", ["order_id"])
    op.create_index(op.f("ix_hl7_outbox_patient_id"), "hl7_outbox", ["patient_id"])
    op.create_index(op.f("ix_hl7_outbox_sender_id_id"), "hl7_outbox", ["sender_id", "id"])
    op.create_index(
        op.f("ix_hl7_outbox_sender_id_status_id"), "hl7_outbox", ["sender_id", "status", "id"]
    )
    op.create_index(op.f("ix_hl7_outbox_status_id"), "hl7_outbox", ["status", "id"])
    op.create_table(
        "hl7_senders",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("application", sa.Text(), nullable=False),
        sa.Column("facility", sa.Text(), nullable=False),
        sa.Column("profile", sa.JSON(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("courier", sa.Text(), nullable=True),
        sa.Column("busy_until", MOMENT, nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hl7_senders")),
    )
    op.create_table(
        "hl7_unmapped",
        sa.Column("sender_id", IDENTIFIER, nullable=False),
        sa.Column("code", IDENTIFIER, nullable=False),
        sa.Column("text", IDENTIFIER, nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.Column("seen", sa.BigInteger(), nullable=False),
        sa.Column("last_seen", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("sender_id", "code", "text", name=op.f("pk_hl7_unmapped")),
    )
    op.create_table(
        "model_versions",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("algorithm", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("made_by", sa.Text(), nullable=True),
        sa.Column("dataset_id", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("model", "version", name=op.f("pk_model_versions")),
        sa.UniqueConstraint("made_by", name=op.f("uq_model_versions_made_by")),
    )
    op.create_table(
        "predictions",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("caller_id", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("patient_id", IDENTIFIER, nullable=True),
        sa.Column("guideline", sa.Text(), nullable=False),
        sa.Column("finding", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("inputs", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.Column("provenance", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_predictions")),
    )
    op.create_index(
        "ix_predictions_advised_tests",
        "predictions",
        ["id"],
        sqlite_where=sa.text("action IN ('ogtt', 'confirm') AND live AND patient_id IS NOT NULL"),
        postgresql_where=sa.text(
            "action IN ('ogtt', 'confirm') AND live AND patient_id IS NOT NULL"
        ),
    )
    op.create_index(
        op.f("ix_predictions_model_version_live_id"),
        "predictions",
        ["model", "version", "live", "id"],
    )
    op.create_index(op.f("ix_predictions_patient_id_id"), "predictions", ["patient_id", "id"])
    op.create_index(
        "ix_predictions_sample",
        "predictions",
        ["model", "version", "live", "id"],
        sqlite_where=sa.text("substr(id, 35) < '04'"),
        postgresql_where=sa.text("substr(id, 35) < '04'"),
    )
    op.create_table("readiness_probe", sa.Column("filler", sa.LargeBinary(), nullable=True))
    op.create_table(
        "retries",
        sa.Column("key_digest", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("prediction_ids", sa.JSON(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("key_digest", name=op.f("pk_retries")),
    )
    op.create_index(op.f("ix_retries_created_at"), "retries", ["created_at"])
    op.create_table(
        "training_jobs",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("convergence", sa.JSON(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_by_id", sa.Text(), nullable=False),
        sa.Column("started_at", MOMENT, nullable=True),
        sa.Column("finished_at", MOMENT, nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("beats", sa.Integer(), nullable=False),
        sa.Column("handed_back", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_training_jobs")),
    )
    op.create_index(op.f("ix_training_jobs_status"), "training_jobs", ["status"])
    op.create_table(
        "cds_cards",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("telling", sa.Text(), nullable=False),
        sa.Column("hook_instance", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("shown_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(
            ["id"], ["predictions.id"], name=op.f("fk_cds_cards_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cds_cards")),
    )
    op.create_index(op.f("ix_cds_cards_telling"), "cds_cards", ["telling"])
    op.create_table(
        "console_sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("started_at", MOMENT, nullable=False),
        sa.Column("seen_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(
            ["key_id"], ["api_keys.id"], name=op.f("fk_console_sessions_key_id")
        ),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_console_sessions")),
    )
    op.create_table(
        "hl7_readings",
        sa.Column("id", IDENTIFIER, nullable=False),
        sa.Column("order_id", IDENTIFIER, nullable=False),
        sa.Column("sender_id", IDENTIFIER, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("urgency", sa.Integer(), nullable=False),
        sa.Column("heading", sa.Text(), nullable=False),
        sa.Column("replaces", IDENTIFIER, nullable=True),
        sa.Column("corrects", sa.Boolean(), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=True),
        sa.Column("decided_at", MOMENT, nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["id"], ["predictions.id"], name=op.f("fk_hl7_readings_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hl7_readings")),
    )
    op.create_index(
        op.f("ix_hl7_readings_status_urgency_id"), "hl7_readings", ["status", "urgency", "id"]
    )
    op.create_table(
        "hl7_subjects",
        sa.Column("message_id", IDENTIFIER, nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("patient_id", IDENTIFIER, nullable=True),
        sa.ForeignKeyConstraint(
            ["message_id"],
            ["hl7_messages.id"],
            name=op.f("fk_hl7_subjects_message_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("message_id", "place", name=op.f("pk_hl7_subjects")),
    )
    op.create_index(op.f("ix_hl7_subjects_patient_id"), "hl7_subjects", ["patient_id"])
    op.create_table(
        "outcomes",
        sa.Column("prediction_id", IDENTIFIER, nullable=False),
        sa.Column("outcome", sa.Boolean(), nullable=False),
        sa.Column("recorded_at", MOMENT, nullable=False),
        sa.Column("recorded_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["prediction_id"],
            ["predictions.id"],
            name=op.f("fk_outcomes_prediction_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("prediction_id", name=op.f("pk_outcomes")),
    )
    op.create_index(
        "ix_outcomes_sample",
        "outcomes",
        ["prediction_id"],
        sqlite_where=sa.text("substr(prediction_id, 35) < '04'"),
        postgresql_where=sa.text("substr(prediction_id, 35) < '04'"),
    )
    op.create_table(
        "promotions",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("promoted_at", MOMENT, nullable=False),
        sa.Column("promoted_by", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("undone_at", MOMENT, nullable=True),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["model_versions.model", "model_versions.version"],
            name=op.f("fk_promotions_model_version"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_promotions")),
    )
    op.create_table(
        "training_rows",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("fingerprints", sa.LargeBinary(), nullable=False),
        sa.Column("women", sa.LargeBinary(), nullable=False),
        sa.Column("risks", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["model_versions.model", "model_versions.version"],
            name=op.f("fk_training_rows_model_version"),
        ),
        sa.PrimaryKeyConstraint("model", "version", name=op.f("pk_training_rows")),
    )
    op.create_table(
        "cds_feedback",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("card", IDENTIFIER, nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("outcome_at", MOMENT, nullable=False),
        sa.Column("suggestions", sa.JSON(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("comment", sa.Text(), nullable=True),
        sa.Column("received_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(
            ["card"], ["cds_cards.id"], name=op.f("fk_cds_feedback_card"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cds_feedback")),
        sa.UniqueConstraint(
            "card", "outcome", "outcome_at", name=op.f("uq_cds_feedback_card_outcome_outcome_at")
        ),
    )
    _make_audit_trail_append_only()


def _make_audit_trail_append_only() -> None:
    refusal = "'the audit trail is append-only'"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER audit_events_no_{change} BEFORE {change} ON audit_events "
                f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )
    else:
        op.execute(
            "CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$"
        )
        op.execute(
            "CREATE TRIGGER audit_events_no_change BEFORE UPDATE OR DELETE OR TRUNCATE "
            "ON audit_events EXECUTE FUNCTION refuse_audit_change()"
        )
