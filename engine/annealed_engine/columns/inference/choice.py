"""Which columns are features, and whether the target can be classes."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from annealed_engine.columns.inference.dependence import predicts, spelled_apart, with_stand_ins
from annealed_engine.columns.labels import find_column
from annealed_engine.columns.loading import read_spellings, read_values
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.options import FeatureOptions
from annealed_engine.columns.reading import NO_CATEGORY, NO_QUANTITY, Column, ColumnType
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import Profile, TableSource
from annealed_engine.errors import InvalidData, InvalidSettings, Notice
from annealed_engine.numerics.arrays import Indices

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|key|index|idx|row|rowid|serial|no|nr|number)\.?$)"
    r"|(?i:^id[\W_]|^unnamed: \d+$|^#$|^(user|customer|client|order|case|patient|item)id$)"
    r"|[a-z](Id|ID|No|Number)$"
)
_COUNT_NAME = re.compile(r"(?i:[\W_](no|nr|number)\.?$)|[a-z](No|Number)$")
"""Such as `cycle_no`, which may count something other than the rows."""
_MOST_CODES = 200
"""More different numbers than this are amounts, however they are spelled."""
_LEFT_OUT = {
    "constant_columns": "hold one value throughout",
    "counter_columns": "count the rows",
    "identifier_columns": "identify rows",
}


def choose_features(
    source: TableSource,
    target: str,
    features: FeatureOptions | None = None,
    reserved: Collection[str] = (),
) -> tuple[Schema, list[Notice]]:
    """The columns to learn from. Those that are `reserved` are used only if included by name."""
    features = features or FeatureOptions()
    label = find_column(source, target)
    included = {find_column(source, name, "features.include").name for name in features.include}
    excluded = {find_column(source, name, "features.exclude").name for name in features.exclude}
    types = {find_column(source, n, "features.types").name: t for n, t in features.types.items()}
    if clash := included & (excluded | {label.name}):
        raise InvalidSettings(
            "invalid_features",
            f"features.include names {listing(sorted(clash))}, which is excluded or is the target.",
        )
    _check_target(label, types.get(label.name), source.row_count)
    if label.name not in types and not label.declared and not label.is_quantity:
        _refuse_tag_lists(label.name, read_spellings(source, label.name)[0])
    labels = cache(lambda: _label_codes(source, label))
    barred = {
        label.name,
        *excluded,
        *(find_column(source, name, "A setting").name for name in reserved),
    }
    # A column that is given a direction is meant as a measurement, however it looks.
    types |= _monotone_types(source, features, types, included or None, barred)
    candidates = [
        column
        for column in source.columns
        if (column.name in included if included else column.name not in barred)
    ]
    reasons = {
        column.name: reason
        for column in candidates
        if not included
        and (reason := left_out_as(column, source.row_count))
        and (column.name not in types or reason == "constant_columns")
    }
    ordered = [c.name for c in candidates if c.name in reasons and _predicts(source, c, labels)]
    if len(reasons) == len(candidates) and not source.sparse_width:
        # With nothing else to learn from, a column that counts upward is meant as a measurement.
        reasons = {name: why for name, why in reasons.items() if why != "counter_columns"}
    has_commas = {c.convention for c in source.columns if c.type == "numeric" and c.allows} == {","}
    columns, retyped = [], []
    for profile in candidates:
        is_varied = (
            profile.respelled
            and not profile.doubt
            and reasons.get(profile.name) == "constant_columns"
        )
        if profile.name in reasons and profile.name not in ordered and not is_varied:
            continue
        column = _typed(source, profile, types.get(profile.name), labels)
        if is_varied and not (column.reading.keeps_case or column.reading.keeps_zeros):
            continue
        reasons.pop(profile.name, None)
        if column.type != types.get(profile.name, profile.type):
            retyped.append(profile.name)
        takes_commas = (
            has_commas and column.type == "numeric" and profile.whole and not profile.allows
        )
        columns.append(column.read_by(",") if takes_commas else column)
    notices = [
        Notice(
            code, f"Left out because they {why}: {listing(names, 20)}. features.include keeps them."
        )
        for code, why in _LEFT_OUT.items()
        if (names := [name for name, reason in reasons.items() if reason == code])
    ]
    if retyped:
        detail = f"Read as categories, since their trailing zeros matter: {listing(retyped)}."
        notices.append(Notice("numbers_as_codes", detail))
    if ordered:
        detail = (
            f"{listing(ordered)} may only number the rows, but was kept since it predicts the "
            "label. If that is just the order of the file, leave it out with features.exclude."
        )
        notices.append(Notice("possible_row_order", detail))
    for column in columns:
        stand_ins, name = dict(column.reading.stand_ins), quote(column.name)
        if words := [word for word in column.reading.stray if word.lower() not in stand_ins]:
            notices.append(
                Notice("stray_words", f"Read as missing in {name}: {listing(words, 5)}.")
            )
        for word, number in stand_ins.items():
            detail = f"Read {quote(word)} as {number:g} in {name}, since the label depends on it."
            notices.append(Notice("stray_words", detail))
    if not columns and not source.sparse_width:
        details = ["No column is left to learn from.", *(notice.detail for notice in notices)]
        raise InvalidData("no_features", " ".join(details))
    return Schema(tuple(columns), source.sparse_width, source.sparse_start), notices


def _monotone_types(
    source: TableSource,
    features: FeatureOptions,
    types: Mapping[str, ColumnType],
    included: Collection[str] | None,
    barred: Collection[str],
) -> dict[str, ColumnType]:
    """The type of each column that `features.monotone` names, once that is seen to suit it."""
    found: dict[str, ColumnType] = {}
    for given in features.monotone:
        profile = find_column(source, given, "features.monotone")
        name, kind = profile.name, types.get(profile.name, profile.type)
        if name in found:
            fault = " twice"
        elif name in barred if included is None else name not in included:
            fault = ", which is not among the features"
        elif kind not in ("numeric", "datetime"):
            fault = f", which is {kind} and so has no order. features.types can make it numeric"
        else:
            found[name] = kind
            continue
        raise InvalidSettings("invalid_features", f"features.monotone names {quote(name)}{fault}.")
    return found


def _check_target(label: Profile, declared: ColumnType | None, row_count: int) -> None:
    if declared not in (None, "categorical"):
        raise InvalidSettings(
            "invalid_features", f"The target {quote(label.name)} can only be categorical."
        )
    rows_per_class = (row_count - label.missing) / max(label.distinct, 1)
    # Fractions are seldom classes, whole numbers often, and words nearly always. So each in turn
    # needs more values, or fewer rows to a value, before it is refused.
    if label.is_quantity and not label.whole:
        continuous = label.distinct > 20 or (label.distinct > 5 and rows_per_class < 2)
    elif label.is_quantity:
        continuous = label.distinct > 20 and rows_per_class < 3
        spread = (label.maximum or 0) - (label.minimum or 0) + 1
        continuous |= label.distinct > 100 and spread > label.distinct + 1 and rows_per_class < 20
    else:
        continuous = label.distinct > 20 and rows_per_class < 1.2
    if continuous and declared is None:
        looks = "continuous" if label.is_quantity else "like an identifier or free text"
        raise InvalidData(
            "continuous_target",
            f"The target {quote(label.name)} looks {looks}: it has {label.distinct:,} different "
            f"values in {row_count:,} rows. Choose a column of classes or, if these are classes, "
            "make the target categorical in features.types.",
        )


def _refuse_tag_lists(target: str, labels: list[str]) -> None:
    """Refuse lists of tags: unlike in `Yes, often`, a later part elsewhere comes first."""
    for separator in ";,|":
        parts = [[part.strip(" '\"[]{}") for part in each.split(separator)] for each in labels]
        lists = [each for each in parts if len(set(each)) > 1 and all(each)]
        tags = {each[0] for each in parts} & {part for each in lists for part in each[1:]}
        shared = [each for each in lists if not tags.isdisjoint(each)]
        if shared and 2 * len(shared) >= len(lists):
            raise InvalidData(
                "multilabel_target",
                f"The target {quote(target)} holds lists of tags, such as "
                f"{quote(separator.join(shared[0]))}, but a model gives each row one class. "
                "Train a model for each tag or, if each list is a class, make the target "
                "categorical in features.types.",
            )


def _label_codes(source: TableSource, target: Profile) -> Indices:
    """A number for each row's label as it is written, and -1 where there is none."""
    cells, codes = read_spellings(source, target.name)
    is_missing = np.array([target.reading.is_missing(cell, target.type) for cell in cells])
    return np.where(is_missing[codes], -1, codes)


def _predicts(source: TableSource, column: Profile, labels: Callable[[], Indices]) -> bool:
    """Whether numbers that look like an identifier are worth keeping after all."""
    if column.type != "numeric" or column.distinct < 2:
        return False
    values = read_values(source, Schema((column,))).column(column.name)
    # An `id` in the order of a file that was sorted by its label predicts it, and means nothing.
    is_key = _IDENTIFIER_NAME.search(column.name) and not _COUNT_NAME.search(column.name)
    return not (is_key and (np.diff(values) > 0).all()) and predicts(values, labels())


def left_out_as(column: Profile, row_count: int) -> str | None:
    """Why training leaves a column out by default, as far as its profile alone can tell."""
    present = row_count - column.missing
    # One value and blanks, such as a ticked box, still tell rows apart.
    if column.distinct == 0 or (column.distinct == 1 and not column.missing):
        return "constant_columns"
    if column.doubt:
        return None
    # A few rows may differ or count upward by chance, so each sign needs rows, and fewer if named.
    nearly_unique = column.distinct >= 0.95 * present
    named = _IDENTIFIER_NAME.search(column.name) is not None
    if column.type == "categorical" and nearly_unique and present >= (5 if named else 20):
        return "identifier_columns"
    if column.type != "numeric" or not column.whole or not nearly_unique:
        return None
    from_the_start = column.minimum in (0, 1) and present >= 10
    if column.consecutive and (named or from_the_start or present >= 100):
        return "counter_columns"
    gapless = (column.maximum or 0) - (column.minimum or 0) + 1 == present == column.distinct
    if gapless and from_the_start and present >= 50:
        return "counter_columns"
    return "identifier_columns" if named and present >= 10 else None


def _typed(
    source: TableSource, profile: Profile, wanted: ColumnType | None, labels: Callable[[], Indices]
) -> Column:
    """The column as the model will read it, with the type that was asked for or else its own."""
    if profile.doubt and wanted not in ("categorical", "text"):
        raise InvalidData(profile.doubt.code, profile.doubt.detail)
    kind, reading = wanted or profile.type, profile.reading
    if kind != profile.type and kind in ("numeric", "datetime"):
        # Arrow's kernels are slow to import, and prediction does without them.
        from annealed_engine.columns.inference.survey import reprofile

        return _typed(source, reprofile(source, profile, kind), None, labels)
    if kind != profile.type and profile.is_quantity:
        words = sorted(NO_QUANTITY - NO_CATEGORY) if profile.missing else ()
        reading = replace(reading, missing=(*reading.missing, *words), stray=(), epoch=None)
    column = Column(profile.name, kind, reading)
    if kind == "categorical":
        is_plain = profile.type == kind and not profile.respelled
        return column.read_by(spellings=()) if is_plain else spelled_apart(source, column, labels)
    is_open = kind == "numeric" and not (wanted or profile.declared)
    if is_open and profile.respelled and profile.distinct <= _MOST_CODES:
        column = spelled_apart(source, column, labels)
    has_words = column.type == "numeric" and reading.stray and profile.distinct
    return with_stand_ins(source, column, labels()) if has_words else column
