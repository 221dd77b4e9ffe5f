"""Keep sentence encoders, the models that use them, and the embeddings of datasets."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "encoders",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("file_key", sa.String(), nullable=False),
        sa.Column("card", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("source", sa.String(), nullable=True),
        sa.Column("warnings", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_encoders")),
        sa.UniqueConstraint("name", name=op.f("uq_encoders_name")),
    )
    op.create_index(op.f("ix_encoders_digest"), "encoders", ["digest"])
    op.create_table(
        "encoder_uses",
        sa.Column("model_id", sa.String(), nullable=False),
        sa.Column("encoder_id", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name=op.f("fk_encoder_uses_model_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["encoder_id"], ["encoders.id"], name=op.f("fk_encoder_uses_encoder_id")
        ),
        sa.PrimaryKeyConstraint("model_id", "encoder_id", name=op.f("pk_encoder_uses")),
    )
    op.create_index(op.f("ix_encoder_uses_encoder_id"), "encoder_uses", ["encoder_id"])
    op.create_table(
        "embeddings",
        sa.Column("file_key", sa.String(), nullable=False),
        sa.Column("dataset_id", sa.String(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("texts", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("used_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"],
            ["datasets.id"],
            name=op.f("fk_embeddings_dataset_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("file_key", name=op.f("pk_embeddings")),
    )
    op.create_index(op.f("ix_embeddings_dataset_id"), "embeddings", ["dataset_id"])
