"""A model's prototypes, as a user reads them."""

from typing import Any

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.structures.prototype import Prototypes


def list_prototypes(classifier: Classifier) -> list[dict[str, Any]]:
    """Each prototype's label, its values in the user's columns and units, and its support."""
    prototypes = classifier.structure
    if not isinstance(prototypes, Prototypes):
        raise TypeError("only a prototype model has prototypes to list")
    rows = classifier.encoding.decode(prototypes.centres)
    return [
        {"label": classifier.classes[label], "values": values, "support": int(support)}
        for label, values, support in zip(
            prototypes.cell_classes, rows, prototypes.support, strict=True
        )
    ]
