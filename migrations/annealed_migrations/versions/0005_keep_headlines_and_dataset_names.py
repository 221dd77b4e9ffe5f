"""Keep headlines, and the names of the datasets behind models and evaluations."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("metrics", sa.Column("headline", sa.JSON(none_as_null=True), nullable=True))
    for table in ("metrics", "models"):
        op.add_column(table, sa.Column("dataset_name", sa.String(), nullable=True))
        op.execute(
            f"UPDATE {table} SET dataset_name = "
            f"(SELECT name FROM datasets WHERE datasets.id = {table}.dataset_id)"
        )
