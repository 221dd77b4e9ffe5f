"""The steps of a job that has sentence encoders: before its search, and after."""

from dataclasses import replace

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.names import listing
from annealed_engine.errors import InvalidSettings, Notice, OutOfTime
from annealed_engine.learners.base import Context
from annealed_engine.selection.study import Study

_TRIED_ENDS, _REQUIRED_ENDS = 0.4, 0.65
"""Shares of the time limit. Encoders that are only tried leave the search half of its time."""
_MOST_TRIED_TEXTS = 200_000
"""Minutes of work. With more labels than this, n-grams leave an encoder little to add."""


def plan_embedding(study: Study) -> None:
    """Give the portfolio its lanes of embeddings, and refuse an encoder that none would use."""
    encoders, portfolio = study.encoders, study.portfolio
    if not encoders.eligible:
        return
    portfolio.embedding = "required" if encoders.are_named else "tried"
    if any(map(study.embeds, portfolio.lanes())):
        return
    if encoders.are_named:
        raise InvalidSettings(
            "option_does_not_apply",
            "features.encoders names an encoder, but this algorithm reads no embeddings: rules "
            'need use_columns, and text must not be "ngrams".',
        )
    _give_up(study)


def embed_texts(study: Study, context: Context) -> list[Notice]:
    """Encoders that are only tried give way, with a notice, if they would take too long."""
    encoders = study.encoders
    if not encoders.eligible:
        return []
    count = sum(len(study.examples.values.strings[name].levels) for name in encoders.eligible)
    if count > _MOST_TRIED_TEXTS and not encoders.are_required:
        return _give_up(study, f"There are {count:,} texts. Name one in features.encoders.")
    ends = _REQUIRED_ENDS if encoders.are_required else _TRIED_ENDS
    try:
        study.embed(replace(context, deadline=study.time_limit.deadline(ends, context.deadline)))
    except OutOfTime as refusal:
        if encoders.are_required:
            raise
        return _give_up(study, refusal.detail)
    if not study.folds:
        # Nothing can show whether they pay, and on so few labels they do as a rule.
        study.portfolio.embedding = "required"
    return []


def warn_of_unused(study: Study, classifier: Classifier) -> list[Notice]:
    unused = [name for name in study.encoders.eligible if name not in classifier.encoding.cards]
    if not (unused and study.encoders.are_named):
        return []
    detail = f"The best model does without the embeddings of {listing(unused)}."
    return [Notice("encoder_unused", detail)]


def _give_up(study: Study, cause: str = "") -> list[Notice]:
    study.portfolio.embedding, study.encoders.eligible = "never", {}
    return [Notice("encoders_skipped", f"No sentence encoder was tried. {cause}")]
