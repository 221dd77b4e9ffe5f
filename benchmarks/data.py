"""The benchmark sets: `NAME/train.csv` and `NAME/test.csv`, gzipped or not, with a `label`."""

from pathlib import Path

import pandas as pd

TARGET = "label"


def find(folder: Path, name: str, split: str) -> Path:
    for path in sorted(Path(folder, name).glob(f"{split}.csv*")):
        return path
    raise FileNotFoundError(f"{folder} holds no {name}/{split}.csv")


def read_frame(folder: Path, name: str, split: str) -> pd.DataFrame:
    """As a peer would take it. Only an empty field is missing, and labels are text."""
    path = find(folder, name, split)
    return pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={TARGET: str})


def halves(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    return read_frame(folder, name, "train"), read_frame(folder, name, "test")


def list_sets(folder: Path) -> list[str]:
    return sorted({path.parent.name for path in folder.glob("*/train.csv*")})


def read_source(folder: Path, name: str, split: str):
    """As an upload would give it: cells of text, typed by the engine."""
    # Imported here, since peers in environments of their own read frames from this module.
    from annealed_engine.columns.inference.memory import as_source

    frame = pd.read_csv(find(folder, name, split), keep_default_na=False, dtype=str)
    return as_source({column: frame[column].tolist() for column in frame})
