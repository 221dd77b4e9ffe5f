"""Each class's name as one more example of it, for a model of embeddings that has few.

To a sentence encoder, `card_arrival` means much what that class's texts do.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.features.embeddings import Embedded, embed_column
from annealed_engine.learners.base import Problem

_MOST_ROWS_PER_CLASS = 50
"""Among more, one further row makes no difference."""
_WORD = re.compile(r"[^\W\d_]{3}")
_JOINT = re.compile(r"[_\W]+|(?<=[a-z])(?=[A-Z])")


def as_texts(classes: Sequence[str], row_count: int) -> Strings:
    """A text for each class; none for a name that is a mere code, or where labels are plenty."""
    are_few = row_count <= _MOST_ROWS_PER_CLASS * len(classes)
    codes = [at if are_few and _WORD.search(name) else MISSING for at, name in enumerate(classes)]
    return Strings(np.array(codes), [_JOINT.sub(" ", name).strip() for name in classes])


def with_class_names(problem: Problem, names: Strings) -> Problem:
    """The problem with those rows, if every column is embedded: they have no other cells."""
    labels = np.intersect1d(problem.labels, names.codes)
    is_all_embedded = len(problem.encoding.cards) == len(problem.schema.names)
    if not len(labels) or not is_all_embedded or problem.schema.sparse_width:
        return problem
    strings, count = {}, len(problem.labels) + len(labels)
    for name, encoder in problem.encoding.sentence_encoders.items():
        columns = problem.values.strings[name], names.take(labels)
        vectors = np.concatenate(
            [embed_column(each, encoder) for each in columns], dtype=np.float16
        )
        rows = np.arange(count)
        codes = np.where(np.concatenate([each.codes for each in columns]) == MISSING, MISSING, rows)
        texts = [each.levels[code] for each in columns for code in each.codes.tolist()]
        kept = Embedded(rows, rows, vectors, is_lasting=True)
        strings[name] = Strings(codes, texts, {encoder.card.fingerprint: kept})
    weights = problem.weights
    if weights is not None:
        usual = np.bincount(problem.labels, weights)[labels] / np.bincount(problem.labels)[labels]
        weights = np.concatenate([weights, usual], dtype=np.float32)
    return replace(
        problem,
        values=Values(np.empty((count, 0)), {}, strings),
        labels=np.concatenate([problem.labels, labels]),
        weights=weights,
        split_groups=None,
        untaught=problem,
    )
