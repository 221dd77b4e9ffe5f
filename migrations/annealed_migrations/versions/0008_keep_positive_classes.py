"""Keep each model's positive class, which a file of format 1 does not name."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_MODELS = sa.table(
    "models", sa.column("id"), sa.column("description", sa.JSON), sa.column("positive")
)
_METRICS = sa.table(
    "metrics", sa.column("model_id"), sa.column("split"), sa.column("details", sa.JSON)
)


def upgrade() -> None:
    op.add_column("models", sa.Column("positive", sa.BigInteger(), nullable=True))
    connection = op.get_bind()
    trained = sa.select(_MODELS.c.id, _MODELS.c.description, _METRICS.c.details).where(
        _METRICS.c.model_id == _MODELS.c.id, _METRICS.c.split == "train"
    )
    found = {
        model_id: description["classes"].index(details["positive_class"])
        for model_id, description, details in connection.execute(trained)
        if details.get("positive_class") in description["classes"]
    }
    for model_id, positive in found.items():
        connection.execute(_MODELS.update().filter_by(id=model_id).values(positive=positive))
