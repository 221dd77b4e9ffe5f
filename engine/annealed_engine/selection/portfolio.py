"""The lanes that a job's `algorithm` asks for, and the part that each has in a committee."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Literal

from annealed_engine.columns.names import listing
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import Declined, InvalidSettings
from annealed_engine.learners.kinds import LEARNERS, learner_for
from annealed_engine.settings import Algorithm, AutoOptions, LearnerOptions


class Portfolio:
    """The kinds of model that compete in a job, and whether they may form a committee."""

    def __init__(
        self,
        algorithm: Algorithm,
        schema: Schema,
        classes: tuple[str, ...],
        monotone: Mapping[str, int],
    ) -> None:
        self._algorithm, self._schema, self._classes = algorithm, schema, classes
        self.must_distil = bool(distil := algorithm.distils())
        self.may_distil = self.must_distil or (
            distil is None and learner_for(algorithm).gains_by_teacher(algorithm)
        )
        asked = algorithm.asked_kinds()
        single = [kind for kind in LEARNERS if kind in asked]
        self._kinds = single or list(LEARNERS)
        self._monotone = monotone
        if monotone:
            self._kinds = _keeping_monotone(self._kinds, algorithm.models())
        self.requires_committee = not single
        self.names_members = algorithm.is_committee and bool(algorithm.models())
        self.allows_committee = any(kind not in single for kind in asked)
        self.spans_kinds = self.allows_committee or algorithm.chooses_kind
        """Whether its lanes race for a budget, and do not each run to their end."""
        _, max_bytes = algorithm.limits()
        # Under a limit on size, the user has said how small is small enough.
        self.prefers_small = algorithm.chooses_kind and not max_bytes
        self.embedding: Literal["never", "tried", "required"] = "never"
        """Whether lanes read text through a sentence encoder. The study settles it."""
        texts = sum(column.type == "text" for column in schema.columns)
        self._has_more_than_text = len(schema.columns) + schema.sparse_width > texts
        lanes = self._asked(is_small=False)
        # Bagged lanes leave text to others: the encoding that they share must owe labels nothing.
        is_text_read = not texts or not all(map(_stops_early, lanes))
        can_bag = self._has_more_than_text and is_text_read and any(map(_stops_early, lanes))
        self.has_bagged_lanes = self.allows_committee and can_bag

    def is_bagged(self, options: LearnerOptions) -> bool:
        """Whether a lane stops early in each fold, for a committee to add its folds up."""
        return (self.has_bagged_lanes or self.may_distil) and _stops_early(options)

    def default_members(self) -> list[LearnerOptions]:
        """The members of a committee that no search chooses: the safest lane and the bagged."""
        if self.may_distil:
            auto = Portfolio(AutoOptions(), self._schema, self._classes, self._monotone)
            return auto.default_members()
        lanes = self.lanes()
        return list(dict.fromkeys([lanes[0], *filter(self.is_bagged, lanes)]))

    def lanes(self, *, is_small: bool = False) -> list[LearnerOptions]:
        """The options, still open, of each lane that suits the table; the safest is first."""
        asked = self._with_embeddings(self._asked(is_small), is_small)
        return list(self.accepted(asked, self._check))

    def accepted(
        self, tried: Iterable[LearnerOptions], check: Callable[[LearnerOptions], None]
    ) -> Iterator[LearnerOptions]:
        """Those that `check` does not decline. One must pass, and so must every named member."""
        refusals, has_passed = [], False
        for options in tried:
            try:
                check(options)
            except Declined as refusal:
                if self.names_members:
                    raise
                refusals.append(refusal)
            else:
                has_passed = True
                yield options
        if not has_passed:
            raise refusals[0]

    def _check(self, options: LearnerOptions) -> None:
        learner = learner_for(options)
        learner.check(options, self._schema, self._classes)
        learner.check_monotone(options, self._schema, self._classes, self._monotone)

    def _with_embeddings(
        self, lanes: Sequence[LearnerOptions], is_small: bool
    ) -> Sequence[LearnerOptions]:
        """What the lanes become, and which join them, where there is a sentence encoder."""
        if self.embedding == "never":
            return lanes
        must_embed = self.embedding == "required"
        if must_embed and self.spans_kinds:
            # Rules alone would answer without the encoder, and might win by their size.
            lanes = [x for x in lanes if learner_for(x).style(x).encoders] or lanes
        made = [learner_for(x).embedding_lanes(x, must_embed=must_embed) for x in lanes]
        if self.names_members:
            return [each[0] for each in made]
        if self.allows_committee and not is_small:
            made += [LEARNERS[kind].auto_embedding_lanes() for kind in self._kinds]
        return [lane for each in made for lane in each]

    def _asked(self, is_small: bool) -> Sequence[LearnerOptions]:
        """The models that were named, or else each kind's own lanes, the likeliest first."""
        if named := self._algorithm.models():
            # A student's options are searched for without its teacher.
            return [each.without_teacher() for each in named]
        learners = [LEARNERS[kind] for kind in self._kinds]
        by_kind = [each.small_lanes() if is_small else each.auto_lanes() for each in learners]
        likeliest = _in_turn([each for each in lanes if _stops_early(each)] for lanes in by_kind)
        others = [each for each in _in_turn(by_kind) if each not in likeliest]
        if not self._has_more_than_text:
            # A text's many rare terms suit no lane that stops early.
            likeliest = []
        return list(dict.fromkeys([by_kind[0][0], *likeliest, *others]))


def _keeping_monotone(kinds: Sequence[str], members: Sequence[LearnerOptions]) -> list[str]:
    """Those of the kinds that can be monotone. One must, as must every member that was named."""
    able = [kind for kind, learner in LEARNERS.items() if learner.keeps_monotone]
    kept = [kind for kind in kinds if kind in able]
    if unable := [each.kind for each in members if each.kind not in able] if kept else kinds:
        raise InvalidSettings(
            "option_does_not_apply",
            f"A model of the kind {listing(sorted(set(unable)))} cannot guarantee "
            f"features.monotone. Use {listing(able)}, a committee of them, or auto.",
        )
    return kept


def _stops_early(options: LearnerOptions) -> bool:
    return learner_for(options).stops_early


def _in_turn(by_kind: Iterable[Sequence[LearnerOptions]]) -> list[LearnerOptions]:
    """Every kind's first lane, then their second, and so on."""
    return [lane for rank in zip_longest(*by_kind) for lane in rank if lane is not None]
