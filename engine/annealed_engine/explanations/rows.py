"""Why each row got its label: the margin over the runner-up, shared out among the columns.

    margin = baseline + contributions + remainder

The margin is followed from a reference point to the row. For prototypes that point lies halfway
between the two that compete, where the margin is zero. For the other kinds it is the row without
evidence: every number at its centre, and no category, word or rule.
"""

from typing import Any

from annealed_engine.classifier.decision import without_abstention
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.values import Values
from annealed_engine.explanations.attribution import attribute
from annealed_engine.explanations.sources import Sources
from annealed_engine.features.encoding import RedactedEncoding
from annealed_engine.numerics.arrays import Indices
from annealed_engine.settings import Decision
from annealed_engine.structures.base import Wording
from annealed_engine.structures.paths import LISTED, block_rows, largest

LISTED_TERMS = 10
"""Of one text. Further words seldom count for much, and every row's answer would carry them."""
_OCCUPIED_SHARE = 1 / 8
"""A guess at the share of a wide encoding's columns that a block's rows hold."""


def explain(
    classifier: Classifier,
    values: Values,
    decision: Decision | None = None,
    *,
    redact: bool = False,
) -> list[dict[str, Any]]:
    """One explanation per row, of the label that it gets or, but for abstaining, would.

    With `redact`, it quotes no training value or term that fewer than five rows hold.
    """
    decisions = classifier.predict(values, without_abstention(decision)).decisions
    explanations = []
    for rows in values.slices(block_rows(classifier.encoding.width * _OCCUPIED_SHARE)):
        explanations += _Block(classifier, values.take(rows), decisions[rows], redact).explain()
    return explanations


class _Block:
    """Some rows, with their contributions worked out together."""

    def __init__(
        self, classifier: Classifier, values: Values, decisions: Indices, redact: bool
    ) -> None:
        encoding = classifier.encoding
        self._encoding = RedactedEncoding(encoding.parts) if redact else encoding
        self._classifier, self._values, self._decisions = classifier, values, decisions
        self._sources = Sources.of(classifier)
        self._typical = () if redact else classifier.typical
        self._matrices = classifier.ensemble.encode(values)
        self._found = found = attribute(classifier.ensemble, self._matrices, decisions)
        self._present, self._by_source = self._sources.add_up(found.columns, found.amounts)

    def explain(self) -> list[dict[str, Any]]:
        rows, (member, *others) = range(len(self._values)), self._classifier.members
        if others or member.weight != 1:
            return [{"method": "members"} | self._margin(row) for row in rows]
        margins = list(map(self._margin, rows))
        listed = [
            [name for entry in margin["contributions"] for name in entry["columns"]]
            for margin in margins
        ]
        texts = [each.texts for each in self._typical]
        wording = Wording(self._encoding, self._classifier.classes, listed, texts)
        evidence = member.structure.evidence(self._matrices[0], self._found.contests[0], wording)
        method = {"method": member.structure.method}
        return [method | margins[row] | evidence[row] for row in rows]

    def _margin(self, row: int) -> dict[str, Any]:
        amounts = self._by_source[row]
        listed, remainder = largest(amounts, LISTED)
        pairs = zip(self._present[listed].tolist(), amounts[listed].tolist(), strict=True)
        return {
            "label": self._classifier.classes[self._decisions[row]],
            "runner_up": self._classifier.classes[self._found.rivals[row]],
            "margin": float(self._found.baselines[row] + amounts.sum()),
            "baseline": float(self._found.baselines[row]),
            "contributions": [self._contribution(row, source, amount) for source, amount in pairs],
            "remainder": remainder,
        }

    def _contribution(self, row: int, source: int, amount: float) -> dict[str, Any]:
        names = self._sources.names(source)
        entry: dict[str, Any] = {"columns": list(names), "contribution": amount}
        if len(names) == 1:
            entry["value"] = self._sources.value(source, self._values, row)
        if self._sources.is_text(source):
            entry["terms"] = self._terms(row, source)
        return entry

    def _terms(self, row: int, source: int) -> list[dict[str, Any]]:
        """A text's largest terms. An embedding's dimensions mean nothing apart, so are one."""
        found, describe = self._found, self._encoding.column
        in_text = (self._sources.of_column[found.columns] == source) & (found.encoded[row] != 0)
        is_embedded = self._sources.is_embedded[found.columns]
        columns, amounts = found.columns[in_text & ~is_embedded], found.amounts[row]
        own = amounts[in_text & ~is_embedded]
        terms = [(describe(columns[at]).text, own[at]) for at in largest(own, LISTED_TERMS)[0]]
        if len(meaning := amounts[in_text & is_embedded]):
            terms.append((f"meaning of {self._sources.names(source)[0]}", meaning.sum()))
            terms.sort(key=lambda term: -abs(term[1]))
        return [
            {"feature": text, "contribution": float(amount)}
            for text, amount in terms[:LISTED_TERMS]
        ]
