"""Finds a column that says whose each row is, such as a customer's or a speaker's."""

import re
from collections.abc import Sequence

import numpy as np

from annealed_engine.columns.loading import read_values
from annealed_engine.columns.schema import Column, Schema
from annealed_engine.columns.table import Profile
from annealed_engine.numerics.arrays import Indices
from annealed_engine.selection.examples import LabelledRows

_FEWEST_NAMED_GROUPS, _FEWEST_UNNAMED_GROUPS = 5, 10
"""Fewer values than these, with a telling name and without one, are ordinary categories."""
_FEWEST_CODES = 20
"""Fewer values that are spelt like codes may well be products or branches."""
_MOST_DISTINCT_SHARE = 0.8
"""With more, most groups are single rows, and a split by group is much like a shuffled one."""
_MOST_READ = 16
"""Identifiers come early in a table, and a wide one may have thousands of whole columns."""
_MOST_DISAGREEMENT = 0.2
"""Of labels within groups, as a share of that between them. Few real categories come below."""
_FEWEST_CHANGES = 10
"""The labels within groups must be expected to differ this often, or agreement proves nothing."""
_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_]))|[a-z](Id|ID)$"
    r"|(?i:^(account|customer|client|device|household|participant|patient|person|session|site"
    r"|speaker|subject|user)[\W_]?(id|no|name|number|code)?$)"
)
_CODE = re.compile(r"[^\W\d]{0,8}[-_]?\d{3,}|[0-9a-f-]{8,}", re.IGNORECASE)


def find_group_column(labelled: LabelledRows, columns: Sequence[Profile]) -> str | None:
    """The coarsest repeating identifier: known by its name or spelling, or else by its rows."""
    row_count = labelled.source.row_count
    repeating = [
        column
        for column in columns
        if (not column.is_quantity or (column.type == "numeric" and column.whole))
        and column.distinct >= _FEWEST_NAMED_GROUPS
        and column.distinct <= _MOST_DISTINCT_SHARE * (row_count - column.missing)
    ]
    found = [*filter(_looks_like_an_identifier, repeating)] or _with_grouped_rows(
        labelled, [each for each in repeating if each.distinct >= _FEWEST_UNNAMED_GROUPS]
    )
    return min(found, key=lambda each: each.distinct).name if found else None


def _looks_like_an_identifier(column: Profile) -> bool:
    return (column.type != "text" and bool(_NAME.search(column.name))) or (
        column.type == "categorical"
        and column.distinct >= _FEWEST_CODES
        and all(_CODE.fullmatch(value) for value, _ in column.frequent)
    )


def _with_grouped_rows(labelled: LabelledRows, columns: list[Profile]) -> list[Profile]:
    columns = sorted(columns, key=lambda each: each.is_quantity)[:_MOST_READ]
    if not columns:
        return []
    schema = Schema(tuple(Column(each.name, each.type, each.reading) for each in columns))
    values = read_values(labelled.source, schema)
    found = []
    for column in columns:
        name = column.name
        cells = values.column(name) if column.is_quantity else values.strings[name].codes
        keys = cells[labelled.rows]
        present = ~np.isnan(keys) if column.is_quantity else keys >= 0
        groups = np.unique(keys[present], return_inverse=True)[1]
        # The narrowest type, which NumPy sorts by radix.
        groups = groups.astype(np.min_scalar_type(-groups.max(initial=0) - 1))
        if len(groups) and _are_groups(groups, labelled.labels[present], column.is_quantity):
            found.append(column)
    return found


def _are_groups(groups: Indices, labels: Indices, is_ordered: bool) -> bool:
    """Whether each value's rows stand together in the table, or nearly always share a label."""
    if np.count_nonzero(np.diff(groups)) == groups.max():
        return True
    order = np.argsort(groups, kind="stable")
    differs, is_within = np.diff(labels[order]) != 0, np.diff(groups[order]) == 0
    shares = np.bincount(labels) / len(labels)
    between = 1 - float(shares @ shares)
    if is_ordered:
        # A measurement such as age also has one label to a value, but so have its neighbours.
        is_smooth = differs[~is_within].mean() < between / 2
        between = 0 if is_smooth else between
    expected = between * np.count_nonzero(is_within)
    changes = np.count_nonzero(differs & is_within)
    return bool(expected >= _FEWEST_CHANGES and changes <= _MOST_DISAGREEMENT * expected)
