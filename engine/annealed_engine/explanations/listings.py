"""A model's prototypes or weights, for people to read."""

from typing import Any

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import InvalidSettings


def list_prototypes(classifier: Classifier) -> list[dict[str, Any]]:
    """Each prototype's label, its values in the user's columns and units, and its support.

    An embedded column shows the nearest training text. A model of another kind that has such a
    column lists its typical examples.
    """
    typical, prototypes = classifier.typical, classifier.prototypes
    if prototypes is None:
        if not typical:
            raise _nothing_to_list(classifier, "prototypes", "prototype")
        return [
            {"label": classifier.classes[each.label], "values": each.texts, "support": each.support}
            for each in typical
        ]
    rows = classifier.encoding.decode(prototypes.centres)
    for values, example in zip(rows, typical, strict=False):
        values |= example.texts
    labels = classifier.members[0].structure.output_classes
    return [
        {"label": classifier.classes[label], "values": values, "support": int(support)}
        for label, values, support in zip(labels, rows, prototypes.support, strict=True)
    ]


def list_weights(classifier: Classifier, offset: int, limit: int) -> list[dict[str, Any]]:
    """A page of weights, largest effect first."""
    (member, *others), page = classifier.members, slice(offset, offset + limit)
    if not others:
        listed = member.structure.list_weights(page, classifier.encoding, classifier.classes)
        if listed is not None:
            return listed
    raise _nothing_to_list(classifier, "weights", "maxent")


def _nothing_to_list(classifier: Classifier, wanted: str, suggested_kind: str) -> InvalidSettings:
    return InvalidSettings(
        "wrong_model_kind",
        f"A model of the kind {classifier.kind} has no {wanted} to list. For a model that "
        f'has, train with "algorithm": {{"kind": "{suggested_kind}"}}.',
    )
