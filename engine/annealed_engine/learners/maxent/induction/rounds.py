"""Feature induction (Della Pietra, Della Pietra and Lafferty, 1997).

A round narrows some parent rules by one more condition, shortlists the results by their gain with
all weights fixed, adds those that gain most with the weights free, and refits. Parents are the
empty rule, the model's rules, and their near relatives. The model is grown past its size and cut
back, so that an early rule which later ones have made idle gives up its place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import Values
from annealed_engine.features.conditions import Condition, Operator, Rule
from annealed_engine.learners.maxent.design import gram, with_rules
from annealed_engine.learners.maxent.induction.candidates import Candidates
from annealed_engine.learners.maxent.induction.crosses import best_crosses
from annealed_engine.learners.maxent.induction.gains import PRICE_OF_CONDITION, Gain
from annealed_engine.learners.maxent.induction.overlaps import choose_additions, choose_removals
from annealed_engine.learners.maxent.likelihood import Prior, rule_sign
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.learners.maxent.solver import Effort, solve
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix

Round: TypeAlias = tuple[Sequence[Rule], Sequence[Rule]]
"""One change to the list of rules: those added, and those removed."""

_GROWTH = 0.2
"""A round adds this share of the list, so that the refits are few."""
_OVERSHOOT = 0.25
"""The list grows this share past its size; three times the size gains little more."""
_SCANNED_PARENTS = 12
"""The base of how many rules a round tries to extend. Each costs a search of its rows."""
_SHORTLISTED = 24
"""The base of how many candidates are weighed together, at a cost that grows with the square."""
_LEAST_GAIN = 1.0
"""In log likelihood. The best of even a few useless rules gains this much by chance."""
_MAX_ADDITIONS = 64
"""In one round. More would save refits, but be chosen on residuals that are out of date."""
_FEWEST_PARENT_ROWS = 4
"""A rule that fewer rows meet is not worth narrowing."""
_MAX_RIVALS = 400
"""The most columns against which a candidate's novelty is measured, at a cubic cost."""
_ROUND_TOLERANCE = 1e-3
"""Loose, since the fits between rounds only guide the choice of rules."""
_LEAST_RIDGE = 0.1
"""In judging rules. With none, a few rows of almost no curvature would promise a vast gain."""
_TAUGHT_REVISIONS = 4
"""Each costs about half of the first growth, and gains less than the one before."""
_OPPOSITE: dict[str, Operator] = {"<": ">=", ">=": "<", ">": "<=", "<=": ">"}


class Inducer:
    """Holds induced `rules` and the `table` of a model made of `fixed` columns and those rules."""

    def __init__(
        self,
        schema: Schema,
        values: Values,
        fixed: Sample,
        prior: Prior,
        effort: Effort,
        max_conditions: int,
        rules: Sequence[Rule],
        table: Floats | None,
    ) -> None:
        self._schema, self._values, self._max_conditions = schema, values, max_conditions
        self._fixed, self._is_taught = fixed.normalised(), fixed.targets is not None
        self._candidates = Candidates(schema, values, self._is_taught)
        self._prior = prior.scaled(1 / fixed.mean_weight)
        self._ridge = max(self._prior.l2, _LEAST_RIDGE)
        self._effort = replace(effort, tolerance=_ROUND_TOLERANCE)
        self._child_gains: dict[frozenset[Condition], float] = {}
        """What each parent's best child gained when it was last looked at."""
        self.rules = list(rules)
        self._rows = self._candidates.rows(rules)
        self._refit(table)

    def _refit(self, start: Floats | None) -> None:
        sample = replace(self._fixed, matrix=with_rules(self._fixed.matrix, self._rows))
        self.table = solve(sample, self._prior.widened(self.rules), self._effort, start).table
        chances = sample.probabilities(self.table)
        own = sample.at_labels(np.log(chances))
        self.log_loss = -float(sample.weigh(own).mean(dtype=np.float64))
        curvatures = sample.weigh(np.maximum(chances * (1 - chances), 1e-9))
        classes = slice(1 if sample.class_count == 2 else 0, None)
        parts = sample.weigh(sample.residuals(chances))[classes], curvatures[classes]
        self._statistics = np.concatenate(parts).T.copy()
        self._row_curvatures = parts[1].sum(axis=0)

    def run(self, size: int) -> Iterator[Round]:
        """Grow and cut back; and then, with a teacher, revise every rule and repeat."""
        yield from self._resize(size)
        # Labels are noisy, so a harder search among them finds mostly noise. Not so a teacher.
        for again in range(_TAUGHT_REVISIONS if self._is_taught else 0):
            before = set(self.rules)
            if again:
                yield from self._resize(size)
            added, removed = self._revise()
            if added:
                yield added, removed
            if before == set(self.rules):
                break

    def _resize(self, size: int) -> Iterator[Round]:
        """Come to `size` rules, or fewer if no more are worth their price."""
        peak = size + max(int(_OVERSHOOT * size), self._max_conditions)
        has_failed = False
        while len(self.rules) < peak and self._effort.keep_going():
            count = min(
                max(int(_GROWTH * len(self.rules)), 2), _MAX_ADDITIONS, peak - len(self.rules)
            )
            if added := self._grow(count):
                yield added, ()
            elif has_failed:
                break
            has_failed = not added
        if len(self.rules) > size:
            yield (), self._prune(len(self.rules) - size)

    def cross(self, count: int) -> list[Rule]:
        """Add, last of all and unweighed, the best conjunctions of categories that are lacking."""
        gain = Gain(self._statistics.sum(axis=0), self._ridge)
        present = set(map(frozenset, self.rules))
        most = count + len(present)
        found = best_crosses(
            self._schema, self._values, self._statistics, gain, most, self._max_conditions
        )
        added = [rule for rule in found if frozenset(rule) not in present][:count]
        self.rules += added
        self.table = np.insert(self.table, [-1] * len(added), 0, axis=0)
        return added

    def _grow(self, count: int) -> tuple[Rule, ...]:
        shortlist = self._shortlist(count)
        if not shortlist:
            return ()
        rows = self._candidates.rows(shortlist)
        rivals = self._rows
        if len(rivals) > _MAX_RIVALS:
            conditions = {each for rule in shortlist for each in rule}
            related = [conditions.issuperset(rule) for rule in self.rules]
            rivals = [held for held, is_related in zip(rivals, related, strict=True) if is_related]
        products, sums = self._overlaps(rivals, rows)
        residuals, curvatures = np.split(sums, 2, axis=1)
        prices = np.array([_LEAST_GAIN + _price(rule) for rule in shortlist])
        chosen = choose_additions(products, residuals, curvatures, prices, self._ridge, count)
        added = tuple(shortlist[place] for place in chosen)
        if added:
            self.rules += added
            self._rows += [rows[place] for place in chosen]
            self._refit(np.insert(self.table, [-1] * len(chosen), 0, axis=0))
        return added

    def _revise(self) -> Round:
        """Put each rule's best variant in its place, in turn and with the other weights held."""
        before, table = list(self.rules), self.table.copy()
        residuals, curvatures = np.split(self._statistics, 2, axis=1)
        weighed = table[self._fixed.width :, -residuals.shape[1] :]
        for place, weights in enumerate(weighed[:-1]):
            if not self._effort.keep_going():
                break
            # To second order, these are the residuals of the model without the rule.
            rule, rows = self.rules[place], self._rows[place]
            residuals[rows] -= curvatures[rows] * weights
            gain = Gain(_total(self._statistics), self._ridge)
            others = set(map(frozenset, self.rules))
            # A variant must win by a margin, since the best of many gains a little by chance.
            best = float(gain(_total(self._statistics[rows]))) - _price(rule) + _LEAST_GAIN / 2
            for gained, variant in self._variants(rule, gain):
                is_better = gained - _price(variant) > best and frozenset(variant) not in others
                if is_better and self._is_admitted(variant):
                    best, self.rules[place] = gained - _price(variant), variant
            if self.rules[place] != rule:
                rows = self._rows[place] = self._candidates.rows([self.rules[place]])[0]
                weights[:] = gain.step(_total(self._statistics[rows]))
            residuals[rows] += curvatures[rows] * weights
            if self._prior.intercept:
                shift = np.divide(*_total(self._statistics).reshape(2, -1))
                residuals -= curvatures * shift
                weighed[-1] -= shift
        self._refit(table)
        added = tuple(rule for rule in self.rules if rule not in before)
        return added, tuple(rule for rule in before if rule not in self.rules)

    def _variants(self, rule: Rule, gain: Gain) -> Iterator[tuple[float, Rule]]:
        """The rule with a condition dropped, replaced or added, each after its gain."""
        parents = [rule[:place] + rule[place + 1 :] for place in range(len(rule))]
        parents += [rule] * (len(rule) < self._max_conditions)
        for parent, rows in zip(parents, self._candidates.rows(parents), strict=True):
            if len(rows) < _FEWEST_PARENT_ROWS:
                continue
            statistics = self._statistics.take(rows, axis=0)
            if parent:
                yield float(gain(_total(statistics))), parent
            for gained, condition in self._candidates.best(rows, statistics, gain, 2):
                # A set of categories has paid for its members already.
                paid = PRICE_OF_CONDITION * max(len(condition.strings) - 1, 0)
                yield gained + paid, narrow(parent, condition)

    def _prune(self, count: int) -> tuple[Rule, ...]:
        first = self._fixed.width
        weights = self.table[first:-1, -(self._statistics.shape[1] // 2) :].astype(np.float64)
        # Only the weakest are weighed against each other, as the cost is cubic in their number.
        own = np.array([self._row_curvatures.take(held).sum() for held in self._rows])
        strengths = (own + self._ridge) * np.sum(weights**2, axis=1)
        weakest = np.argsort(strengths, kind="stable")[: count + _MAX_RIVALS]
        products, sums = self._overlaps([], [self._rows[place] for place in weakest])
        curvatures = np.split(sums, 2, axis=1)[1]
        prices = np.array([_price(self.rules[place]) for place in weakest])
        gone = weakest[
            choose_removals(products, weights[weakest], curvatures, prices, self._ridge, count)
        ]
        removed = tuple(self.rules[place] for place in gone)
        kept = np.delete(np.arange(len(self.rules)), gone).tolist()
        self.rules = [self.rules[place] for place in kept]
        self._rows = [self._rows[place] for place in kept]
        self._refit(np.delete(self.table, first + gone, axis=0))
        return removed

    def _overlaps(self, rivals: list[Indices], rules: list[Indices]) -> tuple[Doubles, Doubles]:
        """The Gram matrix of the model's other columns and then `rules`; and the rules' (g, h)."""
        columns: Matrix = self._fixed.matrix
        if self._fixed.width > _MAX_RIVALS:
            columns = np.empty((len(self._fixed), 0), np.float32)
        intercept = [np.arange(len(self._fixed), dtype=np.int32)] * self._prior.intercept
        matrix = with_rules(columns, [*intercept, *rivals, *rules])
        sums = matrix[:, -len(rules) :].T @ self._statistics
        return gram(matrix, self._row_curvatures), sums.astype(np.float64)

    def _shortlist(self, count: int) -> list[Rule]:
        present = {frozenset(rule) for rule in self.rules}
        extensible = (each for each in self._parents() if len(each) < self._max_conditions)
        parents = {frozenset(each): each for each in extensible}
        # Parents not yet looked at come first; those left waiting slowly rise.
        order = sorted(
            parents, key=lambda key: -self._child_gains.get(key, np.inf) if key else -np.inf
        )
        unseen = sum(key not in self._child_gains for key in parents)
        scanned = order[
            : min(unseen, _SCANNED_PARENTS + 2 * count) + _SCANNED_PARENTS // 2 + count // 2
        ]
        for key in order[len(scanned) :]:
            if key in self._child_gains:
                self._child_gains[key] *= 1.05
        length = _SHORTLISTED + 2 * count
        totals = self._statistics.sum(axis=0)
        found: dict[frozenset[Condition], tuple[float, Rule]] = {}
        held = self._candidates.rows(parents[key] for key in scanned)
        for key, rows in zip(scanned, held, strict=True):
            self._child_gains[key] = 0.0
            if len(rows) < _FEWEST_PARENT_ROWS or not self._effort.keep_going():
                continue
            statistics = self._statistics.take(rows, axis=0)
            among = _total(statistics) if key in present else totals
            gain = Gain(among, self._ridge)
            for gained, condition in self._candidates.best(rows, statistics, gain, 4 + count):
                child = narrow(parents[key], condition)
                if frozenset(child) not in present and self._is_admitted(child):
                    # The shortlist is lenient: the whole price is asked when rules are chosen.
                    gained -= _price(child) / 2
                    found.setdefault(frozenset(child), (gained, child))
                    self._child_gains[key] = max(self._child_gains[key], gained)
        return [rule for _, rule in sorted(found.values(), key=lambda each: -each[0])[:length]]

    def _is_admitted(self, rule: Rule) -> bool:
        """Whether the weight that the rule is drawn to would keep the model monotone."""
        if self._prior.signs is None:
            return True
        (rows,) = self._candidates.rows([rule])
        sign = rule_sign(rule, self._prior.directions)
        return sign is not None and sign * float(self._statistics[rows, 0].sum()) <= 0

    def _parents(self) -> Iterator[Rule]:
        yield ()
        for rule in reversed(self.rules):
            yield rule
            for place, condition in enumerate(rule):
                others = rule[:place] + rule[place + 1 :]
                yield others
                if condition.op in _OPPOSITE:
                    yield narrow(others, replace(condition, op=_OPPOSITE[condition.op]))


def _total(statistics: Floats) -> Floats:
    """The sum over rows, by a product, which is several times as fast as `sum`."""
    return np.ones(len(statistics), np.float32) @ statistics


def _price(rule: Rule) -> float:
    """What a longer rule, or one on words, must gain for having been the best of many more."""
    sizes = (max(len(each.strings), 1) + (each.op == "has_word") for each in rule)
    return PRICE_OF_CONDITION * (sum(sizes) - 1)


def narrow(rule: Rule, condition: Condition) -> Rule:
    """`rule and condition`, said as shortly as can be: `x < 13 and x < 9` is `x < 9`."""
    if condition.op == "==":
        return (*(other for other in rule if other.column != condition.column), condition)
    for place, other in enumerate(rule):
        if other.column != condition.column:
            continue
        if other.op == condition.op and other.op in _OPPOSITE:
            tightest = min if other.op in ("<", "<=") else max
            merged = replace(other, numbers=tightest(other.numbers, condition.numbers))
        elif other == condition or {other.op, condition.op} <= {"in", "=="}:
            merged = condition
        else:
            continue
        return (*rule[:place], merged, *rule[place + 1 :])
    # The two ends of a range are kept side by side, the lower first.
    same = [place for place, other in enumerate(rule) if other.column == condition.column]
    place = same[0] + (condition.op != ">=") if same else len(rule)
    return (*rule[:place], condition, *rule[place:])
