"""From the user's validation settings to splits of the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from annealed_engine.columns.labels import find_column
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import InvalidSettings, Notice
from annealed_engine.numerics.arrays import Indices
from annealed_engine.selection import splits
from annealed_engine.selection.examples import LabelledRows
from annealed_engine.selection.groups import find_group_column
from annealed_engine.selection.splits import Split
from annealed_engine.settings import TrainingSettings, Validation

FEWEST_ROWS = 20
"""With fewer, each fold would hold out three or four rows, which can choose nothing."""
SEARCH_ROWS = 100_000
"""The most rows that a search over kinds trains on, which bounds its time on any table."""
ROWS_ALL_HELD_OUT = 20_000
"""Up to so many, one holdout is too few to set a threshold by, and more fits are cheap."""
_ROWS_FOR_THREE_FOLDS, _ROWS_FOR_ONE_FOLD = 2_000, 5_000
"""From these, a search fits each candidate three times, and then once. Each step saves a sixth to
a half of a job's time. On business tables it adds under 1% to the error of linear models and
trees. The second adds about 4% to that of prototypes, of which a second fold wins back half."""
_MINORITY_FOR_ONE_FOLD = 1_000
"""With fewer rows outside the commonest class, one fold would hold out under 200 of them."""
_LARGE_FRACTION = 0.1
"""Past `SEARCH_ROWS` this holds out 10,000 rows or more, and bagged members lose few."""
_FEWEST_FINAL_FOLDS = 3
"""With two, each of the fits that are added up would have seen only half of the rows."""
_SEARCH_HELD_OUT, _SEARCH_MINORITY = 1_500, 150
"""So many held-out rows, and so many outside the commonest class, tell a committee's members."""
_FEWEST_MOMENTS = 5
"""A date with fewer values cannot set its latest fifth of the rows apart."""
_TOO_SMALL = Notice(
    "too_small_to_validate",
    "The table has too few distinct rows per class to hold any out. The model has default "
    "settings, uncalibrated probabilities and no validation metrics.",
)


@dataclass(frozen=True, eq=False)
class SplitPlan:
    """A job's splits of its rows, and which of its stages use which."""

    splits: list[Split]
    groups: Indices
    """A number per row; the rows of one group are never on both sides."""
    description: dict[str, object]
    notices: list[Notice]
    searched: int = 0
    """If not zero, a search uses so many of the splits, and leaves the rest to its winner."""
    final: Sequence[int] = ()
    """The splits whose fits, added up, stand in for a fit on every row."""

    @property
    def holds_out_every_row(self) -> bool:
        """Whether the winner is fitted on the folds that its search did without."""
        return self.searched > 0 and len(self.groups) <= ROWS_ALL_HELD_OUT


def plan_splits(
    labelled: LabelledRows, identities: Indices, validation: Validation, seed: int
) -> SplitPlan:
    """The splits that `validation` asks for. `identities` are shared by the copies of a row."""
    labels, rng = labelled.labels, np.random.default_rng(seed)
    method, folds, searched = validation.implied_method, validation.folds or splits.DEFAULT_FOLDS, 0
    if method == "auto" and validation.order_by:
        method = "holdout"
    elif method == "auto":
        method, folds, searched = _default_method(labels)
    fraction = validation.fraction or splits.default_fraction(len(labels))
    groups = identities
    if validation.group_by is not None:
        groups = labelled.groups(validation.group_by)
    if validation.order_by is not None:
        starts = np.arange(1, folds + 1) / (folds + 1) if method == "folds" else [1 - fraction]
        made = splits.latest_rows(labelled.order(validation.order_by), groups, list(starts))
        made = [split for split in made if len(np.unique(labels[split.training])) > 1]
    else:
        turns = splits.deal(labels, groups, rng)
        if method == "folds":
            choices = [turns % folds == fold for fold in range(folds)]
            if searched:
                # The middle fold is the holdout that a larger table is searched on.
                choices.insert(0, choices.pop(folds // 2))
        else:
            choices = [splits.at_even_steps(turns, fraction)]
        made = splits.keeping_classes(choices, labels, groups, identities)
    if not made or identities.max() + 1 < FEWEST_ROWS:
        return SplitPlan([], groups, {"method": "none"}, [_TOO_SMALL])
    description: dict[str, object] = {"method": method}
    description |= {"folds": len(made)} if method == "folds" else {"fraction": fraction}
    description |= validation.model_dump(include={"group_by", "order_by"}, exclude_none=True)
    return SplitPlan(made, groups, description, _unscored_classes(labelled, made), searched)


def _default_method(labels: Indices) -> tuple[str, int, int]:
    """The method that suits so many rows, its folds, and `SplitPlan.searched`."""
    rows, is_lopsided = len(labels), _minority(labels) < _MINORITY_FOR_ONE_FOLD
    if rows < _ROWS_FOR_THREE_FOLDS:
        return "folds", splits.DEFAULT_FOLDS, 0
    if rows < (SEARCH_ROWS if is_lopsided else _ROWS_FOR_ONE_FOLD):
        return "folds", 3, 0
    return ("folds", splits.DEFAULT_FOLDS, 1) if rows <= ROWS_ALL_HELD_OUT else ("holdout", 1, 0)


def _minority(labels: Indices) -> int:
    """The rows outside the commonest class."""
    return len(labels) - int(np.bincount(labels).max())


def plan_search(
    labelled: LabelledRows, identities: Indices, validation: Validation, seed: int, bags: bool
) -> SplitPlan:
    """The splits of a search over kinds. `bags` says whether it has bagged lanes."""
    labels, rng = labelled.labels, np.random.default_rng(seed)
    is_open = validation.implied_method == "auto" and validation.order_by is None
    is_large = len(labels) > SEARCH_ROWS
    if bags and is_open:
        fraction = min(splits.default_fraction(len(labels)), _LARGE_FRACTION)
        suited = {"fraction": fraction} if is_large else {"folds": splits.DEFAULT_FOLDS}
        validation = validation.model_copy(update=suited)
    plan = plan_splits(labelled, identities, validation, seed)
    made = [splits.thinned(split, labels, SEARCH_ROWS, rng) for split in plan.splits]
    if not (bags and made) or validation.order_by:
        return replace(plan, splits=made)
    if is_large and is_open:
        # The search trains on a sample, and its winner on the whole of the same split.
        return replace(plan, splits=made + plan.splits, searched=1, final=(1,))
    if is_large or len(made) < _FEWEST_FINAL_FOLDS:
        return replace(plan, splits=made)
    needed = max(_SEARCH_HELD_OUT / len(labels), _SEARCH_MINORITY / _minority(labels))
    searched = min(math.ceil(needed * len(made)), len(made)) if is_open else len(made)
    return replace(plan, searched=searched, final=range(len(made)))


def stricter_validations(
    labelled: LabelledRows, settings: TrainingSettings, schema: Schema
) -> dict[str, Validation]:
    """Splits by a date and by a repeating identifier, which shuffled rows would flatter."""
    asked = settings.validation
    if asked.implied_method in ("none", "dataset") or asked.group_by or asked.order_by:
        return {}
    source = labelled.source
    reserved = [find_column(source, x).name for x in (settings.target, settings.weight_column) if x]
    columns = [
        column
        for column in source.columns
        if column.name not in reserved and column.missing <= source.row_count / 2
    ]
    found = {}
    if dates := [x for x in columns if x.type == "datetime" and x.distinct >= _FEWEST_MOMENTS]:
        # Of several dates, the one of the shortest span is likelier an event than a birthday.
        when = min(dates, key=lambda x: (x.missing, (x.maximum or 0) - (x.minimum or 0)))
        found["validation_by_time"] = Validation(method="holdout", order_by=when.name)
    # A lone feature cannot be judged on values that it never saw.
    others = [each for each in columns if schema.sparse_width or schema.names != (each.name,)]
    if who := find_group_column(labelled, others):
        found["validation_by_group"] = Validation(method="holdout", group_by=who)
    return found


def check_splits(labelled: LabelledRows, validation: Validation, seed: int) -> None:
    """Refuse a fraction, grouping or order that leaves nothing to validate on."""
    asked = validation.model_dump(include={"fraction", "group_by", "order_by"}, exclude_none=True)
    if not asked:
        return
    rows = np.arange(len(labelled.labels))
    if plan_splits(labelled, rows, validation, seed).splits or len(rows) < FEWEST_ROWS:
        return
    named = " and ".join(f"validation.{name} {quote(value)}" for name, value in asked.items())
    raise InvalidSettings(
        "impossible_validation",
        f"With {named}, no rows can be held out while the classes stay in training.",
    )


def _unscored_classes(labelled: LabelledRows, made: list[Split]) -> list[Notice]:
    held_out = np.concatenate([labelled.labels[split.held_out] for split in made])
    unscored = [labelled.classes[each] for each in np.setdiff1d(labelled.labels, held_out)]
    if not unscored:
        return []
    detail = (
        f"No row of {listing(unscored)} could be held out. They stay in training, and the "
        "validation metrics say nothing of them."
    )
    return [Notice("rare_classes", detail)]
