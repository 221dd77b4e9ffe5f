"""An export, written against the engine's extension point alone."""

from annealed_engine.errors import CannotExport
from annealed_engine.export.base import Export
from annealed_engine.structures.linear import Linear


class WeightList(Export):
    title = "weight list"
    description = "A linear model's weights, to paste into a sheet."
    suffixes = (".weights",)
    media_type = "text/plain"
    has_own_size = True

    def write(self, classifier, name, precision):
        structure, *others = (member.structure for member in classifier.members)
        if others or not isinstance(structure, Linear):
            raise CannotExport("Only a linear model is a list of weights.")
        return " ".join(["weights:", *(f"{each:.4g}" for each in structure.weights.flat)]).encode()
