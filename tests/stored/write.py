"""Saves what this release stores, for later releases to open: `python -m tests.stored.write`.

Run it when a migration or the model file's format is added. It writes whichever of
`data-REVISION` and `models-VERSION` is not here yet. Once a release has stored one, it stays.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from alembic.script import ScriptDirectory

from annealed.monitoring.log.schemas import MAX_RETENTION_DAYS
from annealed.settings import Settings
from annealed.store.backup import back_up
from annealed.store.migration import alembic_config
from annealed_engine.export.native import FORMAT_VERSION
from tests.server import Server, wait_until

HERE = Path(__file__).parent
DATA = HERE / f"data-{ScriptDirectory.from_config(alembic_config()).get_current_head()}"
MODELS = HERE / f"models-{FORMAT_VERSION}"
API_KEY = "stored"
RULE = {"when": [{"column": "size", "op": ">=", "value": 1}], "label": "b"}
ALGORITHMS = {
    "prototype": {"kind": "prototype", "prototypes_per_class": 2},
    "rbf": {"kind": "rbf", "units": 3},
    "mlp": {"kind": "mlp", "units": 3},
    "maxent": {"kind": "maxent"},
    "rules": {"kind": "maxent", "indicators": [RULE], "use_columns": True},
    "trees": {"kind": "trees", "trees": 10, "depth": 3, "interactions": True, "max_terms": 12},
    "layers": {"kind": "mlp", "layers": 2, "units": 4, "passes": 30, "max_terms": 12},
    "committee": {
        "kind": "committee",
        "members": [
            {"kind": "maxent"},
            {"kind": "trees", "depth": 2},
            {"kind": "mlp", "layers": 2, "units": 4},
        ],
    },
}


def make_rows(count=300):
    """Three classes, a column of each type, two that tell only together, and a few gaps."""
    rng = np.random.default_rng(0)
    words = ["quick", "slow", "loud", "calm", "early", "late"]
    return [
        {
            "size": None if row % 11 == 0 else round(row % 3 + rng.normal(0, 0.5), 2),
            "colour": ["red", "green", "blue", "red"][row % 3 + int(rng.integers(2))],
            "note": " ".join([words[row % 3], *rng.choice(words, 3)]),
            "day": f"2024-{1 + 3 * (row % 3) + rng.integers(4):02}-{rng.integers(1, 29):02}",
            "shop": f"shop {(shop := int(rng.integers(8)))}",
            "till": "xyz"[(shop + row + (rng.random() < 0.3)) % 3],
            "label": "abc"[row % 3],
        }
        for row in range(count)
    ]


def fill(server, rows):
    """Make one of everything, and return the paths that show it."""
    client = server.client
    dataset_id = client.post("/v1/datasets", json={"rows": rows}).raise_for_status().json()["id"]
    paths = ["/v1/keys", f"/v1/datasets/{dataset_id}", f"/v1/datasets/{dataset_id}/rows?limit=5"]
    features = {"types": {"note": "text"}}
    for name, algorithm in ALGORITHMS.items():
        model = server.train(dataset_id, model_name=name, algorithm=algorithm, features=features)
        paths += [f"/v1/models/{name}", f"/v1/jobs/{model['job_id']}"]
    client.put("/v1/models/maxent/aliases/production", json={"version": 1}).raise_for_status()
    client.post("/v1/keys", json={"name": "app", "role": "predict"}).raise_for_status()
    for action in ("evaluations", "batches"):
        job = client.post(f"/v1/models/maxent/{action}", json={"dataset_id": dataset_id}).json()
        result = server.finish(job)["result"]
    shown = [f"/v1/models/maxent@production{part}" for part in ("", "/trace", "/evaluations")]
    return [*paths, *shown, f"{result['url']}?format=csv", *deploy(server, rows)]


def deploy(server, rows):
    """Serve a model of two classes by a goal, with a log and feedback; return what shows that."""
    client, path = server.client, "/v1/models/flags"
    rows = [row | {"label": "yes" if row["label"] == "a" else "no"} for row in rows]
    dataset_id = read(client.post("/v1/datasets", json={"rows": rows}))["id"]
    features = {"types": {"note": "text"}, "monotone": {"size": "decreasing"}}
    asked = {"algorithm": ALGORITHMS["maxent"], "features": features, "segment_by": ["colour"]}
    server.train(dataset_id, model_name="flags", **asked)
    decision = {"goal": {"recall": 0.8}, "min_familiarity": 0.05}
    read(client.post(f"{path}/versions", json={"decision": decision}))
    read(client.put(f"{path}/log", json={"retention_days": MAX_RETENTION_DAYS}))
    ids = [f"case {number}" for number in range(len(rows))]
    read(client.post(f"{path}/predict", json={"rows": rows, "ids": ids}))
    items = [{"id": id, "label": row["label"]} for id, row in zip(ids, rows, strict=True)]
    read(client.post(f"{path}/feedback", json={"items": items}))
    wait_until(lambda: read(client.get(f"{path}/drift"))["rows"])
    wait_until(lambda: read(client.get(f"{path}/performance"))["items"])
    parts = "", "/held-out?limit=5", "/effects", "/history", "/thresholds?at=0.3"
    return [path + part for part in parts]


def read(response):
    response.raise_for_status()
    return response.json() if "json" in response.headers["content-type"] else response.text


def main():
    rows = make_rows()
    files = {}
    environment = {
        "ANNEALED_API_KEY": API_KEY,
        "ANNEALED_WORKERS": 1,
        "ANNEALED_WORKER_NICENESS": 0,
    }
    with tempfile.TemporaryDirectory() as folder, Server(folder, environment=environment) as server:
        shown = {path: read(server.client.get(path)) for path in fill(server, rows)}
        expected = {"rows": rows[:6], "answers": {}}
        for name in ALGORITHMS:
            file = server.client.get(f"/v1/models/{name}/export").raise_for_status()
            files[f"{name}.annealed"] = file.content
            answer = read(server.client.post(f"/v1/models/{name}/predict", json={"rows": rows[:6]}))
            expected["answers"][name] = {key: answer[key] for key in ("labels", "probabilities")}
        if not DATA.exists():
            back_up(Settings(data_dir=server.data_dir), DATA)
            (DATA / "expected.json").write_text(json.dumps({**expected, "shown": shown}) + "\n")
    if not MODELS.exists():
        MODELS.mkdir()
        for name, content in files.items():
            (MODELS / name).write_bytes(content)
        (MODELS / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
