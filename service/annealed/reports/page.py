"""The report, gathered and rendered. The pool runs this."""

import json
import textwrap
from collections import defaultdict
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from annealed import figures
from annealed.datasets.tables import DatasetRow
from annealed.models import service, side_files
from annealed.models.headlines import headline_split
from annealed.models.schemas import Json
from annealed.models.tables import EVALUATION, MetricsRow
from annealed.reports import plots
from annealed.store.backend import Backend
from annealed.store.database import now
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.names import match_names
from annealed_engine.metrics.evaluation import headline_spec
from annealed_engine.metrics.headline import recover_headline
from annealed_engine.settings import Decision

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
MOST_ROWS = 40
"""Of a table of columns, classes or evaluations: about a printed page."""
_MOST_OPTION_CHARACTERS = 1500
"""Of the settled options, which for a committee or a list of indicators could fill pages."""
_SPLITS = {
    "validation": "Held out",
    "validation_by_time": "Later rows",
    "validation_by_group": "New groups",
    "train": "Training",
}


def render(backend: Backend, model_id: str) -> str:
    classifier = service.open_for_measuring(backend, model_id)
    model = service.show(backend, model_id).model_dump()
    with backend.database.read() as session:
        row = service.find(session, model_id)
        dataset = None if row.dataset_id is None else session.get(DatasetRow, row.dataset_id)
        evaluations, evaluation_count = _latest_evaluations(session, model_id, classifier)
    splits = {
        title: _with_defaults(metrics)
        for split, title in _SPLITS.items()
        if (metrics := model["metrics"].get(split))
    }
    main = headline_split(model["metrics"])
    return _template().render(
        model=model,
        settings=classifier.settings,
        description=classifier.algorithm.description,
        criterion=classifier.criterion,
        options=_brief_options(classifier),
        is_cost_sensitive=classifier.decision_costs is not None or bool(classifier.settings.costs),
        rule=classifier.decision_rule(),
        dataset={"name": row.dataset_name, "digests": row.origins, "row": dataset},
        columns=_columns(model, dataset),
        unused=_unused_columns(model, dataset),
        splits=splits,
        metrics=main and splits[_SPLITS[main]],
        is_imported=row.dataset_id is None,
        is_validated=main == "validation",
        effects=side_files.read_json(backend, model_id, side_files.EFFECTS),
        evaluations=evaluations,
        evaluation_count=evaluation_count,
        written_at=now(),
    )


def _columns(model: Json, dataset: DatasetRow | None) -> list[Json]:
    """The features, most important first, with what the dataset knows of them while it lasts."""
    profiles = {each["name"]: each for each in dataset.columns} if dataset else {}
    importance = model["importance"]
    described = [
        each
        | {"importance": importance.get(each["name"], 0), "profile": profiles.get(each["name"])}
        for each in model["features"]
    ]
    return sorted(described, key=lambda each: -each["importance"])


def _unused_columns(model: Json, dataset: DatasetRow | None) -> list[str]:
    if dataset is None:
        return list(model["settings"]["features"]["exclude"])
    offered = [each["name"] for each in dataset.columns]
    used = match_names(offered, [model["target"], *(each["name"] for each in model["features"])])
    return [name for name in offered if name not in used]


def _brief_options(classifier: Classifier) -> str:
    options = classifier.algorithm.model_dump(mode="json", exclude_none=True)
    return textwrap.shorten(json.dumps(options, ensure_ascii=False), _MOST_OPTION_CHARACTERS)


def _latest_evaluations(
    session: Session, model_id: str, classifier: Classifier
) -> tuple[list[Json], int]:
    """The latest evaluations, newest first, and how many there are in all."""
    own = MetricsRow.model_id == model_id, MetricsRow.split == EVALUATION
    rows = session.scalars(
        select(MetricsRow).where(*own).order_by(MetricsRow.id.desc()).limit(MOST_ROWS)
    )
    latest = [_evaluation(row, classifier) for row in rows]
    return latest, session.scalar(select(func.count()).where(*own)) or 0


def _evaluation(row: MetricsRow, classifier: Classifier) -> Json:
    metrics = row.whole()
    spec = headline_spec(classifier, Decision.model_validate(row.decision or {}))
    headline = row.headline or recover_headline(spec, classifier.classes, metrics)
    return {"row": row, "metrics": _with_defaults(metrics), "headline": headline}


def _with_defaults(metrics: Json) -> Json:
    """The metrics, with `None` for any that an earlier release did not measure."""
    return defaultdict(lambda: None, metrics)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("annealed.reports"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters.update(
        metric=figures.metric_text,
        metric_title=figures.metric_title,
        interval=figures.interval_text,
        span=lambda *given: (
            figures.interval_text(*given).replace("% to ", "–").replace(" to ", "–")
        ),
        guess=figures.guess_text,
        amount=lambda amount: f"{amount:,.0f}" if amount % 1 == 0 else f"{amount:,.1f}",
        moment=lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC",
    )
    environment.globals.update(
        plots=plots, POLICY=POLICY, MOST_ROWS=MOST_ROWS, RELEASE=version("annealed")
    )
    return environment.get_template("report.html")
