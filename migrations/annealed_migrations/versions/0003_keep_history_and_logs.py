"""Keep each name's history, and prediction logs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("key_id", sa.String(), nullable=True))
    op.add_column("datasets", sa.Column("cases_key", sa.String(), nullable=True))
    op.create_table(
        "model_changes",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("alias", sa.String(), nullable=True),
        sa.Column("version", sa.BigInteger(), nullable=True),
        sa.Column("previous_version", sa.BigInteger(), nullable=True),
        sa.Column("key_id", sa.String(), nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("name", "number", name=op.f("pk_model_changes")),
    )
    # Of what went before, only the making of the versions that still exist is known.
    op.execute(
        """
        INSERT INTO model_changes (name, number, at, action, version)
        SELECT name, version, created_at,
               CASE WHEN job_id IS NULL THEN 'imported' ELSE 'trained' END, version
        FROM models
        """
    )
    op.create_table(
        "logs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("retention_days", sa.Double(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kept_since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("dropped_rows", sa.BigInteger(), nullable=False),
        sa.Column("compacting_until", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_logs")),
        sa.UniqueConstraint("name", name=op.f("uq_logs_name")),
    )
    op.create_table(
        "log_segments",
        sa.Column("file_key", sa.String(), nullable=False),
        sa.Column("log_id", sa.String(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=True),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("first_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["log_id"], ["logs.id"], name=op.f("fk_log_segments_log_id")),
        sa.PrimaryKeyConstraint("file_key", name=op.f("pk_log_segments")),
    )
    op.create_index(op.f("ix_log_segments_log_id"), "log_segments", ["log_id"], unique=False)
