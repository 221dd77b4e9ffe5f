"""The servers that a developer would otherwise write or install, with a logistic model or CatBoost.

Run as `python -m benchmarks.serving.peers KIND FOLDER PORT`, this serves what `prepare_*` saved.
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel, Field, create_model
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.business.boosters import Booster


class Answer(BaseModel):
    labels: list[str]
    probabilities: list[list[float]]


def prepare_numeric(folder: Path, rows: pd.DataFrame, labels: pd.Series) -> None:
    """Save one model twice: as ONNX for FastAPI, and with joblib for MLServer."""
    from skl2onnx import to_onnx

    matrix = rows.to_numpy(np.float32)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)).fit(matrix, labels)
    graph = to_onnx(model, matrix[:1], options={"zipmap": False})
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    _save(folder, model, rows)
    settings = {"name": "peer", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "model-settings.json").write_text(json.dumps(settings))


def prepare_mixed(folder: Path, rows: pd.DataFrame, labels: pd.Series) -> None:
    numeric = list(rows.select_dtypes("number"))
    encoder = make_column_transformer(
        (StandardScaler(), numeric),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in rows if name not in numeric]),
    )
    _save(folder, make_pipeline(encoder, LogisticRegression(max_iter=300)).fit(rows, labels), rows)


def prepare_text(folder: Path, rows: pd.DataFrame, labels: pd.Series) -> None:
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=300))
    _save(folder, model.fit(rows["text"], labels), rows)


def prepare_catboost(folder: Path, rows: pd.DataFrame, labels: pd.Series) -> None:
    booster = Booster("catboost", rows, labels)
    if booster.preparation.dates or booster.preparation.texts:
        raise ValueError("CatBoost's server takes only numbers and categories")
    _save(folder, booster.model, rows[booster.preparation.numbers + booster.preparation.categories])


def _save(folder: Path, model: object, rows: pd.DataFrame) -> None:
    joblib.dump(model, folder / "model.joblib")
    numeric = set(rows.select_dtypes("number"))
    (folder / "columns.json").write_text(json.dumps({name: name in numeric for name in rows}))


def mlserver_settings(port: int, grpc_port: int, metrics_port: int) -> dict[str, object]:
    """Its quickest setting on one core: no worker pool and no access log."""
    return {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": grpc_port,
        "metrics_port": metrics_port,
        "parallel_workers": 0,
        "debug": False,
    }


def build_app(kind: str, folder: Path) -> FastAPI:
    columns = json.loads((folder / "columns.json").read_text())
    fields = {
        f"field{position}": (float | None if is_number else str | None, Field(alias=name))
        for position, (name, is_number) in enumerate(columns.items())
    }
    request_type = create_model("Request", rows=(list[create_model("Row", **fields)], ...))
    app = FastAPI()

    if kind == "onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(folder / "model.onnx", options)

        def score(rows):
            matrix = np.array([list(vars(row).values()) for row in rows], np.float32)
            return session.run(None, {"X": matrix})
    elif kind == "catboost":
        from catboost import FeaturesData

        model = joblib.load(folder / "model.joblib")
        classes, split = model.classes_, sum(columns.values())

        # FeaturesData is CatBoost's quickest input. The numbers come first.
        def score(rows):
            cells = [list(vars(row).values()) for row in rows]
            numbers = np.array([row[:split] for row in cells], np.float32)
            categories = np.array([[cell or "" for cell in row[split:]] for row in cells], object)
            features = FeaturesData(
                *(each if each.size else None for each in (numbers, categories))
            )
            probabilities = model.predict_proba(features, thread_count=1)
            return classes[probabilities.argmax(axis=1)], probabilities
    else:
        model = joblib.load(folder / "model.joblib")

        def score(rows):
            cells = [list(vars(row).values()) for row in rows]
            if kind == "text":
                probabilities = model.predict_proba([text for (text,) in cells])
            else:
                probabilities = model.predict_proba(pd.DataFrame(cells, columns=list(columns)))
            return model.classes_[probabilities.argmax(axis=1)], probabilities

    # Asynchronous and with a response model, which is FastAPI's quickest way to answer.
    @app.post("/predict", response_model=Answer)
    async def predict(request: request_type):
        labels, probabilities = score(request.rows)
        return {"labels": labels.tolist(), "probabilities": probabilities.tolist()}

    return app


if __name__ == "__main__":
    kind, folder, port = sys.argv[1:]
    uvicorn.run(build_app(kind, Path(folder)), port=int(port), log_level="error", access_log=False)
