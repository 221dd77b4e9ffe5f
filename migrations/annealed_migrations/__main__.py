"""Drafts the next migration from the table definitions: `python -m annealed_migrations MESSAGE`."""

import sys
import tempfile
from pathlib import Path
from typing import Literal

from alembic import command
from alembic.script import ScriptDirectory

from annealed.settings import Settings
from annealed.store.database import Database, UtcDateTime
from annealed.store.migration import alembic_config, migrate
from annealed.store.tables import metadata


def render_item(_kind: str, item: object, _context: object) -> str | Literal[False]:
    # A migration must not depend on the service's code, which goes on changing.
    return "sa.DateTime(timezone=True)" if isinstance(item, UtcDateTime) else False


def draft(message: str) -> None:
    config = alembic_config()
    number = len(list(ScriptDirectory.from_config(config).walk_revisions())) + 1
    with tempfile.TemporaryDirectory() as folder:
        database = Database(Settings(data_dir=Path(folder), database_url=None))
        migrate(database)
        with database.write() as session:
            config.attributes["connection"] = session.connection()
            config.attributes["options"] = {
                "target_metadata": metadata,
                "render_item": render_item,
                "render_as_batch": number > 1,
            }
            command.revision(config, message, autogenerate=True, rev_id=f"{number:04}")


if __name__ == "__main__":
    draft(" ".join(sys.argv[1:]))
