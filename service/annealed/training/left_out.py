"""Settings that `like` cannot carry to logged rows, which have no column that is not a feature."""

from collections.abc import Sequence
from typing import Any

from annealed.datasets.tables import DatasetRow
from annealed_engine.columns.names import match_names, quote
from annealed_engine.errors import Notice
from annealed_engine.settings import TrainingSettings


def drop_unlogged(
    inherited: TrainingSettings, changes: dict[str, Any], dataset: DatasetRow
) -> tuple[dict[str, Any], list[str]]:
    """Add to a request's changes those that drop such settings, and name each that is dropped."""
    if dataset.cases_key is None:
        return changes, []
    offered = [column["name"] for column in dataset.columns]
    # A `concat` has gaps for the logged rows, which a group or an order may have, but no weight.
    filled = [column["name"] for column in dataset.columns if not column["missing"]]
    left_out = []

    def kept(setting: str, name: str | None, among: list[str]) -> str | None:
        if name is None or match_names([name], among):
            return name
        if setting.partition(".")[0] not in changes:
            left_out.append(f"{setting} {quote(name)}")
        return None

    validation = inherited.validation
    own = {
        "weight_column": kept("weight_column", inherited.weight_column, filled),
        "segment_by": [name for name in inherited.segment_by if kept("segment_by", name, offered)],
        "validation": validation.model_dump()
        | {
            "group_by": kept("validation.group_by", validation.group_by, offered),
            "order_by": kept("validation.order_by", validation.order_by, offered),
        },
    }
    return own | changes, left_out


def warn_of_left_out(left_out: Sequence[str]) -> list[Notice]:
    detail = (
        f"Unlike the model in `like`, this one was trained without {' and '.join(left_out)}, "
        "since a log keeps only the columns that a model reads."
    )
    return [Notice("settings_left_out", detail)] if left_out else []
