"""`auto` for a C header, with `max_bytes` set so that the compiled header meets a budget."""

from collections.abc import Sequence

import pandas as pd

from annealed_engine.errors import InvalidSettings
from annealed_engine.export.c import CHeader, to_c
from annealed_engine.learners.base import Context
from annealed_engine.selection.trials import Trial, TrialResult, run_trial
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.data import TARGET
from benchmarks.devices.cortex import Result, flash_bytes
from benchmarks.fitting import our_error_pct, source_of

_ENTRY = "int entry(const float *row, float *shares) { return m_predict(row, shares); }\n"
_TRIES = 4
_USUAL_CODE = 750
_FULL = 0.9
"""A model that fills this share of the budget is not worth another try."""


class _Study(Study):
    spare_folds = ()
    """Fits on these would refine the validation metrics, and leave the model as it is."""


class Ours:
    def __init__(self, training: pd.DataFrame, test: pd.DataFrame) -> None:
        self._training, self._test = source_of(training), test
        self._teachers: dict[object, TrialResult | None] = {}
        # Names and wider scales count in `max_bytes`, but a prediction does not link them.
        self._unlinked = sum(len(name) + 9 for name in training.columns)

    def within(self, budget: int) -> Result | None:
        """Of the models that fit, the best on held-out rows."""
        max_bytes, found = budget - _USUAL_CODE + self._unlinked, []
        for _ in range(_TRIES):
            algorithm = {"kind": "auto", "export": "c", "max_bytes": max_bytes}
            settings = TrainingSettings(target=TARGET, labels={"case": "keep"}, algorithm=algorithm)
            study = _Study(self._training, settings)
            try:
                outcome = train(study, map_trials=lambda trials, s=study: self._run(s, trials))
            except InvalidSettings:
                break
            model = outcome.classifier
            flash = flash_bytes(to_c(model, "m", "single") + _ENTRY)
            if flash <= budget:
                found.append((outcome.metrics["validation"]["log_loss"], flash, model))
            next_bytes = CHeader().size(model) + budget - flash
            if flash <= budget and (len(found) > 1 or max_bytes >= _FULL * next_bytes):
                break
            max_bytes = next_bytes
        if not found:
            return None
        _, flash, model = min(found, key=lambda each: each[0])
        if model.weight_bits is not None:
            model = model.rounded(model.weight_bits)
        return Result(our_error_pct(model, self._test), flash, model.kind)

    def _run(self, study: Study, trials: Sequence[Trial]) -> list[TrialResult | None]:
        """The teacher is the same under every limit, so its trials are run once."""

        def result(trial: Trial) -> TrialResult | None:
            if trial.compression.max_bytes is not None:
                return run_trial(study, trial, Context())
            if (key := (trial.candidate, trial.options, trial.fold)) not in self._teachers:
                self._teachers[key] = run_trial(study, trial, Context())
            return self._teachers[key]

        return list(map(result, trials))
