"""Which columns are features, and whether the target can be classes."""

import re
from collections.abc import Collection
from dataclasses import replace

from annealed_engine.columns.labels import (
    find_column,
)
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.options import FeatureOptions
from annealed_engine.columns.reading import NO_CATEGORY, NO_QUANTITY, Column, ColumnType
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import Profile, TableSource
from annealed_engine.errors import InvalidData, InvalidSettings, Notice

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|key|index|idx|row|rowid|serial|no|nr|number)\.?$)"
    r"|(?i:^id[\W_]|^unnamed: \d+$|^#$|^(user|customer|client|order|case|patient|item)id$)"
    r"|[a-z](Id|ID|No|Number)$"
)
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
    barred = {
        label.name,
        *excluded,
        *(find_column(source, name, "A setting").name for name in reserved),
    }
    candidates = [
        column
        for column in source.columns
        if (column.name in included if included else column.name not in barred)
    ]
    reasons = {
        column.name: reason
        for column in candidates
        if not included
        and (reason := _uselessness(column, source.row_count))
        and (column.name not in types or reason == "constant_columns")
    }
    if len(reasons) == len(candidates) and not source.sparse_width:
        # With nothing else to learn from, a column that counts upward is meant as a measurement.
        reasons = {name: why for name, why in reasons.items() if why != "counter_columns"}
    notices = [
        Notice(
            code, f"Left out because they {why}: {listing(names, 20)}. features.include keeps them."
        )
        for code, why in _LEFT_OUT.items()
        if (names := [name for name, reason in reasons.items() if reason == code])
    ]
    columns = [
        _typed(source, c, types.get(c.name, c.type)) for c in candidates if c.name not in reasons
    ]
    notices += [
        Notice("stray_words", f"Read as missing in {quote(c.name)}: {listing(c.reading.stray, 5)}.")
        for c in columns
        if c.reading.stray
    ]
    if not columns and not source.sparse_width:
        details = ["No column is left to learn from.", *(notice.detail for notice in notices)]
        raise InvalidData("no_features", " ".join(details))
    return Schema(tuple(columns), source.sparse_width, source.sparse_start), notices


def _check_target(label: Profile, declared: ColumnType | None, row_count: int) -> None:
    if declared not in (None, "categorical"):
        raise InvalidSettings(
            "invalid_features", f"The target {quote(label.name)} can only be categorical."
        )
    rows_per_class = (row_count - label.missing) / max(label.distinct, 1)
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


def _uselessness(column: Profile, row_count: int) -> str | None:
    present = row_count - column.missing
    # One value and blanks, such as a ticked box, still tell rows apart.
    if column.distinct == 0 or (column.distinct == 1 and not column.missing):
        return "constant_columns"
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


def _typed(source: TableSource, column: Profile, wanted: ColumnType) -> Column:
    reading = column.reading
    if wanted != column.type and wanted in ("numeric", "datetime"):
        # Arrow's kernels are slow to import, and prediction does without them.
        from annealed_engine.columns.inference.survey import reprofile

        reading = reprofile(source, column, wanted).reading
    elif wanted != column.type and column.is_quantity:
        words = sorted(NO_QUANTITY - NO_CATEGORY) if column.missing else ()
        reading = replace(reading, missing=(*reading.missing, *words), stray=())
    return Column(column.name, wanted, reading)
