"""Evidently's defaults on the windows in a folder. It runs in an environment of its own."""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.presets import DataDriftPreset


def judge(reference: pd.DataFrame, window: pd.DataFrame, shifted: str | None) -> dict[str, bool]:
    """Of an unshifted window: does it alarm? Of a shifted one: is that column found?"""
    # It raises an error on a column that is empty, which counts here as having found that column.
    filled = [name for name in reference if window[name].notna().any()]
    if shifted and shifted not in filled:
        return {"any column": True}
    reference, window = (each[[shifted] if shifted else filled] for each in (reference, window))
    numbers = list(reference.select_dtypes("number"))
    definition = DataDefinition(
        numerical_columns=numbers,
        categorical_columns=[name for name in reference if name not in numbers],
    )
    current, before = (Dataset.from_pandas(each, definition) for each in (window, reference))
    drifted = Report([DataDriftPreset()]).run(current, before).dict()["metrics"][0]["value"]
    verdicts = {"any column": drifted["count"] > 0}
    return verdicts if shifted else verdicts | {"half the columns": drifted["share"] >= 0.5}


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    answers = [
        judge(
            pd.read_parquet(folder / f"{case['table']}.parquet"),
            pd.read_parquet(folder / f"{number}.parquet"),
            case["column"],
        )
        for number, case in enumerate(json.loads((folder / "cases.json").read_text()))
    ]
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
