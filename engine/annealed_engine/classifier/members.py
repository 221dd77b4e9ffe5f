"""A classifier's members, and the sum of their scores.

    s_j(x) = sum_m weight_m * (the score of member m's highest output of class j)

Scores are log probabilities up to a constant, so the sum pools the members geometrically.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import GetCoreSchemaHandler, GetPydanticSchema, NonNegativeInt
from pydantic_core import core_schema

from annealed_engine.columns.values import Values
from annealed_engine.features.base import Part
from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Floats, Indices, Matrix
from annealed_engine.structures.background import Background
from annealed_engine.structures.base import Structure
from annealed_engine.structures.paths import Contest
from annealed_engine.structures.pooling import Pooling


@dataclass(frozen=True, eq=False)
class Member:
    """One term of a classifier's score."""

    encoding: Encoding
    structure: Structure
    weight: float = 1.0
    background: Background | None = None
    """What its reasons are measured from. Without one, they are measured from the origin."""

    def __post_init__(self) -> None:
        if not 0 < self.weight < np.inf:
            raise ValueError("a member's weight must be positive")
        columns = None if self.background is None else self.background.columns
        if columns is not None and np.any((columns < 0) | (columns >= self.encoding.width)):
            raise ValueError("the background names a column that does not exist")


class Ensemble:
    """Members ready to score. A part that several share encodes the rows once."""

    def __init__(self, members: Sequence[Member], class_count: int) -> None:
        present = {frozenset(each.structure.output_classes.tolist()) for each in members}
        if len(present) != 1:
            raise ValueError("there must be members, all with outputs of the same classes")
        if not present.pop() <= set(range(class_count)):
            raise ValueError("an output belongs to no class")
        self.members = members
        self.poolings = [Pooling(each.structure.output_classes, class_count) for each in members]
        self.absent = self.poolings[0].absent
        """The classes that have no output."""
        parts, self.places = _share_parts(members)
        self.encoding = members[0].encoding if len(members) == 1 else Encoding(parts)
        """Every distinct part; `places` says which of them each member has."""

    @property
    def row_microseconds(self) -> float:
        """A rough cost of encoding and scoring one row."""
        scoring = sum(each.structure.row_microseconds(each.encoding) for each in self.members)
        return self.encoding.row_microseconds + scoring

    def encode(self, values: Values) -> list[Matrix]:
        """Each member's matrix."""
        if len(self.members) == 1:
            return [self.encoding.transform(values)]
        blocks = [part.encode(values) for part in self.encoding.parts]
        joined: dict[tuple[int, ...], Matrix] = {}
        for member, places in zip(self.members, self.places, strict=True):
            if places not in joined:
                joined[places] = member.encoding.join([blocks[at] for at in places], len(values))
        return [joined[places] for places in self.places]

    def scores(self, matrices: Sequence[Matrix]) -> Floats:
        """(rows, classes)."""
        total = self._term(0, matrices[0])
        for member in range(1, len(matrices)):
            total = total + self._term(member, matrices[member])
        return total

    def score_apart(self, matrices: Sequence[Matrix], parts: Sequence[slice]) -> Floats:
        """`scores` of each part of the rows, end to end."""
        terms = [
            self._term(place, matrix)
            if member.structure.scores_rows_alone(matrix)
            else np.concatenate([self._term(place, matrix[part]) for part in parts])
            for place, (member, matrix) in enumerate(zip(self.members, matrices, strict=True))
        ]
        return sum(terms[1:], terms[0])

    def contest(self, member: int, matrix: Matrix, classes: Indices, rivals: Indices) -> Contest:
        """For each row, a member's highest output of the row's class, and of its rival class."""
        if not self.poolings[member].is_needed:
            return Contest(classes, rivals)
        structure = self.members[member].structure
        scores = structure.scores(matrix)
        own, other = (
            np.where(structure.output_classes == wanted[:, None], scores, -np.inf).argmax(axis=1)
            for wanted in (classes, rivals)
        )
        return Contest(own, other)

    def columns_of(self, member: int) -> Indices:
        """Where each of a member's encoded columns stands in `encoding`."""
        spans = [self.encoding.spans[at][1] for at in self.places[member]]
        return np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for s in spans)])

    def _term(self, position: int, matrix: Matrix) -> Floats:
        member = self.members[position]
        scores = self.poolings[position](member.structure.scores(matrix))
        return scores if member.weight == 1 else scores * np.float32(member.weight)


def _share_parts(members: Sequence[Member]) -> tuple[tuple[Part, ...], list[tuple[int, ...]]]:
    """The distinct parts, and each member's as positions among them."""
    if len(members) == 1:
        parts = members[0].encoding.parts
        return parts, [tuple(range(len(parts)))]
    distinct = {part.digest: part for each in members for part in each.encoding.parts}
    place = {digest: at for at, digest in enumerate(distinct)}
    places = [tuple(place[part.digest] for part in each.encoding.parts) for each in members]
    return tuple(distinct.values()), places


@dataclass(frozen=True)
class _SavedMember:
    """A member as a file holds it, with positions among the shared parts."""

    parts: tuple[NonNegativeInt, ...]
    structure: Structure
    weight: float
    background: Background | None = None


@dataclass(frozen=True)
class _SavedMembers:
    """The members as a file holds them."""

    parts: tuple[Part, ...]
    each: tuple[_SavedMember, ...]

    @staticmethod
    def pack(members: Sequence[Member]) -> "_SavedMembers":
        parts, places = _share_parts(members)
        pairs = zip(places, members, strict=True)
        return _SavedMembers(
            parts,
            tuple(
                _SavedMember(own, m.structure, float(m.weight), m.background) for own, m in pairs
            ),
        )

    def unpack(self) -> tuple[Member, ...]:
        return tuple(
            Member(
                Encoding(tuple(self.parts[at] for at in m.parts)),
                m.structure,
                m.weight,
                m.background,
            )
            for m in self.each
        )


def _saved_schema(_: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
    saved = handler.generate_schema(_SavedMembers)
    pack = core_schema.plain_serializer_function_ser_schema(_SavedMembers.pack, return_schema=saved)
    return core_schema.no_info_after_validator_function(
        _SavedMembers.unpack, saved, serialization=pack
    )


Members: TypeAlias = Annotated[tuple[Member, ...], GetPydanticSchema(_saved_schema)]
"""A file holds each distinct part once."""
