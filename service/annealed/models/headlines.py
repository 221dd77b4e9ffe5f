"""A model's headline, also where its metrics were stored without one."""

from collections.abc import Mapping

import numpy as np

from annealed.models.schemas import Json
from annealed_engine.metrics.headline import HeadlineSpec, recover_headline
from annealed_engine.selection.criterion import default_criterion
from annealed_engine.settings import CriterionName


def headline_split(metrics: Mapping[str, object]) -> str | None:
    """The split that speaks for a model. An imported one has none."""
    return next((split for split in ("validation", "train") if metrics.get(split)), None)


def model_headline(description: Json, metrics: Mapping[str, Json]) -> Json | None:
    if (split := headline_split(metrics)) is None:
        return None
    headline: Json | None = metrics[split]["headline"]
    if headline is None:
        settings, classes = description["settings"], description["classes"]
        criterion = earlier_criterion(settings, metrics[split])
        spec = HeadlineSpec.of(criterion, classes, settings["costs"], settings["class_weight"])
        headline = recover_headline(spec, classes, metrics[split])
    return headline and headline | {"split": split}


def earlier_criterion(settings: Json, metrics: Json) -> CriterionName:
    """What a model optimised whose file does not say, from the metrics of its own rows."""
    totals = np.array([each["support"] for each in metrics["per_class"]])
    has_costs = bool(settings["costs"] or settings["class_weight"])
    return settings["optimize"] or default_criterion(has_costs, totals)
