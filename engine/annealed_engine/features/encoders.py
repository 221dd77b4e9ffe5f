"""Which encoders each column gets, and the fitting of an encoding by that choice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from annealed_engine.columns.reading import ColumnType
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidSettings
from annealed_engine.features.base import Part, TrainingRows
from annealed_engine.features.categories import MAX_CATEGORIES, fit_categories
from annealed_engine.features.dates import fit_dates
from annealed_engine.features.embeddings import fit_embedding
from annealed_engine.features.encoding import Encoding
from annealed_engine.features.numbers import fit_numbers
from annealed_engine.features.sparse import fit_sparse
from annealed_engine.features.terms import Corpus
from annealed_engine.features.text import DEFAULT_MAX_TERMS, fit_text
from annealed_engine.options import Scaling, TextFeatures
from annealed_engine.sentences.encoder import SentenceEncoder

Encoder: TypeAlias = Callable[[Sequence[str], TrainingRows, "EncodingStyle"], Iterable[Part]]
"""Fits parts for the named columns. One with parameters is a frozen, callable dataclass."""

_MOST_WEIGHTS = 2_000_000
"""Terms times classes. A linear model has a byte for each, and further terms add nothing."""
_FEWEST_TERMS = 2_000
"""The terms that a column keeps, however many classes and columns share the weights."""


@dataclass(frozen=True)
class Assignment:
    """An encoder, and the columns that it gets: those of a type, those named, or else all."""

    encoder: Encoder
    columns: ColumnType | tuple[str, ...] | None = None
    without: tuple[str, ...] = ()

    def names(self, schema: Schema) -> list[str]:
        wanted: Sequence[str] = schema.names if self.columns is None else self.columns
        if isinstance(self.columns, str):
            wanted = [column.name for column in schema.columns if column.type == self.columns]
        kept = set(wanted).difference(self.without)
        return [name for name in schema.names if name in kept]


def scaled(names: Sequence[str], rows: TrainingRows, style: "EncodingStyle") -> Iterator[Part]:
    yield fit_numbers(names, rows.values, style.scaling)


def one_hot(names: Sequence[str], rows: TrainingRows, style: "EncodingStyle") -> Iterator[Part]:
    most = _most_terms(style.max_terms or MAX_CATEGORIES, names, rows)
    yield fit_categories(names, rows.values, most, style.min_count)


def calendar(names: Sequence[str], rows: TrainingRows, style: "EncodingStyle") -> Iterator[Part]:
    yield fit_dates(names, rows.values, style.monotone)


def tf_idf(names: Sequence[str], rows: TrainingRows, style: "EncodingStyle") -> Iterator[Part]:
    most = _most_terms(style.max_terms or DEFAULT_MAX_TERMS, names, rows)

    def check_time(earlier: int, done: float) -> None:
        rows.check_time((earlier + done) / len(names))

    for earlier, name in enumerate(names):
        # Counting the terms is nearly all of the work, and is kept with the column.
        Corpus.of(rows.values.strings[name], partial(check_time, earlier))
        yield fit_text(name, rows.values.strings[name], most, rows.labels)


@dataclass(frozen=True)
class Embed:
    """Embeds text columns by one sentence encoder."""

    encoder: SentenceEncoder

    def __call__(
        self, names: Sequence[str], rows: TrainingRows, _: "EncodingStyle"
    ) -> Iterator[Part]:
        for name in names:
            yield fit_embedding(name, rows.values.strings[name], self.encoder)


DEFAULT_ENCODERS = (
    Assignment(scaled, "numeric"),
    Assignment(one_hot, "categorical"),
    Assignment(calendar, "datetime"),
    Assignment(tf_idf, "text"),
)


@dataclass(frozen=True)
class EncodingStyle:
    """How a learner wants its columns encoded. Equal styles share one fitted encoding."""

    scaling: Scaling = "standard"
    encoders: tuple[Assignment, ...] = DEFAULT_ENCODERS
    """A column may have several encoders. With none at all, the sparse block is left out too."""
    max_terms: int | None = None
    """The most terms kept of a text column, and categories of a categorical one."""
    min_count: int = 1
    """The fewest rows that a category needs in order to get a column."""
    monotone: tuple[str, ...] = ()
    """The columns that get only what is `Part.rising`, and a flag for their gaps."""
    text: TextFeatures | None = None
    """If open, a column whose sentence encoder was named is embedded, and has no n-grams."""


def fit_encoding(rows: TrainingRows, style: EncodingStyle) -> Encoding:
    parts: list[Part] = []
    for assignment in style.encoders:
        if names := assignment.names(rows.schema):
            rows.check_time(1)
            parts += assignment.encoder(names, rows, style)
    if style.encoders and rows.schema.sparse_width:
        parts.append(fit_sparse(rows.values, rows.schema.sparse_start, style.scaling))
    return Encoding(tuple(parts))


def share_terms(schema: Schema, values: Values, total: int) -> int | None:
    """The `max_terms` under which all columns together keep `total`, unless they have no more."""
    counts = sorted(
        len(values.strings[column.name].levels) if column.type == "categorical" else total + 1
        for column in schema.words
    )
    for smaller, count in enumerate(counts):
        if count > (share := total // (len(counts) - smaller)):
            return max(share, 1)
        total -= count
    return None


def check_max_terms(max_terms: int | None, schema: Schema) -> None:
    """Refuse a limit that the user gave, if there is nothing for it to limit."""
    if max_terms and not schema.words:
        raise InvalidSettings(
            "option_does_not_apply",
            "algorithm.max_terms limits text and categorical columns, and there are none.",
        )


def scales_anything(scaling: Scaling, schema: Schema) -> bool:
    has_numbers = any(column.type == "numeric" for column in schema.columns)
    return has_numbers or (schema.sparse_width > 0 and scaling != "rank")


def check_scaling(scaling: Scaling | None, schema: Schema) -> None:
    """Refuse a scaling that the user gave, if there is nothing for it to scale."""
    if scaling and not scales_anything(scaling, schema):
        raise InvalidSettings(
            "option_does_not_apply",
            "algorithm.scaling cannot be rank for sparse columns, whose zeros it would fill."
            if schema.sparse_width
            else "algorithm.scaling applies to numeric columns, and there are none.",
        )


def _most_terms(asked: int, names: Sequence[str], rows: TrainingRows) -> int:
    return min(asked, max(_MOST_WEIGHTS // (rows.class_count * len(names)), _FEWEST_TERMS))
