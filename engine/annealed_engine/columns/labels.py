"""The target column: its classes, and the class of each row."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from annealed_engine.columns.cells import read_label
from annealed_engine.columns.loading import read_spellings
from annealed_engine.columns.names import listing, match_names, quote, suggestion
from annealed_engine.columns.options import LabelOptions
from annealed_engine.columns.reading import Column, Reading, is_placeholder
from annealed_engine.columns.table import Profile, TableSource
from annealed_engine.columns.values import fold, group_by, loosen
from annealed_engine.errors import InvalidData, InvalidSettings, Notice
from annealed_engine.numerics.arrays import Indices

UNLABELLED = -1
UNKNOWN_CLASS = -2
_BOOLEANS = ("true", "false")
_normalised = partial(unicodedata.normalize, "NFC")


@dataclass(frozen=True, eq=False)
class Labels:
    classes: tuple[str, ...]
    codes: Indices
    """Each row's position in `classes`, or `UNLABELLED`, or `UNKNOWN_CLASS`."""
    notices: tuple[Notice, ...] = ()


def find_column(source: TableSource, name: str, setting: str = "target") -> Profile:
    """The column that a setting names, whatever its letter case where that is unambiguous."""
    columns = {column.name: column for column in source.columns}
    if name in columns:
        return columns[name]
    if match := match_names([name], columns):
        return columns[match[name]]
    raise InvalidSettings(
        "unknown_target" if setting == "target" else "unknown_column",
        f"{setting} names {quote(name)}, which is not a column. {suggestion(name, columns)}",
    )


def read_labels(
    source: TableSource,
    target: str,
    options: LabelOptions | None = None,
    classes: Sequence[str] | None = None,
) -> Labels:
    """Read the target; `classes` are those of an existing model, or else are found here."""
    column = find_column(source, target)
    cells, codes = read_spellings(source, column.name)
    return _read(column, cells, codes, options or LabelOptions(), classes)


def recognise_labels(
    cells: Sequence[str], classes: Sequence[str], options: LabelOptions
) -> Indices:
    """The codes of labels that come without a table. `NA` is no label, unless it is a class."""
    return _read(Column("", "numeric"), cells, np.arange(len(cells)), options, classes).codes


def _read(
    column: Column,
    cells: Sequence[str],
    codes: Indices,
    options: LabelOptions,
    classes: Sequence[str] | None,
) -> Labels:
    """The labels of rows, which `codes` gives as positions among the distinct `cells`."""
    reading = replace(column.reading, stray=())
    kept = _as_written(cells, options) if classes is None else set(classes)
    written = [cell if cell in kept else read_label(cell, reading) for cell in cells]
    no_label = {"", *(word.strip() for word in options.missing or ())}
    if column.type == "numeric":
        no_label |= {label for label in written if reading.is_missing(label, "numeric")} - kept
    if options.case == "fold":
        folded = set(map(fold, no_label))
        no_label |= {label for label in written if fold(label) in folded}
    found: Counter[str] = Counter()
    for label, count in zip(written, np.bincount(codes).tolist(), strict=True):
        if label not in no_label:
            found[label] += count
    if classes is None:
        meanings = _settle(found, column.name, options)
        classes = sorted(set(meanings.values()))
        if len(classes) < 2:
            has = f"only the class {quote(classes[0])}" if classes else "no labels"
            raise InvalidData(
                "too_few_classes",
                f"The target {quote(column.name)} has {has}. Training needs two classes or more.",
            )
    else:
        meanings = _recognise(found, classes, options)
    positions = {name: position for position, name in enumerate(classes)}
    lookup = [
        UNLABELLED if label in no_label else positions.get(meanings[label], UNKNOWN_CLASS)
        for label in written
    ]
    notices = []
    if skipped := len(codes) - found.total():
        detail = f"Skipped {skipped:,} of {len(codes):,} rows, which have no label."
        if "?" in cells and "?" not in classes:
            detail += ' To make a class of ?, train with "labels": {"missing": []}.'
        notices.append(Notice("unlabelled_rows", detail))
    return Labels(tuple(classes), np.array(lookup, np.int32)[codes], tuple(notices))


def _as_written(cells: Sequence[str], options: LabelOptions) -> set[str]:
    """The labels that need no reading: `250.0` beside `250.00`, and `?` if none is missing."""
    dotted = group_by(lambda cell: read_label(cell, Reading()), (c for c in cells if "." in c))
    kept = {cell for spellings in dotted.values() if len(spellings) > 1 for cell in spellings}
    return kept.union(c for c in cells if options.missing == () and is_placeholder(c))


def _settle(found: Counter[str], target: str, options: LabelOptions) -> dict[str, str]:
    """The class that each label stands for, which is the commonest of its spellings."""
    doubtful = [label for label in found if is_placeholder(label)]
    if doubtful and options.missing is None:
        listed = ", ".join(f'"{label}"' for label in doubtful)
        raise InvalidData(
            "ambiguous_labels",
            f"In the target {quote(target)}, {listing(doubtful)} may be a class or mean no label. "
            f'Give "labels": {{"missing": [{listed}]}} to skip those rows, or {{"missing": []}} '
            "to keep the class.",
        )
    commonest_first = (label for label, _ in found.most_common())
    spellings = group_by(_normalised if options.case == "keep" else fold, commonest_first)
    clashes = [
        label
        for key, labels in spellings.items()
        if key not in _BOOLEANS and len(set(map(_normalised, labels))) > 1
        for label in labels
    ]
    if clashes and options.case is None:
        raise InvalidData(
            "ambiguous_labels",
            f"In the target {quote(target)}, {listing(clashes)} differ by letter case alone. "
            'Give "labels": {"case": "fold"} to merge them, or {"case": "keep"} not to.',
        )
    return {label: labels[0] for labels in spellings.values() for label in labels}


def _recognise(
    found: Counter[str], classes: Sequence[str], options: LabelOptions
) -> dict[str, str]:
    """The known class that each label spells, or else the label itself."""

    def key(label: str) -> str:
        keeps_case = options.case == "keep" and loosen(label) == fold(label)
        return _normalised(label) if keeps_case else loosen(label)

    keys = Counter(map(key, classes))
    by_key = {key(name): name for name in classes if keys[key(name)] == 1}
    return {label: by_key.get(key(label), label) for label in found}
