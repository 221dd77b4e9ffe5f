"""Which sentence encoder reads which text column: one that the user named, or the best on offer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from annealed_engine.columns.labels import find_column
from annealed_engine.columns.names import listing, quote, suggestion
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import TableSource
from annealed_engine.columns.values import Strings
from annealed_engine.errors import InvalidSettings
from annealed_engine.features.embeddings import embed_column
from annealed_engine.features.encoders import Assignment, Embed, EncodingStyle
from annealed_engine.features.encoding import Encoding
from annealed_engine.learners.base import Context
from annealed_engine.learners.kinds import learner_for
from annealed_engine.numerics.arrays import Allocate, Floats, Indices
from annealed_engine.selection.embedding import Embedding, EmbeddingStore
from annealed_engine.selection.examples import Examples
from annealed_engine.sentences.encoder import SentenceEncoder
from annealed_engine.settings import TrainingSettings

_SAMPLE_ROWS = 1_500
"""Enough to tell encoders apart, and embedded in seconds."""
_RIDGE_PENALTY = 1.0
"""For embeddings of unit spread. It only ranks encoders, so it need not be the best."""
_TIE = 1.01
"""Of encoders within this factor of the best loss, the smallest is chosen, being the fastest."""


@dataclass(frozen=True)
class AvailableEncoders:
    """The sentence encoders that a job may use, by name, and where it keeps their embeddings."""

    encoders: Mapping[str, SentenceEncoder] = field(default_factory=dict)
    store: EmbeddingStore | None = None


class TextEncoders:
    """A job's sentence encoders."""

    def __init__(
        self,
        source: TableSource,
        schema: Schema,
        settings: TrainingSettings,
        available: AvailableEncoders,
    ) -> None:
        self._available = available
        algorithm, asked = settings.algorithm, settings.features.encoders
        given = {
            find_column(source, column, "features.encoders").name: name
            for column, name in (asked or {}).items()
        }
        texts = [column.name for column in schema.columns if column.type == "text"]
        if others := [column for column, name in given.items() if name and column not in texts]:
            raise InvalidSettings(
                "option_does_not_apply",
                f"features.encoders names {listing(others)}, which the model does not read as "
                "text. features.types sets a column's type, and features.include adds a column.",
            )
        self.eligible = {column: [self._find(name)] for column, name in given.items() if name}
        """The encoders to choose among, for each column that may be embedded."""
        self.are_named = bool(self.eligible)
        self.are_required = self.are_named or any(
            learner_for(each).style(each).text in ("embeddings", "both")
            for each in algorithm.models()
        )
        may_try = self.are_required or (algorithm.chooses_kind and not any(algorithm.limits()))
        if may_try and asked is not None and available.encoders and not self.are_named:
            distinct = {
                each.card.fingerprint: each for each in [*available.encoders.values()][::-1]
            }
            self.eligible = {each: [*distinct.values()] for each in texts if each not in given}
        if self.are_required and not self.eligible:
            raise InvalidSettings(
                "option_does_not_apply",
                "The algorithm asks for embeddings, but no text column has a sentence encoder.",
            )
        self.chosen: dict[str, SentenceEncoder] | None = None
        """The encoder of each column, once the texts are embedded."""

    @property
    def names(self) -> set[str]:
        """The names of the encoders that the job may use."""
        return {each.card.name for encoders in self.eligible.values() for each in encoders}

    def embed(
        self,
        tables: Sequence[Examples],
        training: Indices,
        classes: Strings,
        context: Context,
        allocate: Allocate,
    ) -> None:
        """Choose by the `training` rows of the first table; embed every table, and the classes."""
        rows = np.random.default_rng(0).permutation(training)[:_SAMPLE_ROWS]
        chosen = {
            name: self._choose(
                each, tables[0].values.strings[name].take(rows), tables[0].labels[rows], context
            )
            for name, each in self.eligible.items()
        }
        for encoder in dict.fromkeys(chosen.values()):
            names = [name for name in chosen if chosen[name] is encoder]
            columns = [[table.values.strings[name] for name in names] for table in tables]
            columns[0].append(classes)
            Embedding(encoder, columns, self._available.store, allocate).run(context)
        self.chosen = chosen

    def embeds(self, style: EncodingStyle) -> bool:
        """Whether a style reads embeddings. One that leaves it open does if any were named."""
        reads_text = any(each.columns == "text" for each in style.encoders)
        return reads_text and (self.are_named if style.text is None else style.text != "ngrams")

    def restyled(self, style: EncodingStyle) -> EncodingStyle:
        """The style with the chosen embeddings beside, or in place of, their columns' n-grams."""
        chosen = self.chosen or {}
        replaced = () if style.text == "both" else tuple(chosen)
        kept = (
            replace(each, without=each.without + replaced) if each.columns == "text" else each
            for each in style.encoders
        )
        added = (Assignment(Embed(each), (name,)) for name, each in chosen.items())
        return replace(style, encoders=(*kept, *added))

    def bytes_of(self, encoding: Encoding) -> int:
        """What an encoding's sentence encoders add to its size, unless they were asked for."""
        sizes = {card.digest: card.bytes for card in encoding.cards.values()}
        return 0 if self.are_required else sum(sizes.values())

    def connect(self, encoding: Encoding) -> None:
        """Give files to the parts that came from a checkpoint or from another worker."""
        encoding.connect(lambda card: self._find(card.name))

    def _find(self, name: str) -> SentenceEncoder:
        if name not in self._available.encoders:
            raise InvalidSettings(
                "unknown_encoder",
                f"features.encoders names the encoder {quote(name)}, which has not been added. "
                f"{suggestion(name, self._available.encoders)}".strip(),
            )
        return self._available.encoders[name]

    def _choose(
        self, encoders: list[SentenceEncoder], texts: Strings, labels: Indices, context: Context
    ) -> SentenceEncoder:
        """The encoder whose embeddings of these texts best predict their labels."""
        if len(encoders) == 1:
            return encoders[0]
        losses = {}
        for each in encoders:
            sample = replace(texts, derived={})
            Embedding(each, [[sample]], self._available.store, np.zeros).run(context)
            losses[each] = _left_out_loss(embed_column(sample, each), labels)
        tied = [each for each in encoders if losses[each] <= _TIE * min(losses.values())]
        return min(tied, key=lambda each: (each.card.bytes, each.card.name))


def _left_out_loss(block: Floats, labels: Indices) -> float:
    """The squared error of a ridge regression on the classes, with each row left out in turn."""
    centred = (block - block.mean(axis=0)).astype(np.float64)
    targets = labels[:, None] == np.unique(labels)
    centred_targets = targets - targets.mean(axis=0)
    gram = centred.T @ centred
    penalty = _RIDGE_PENALTY * np.trace(gram) / len(block) + 1e-9
    solved = np.linalg.solve(gram + penalty * np.eye(len(gram)), centred.T)
    leverages = np.einsum("rd,dr->r", centred, solved)
    residuals = centred_targets - centred @ (solved @ centred_targets)
    return float(np.square(residuals / (1 - leverages)[:, None]).sum())
