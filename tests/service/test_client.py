"""The client against a real server."""

import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from annealed import Client
from annealed.client import BadArgument, InvalidRequest, JobFailed, NotFound, records
from annealed_engine import MaxEntClassifier
from tests.journey import BANANAS, QUICKLY, ROWS


@pytest.fixture(scope="module")
def api(server):
    with Client(server.url, api_key="") as client:
        yield client


@pytest.fixture(scope="module")
def model(api):
    return api.train(BANANAS, "label", model_name="client-bananas", **QUICKLY)


def test_importing_it_loads_nothing_of_the_server():
    code = "import sys; from annealed import Client; Client(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"fastapi", "dask", "distributed", "numpy", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("name", ["Dataset", "Job", "Model", "Predictions", "Key"])
def test_its_records_have_no_field_that_the_api_lacks(client, name):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    described = schemas["Explanations" if name == "Predictions" else name]["properties"]
    assert getattr(records, name).model_fields.keys() <= described.keys()


CELLS = {"code": ["007", "010", None], "size": [1.5, float("nan"), 3.0], "on": [True, False, True]}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(CELLS, index=[9, 4, 7]),
        pl.DataFrame(CELLS),
        [dict(zip(CELLS, row, strict=True)) for row in zip(*CELLS.values(), strict=True)],
    ],
    ids=["pandas", "polars", "rows"],
)
def test_frames_and_rows_upload_as_the_same_table(api, table):
    assert list(api.datasets.rows(api.upload(table))) == [
        {"code": "007", "size": 1.5, "on": "true"},
        {"code": "010", "size": None, "on": "false"},
        {"code": None, "size": 3, "on": "true"},
    ]


def frame_of_every_type(rows=60):
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, rows)
    days = pd.Series(pd.date_range("2026-01-01", periods=rows, freq="6h")[rng.permutation(rows)])
    columns = {
        "gaps": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(label)),
        "single": rng.choice([0.1, 0.2, 0.3], rows).astype(np.float32),
        "day": days.where(days.dt.day > 1),
        "zoned": days.dt.tz_localize("Asia/Tokyo"),
        "clock": days.dt.time,
        "wait": pd.to_timedelta(rng.integers(0, 9, rows), unit="h"),
        "zone": pd.Categorical(rng.choice([1, 2, 3], rows)),
        "word": pd.Categorical(rng.choice(["a", "b", None], rows)),
        "flag": rng.random(rows) < 0.3 + 0.4 * label,
        "count": pd.array(rng.choice([1, 2, None], rows), dtype="Int64"),
        "band": pd.cut(rng.random(rows), 3),
        "week": days.dt.to_period("W"),
        "mixed": [1, "a"] * (rows // 2),
        "y": label,
    }
    return pd.DataFrame(columns).set_axis(rng.permutation(rows))


def as_polars(frame):
    plain = pl.from_pandas(frame.drop(columns=["band", "week", "mixed"]))
    return plain.with_columns(pl.col("zone").cast(pl.String).cast(pl.Categorical))


@pytest.mark.filterwarnings("ignore::annealed_engine.ModelWarning")
@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars])
def test_a_frame_means_the_same_in_training_prediction_and_an_estimator(api, convert):
    frame = convert(frame_of_every_type())
    features = {"types": {"single": "categorical"}}
    model = api.train(frame, "y", features=features, class_weight={np.int64(1): 2}, **QUICKLY)
    types = {feature.name: feature.type for feature in model.features}
    assert (types["zone"], types["wait"], types["day"]) == ("categorical", "numeric", "datetime")

    answer = api.predict(model, frame)
    assert answer.warnings == []
    rows = frame[[name for name in frame.columns if name != "y"]]
    local = MaxEntClassifier(features=features, class_weight={1: 2}, validation="none")
    expected = local.fit(rows, frame["y"]).predict_proba(rows)
    np.testing.assert_allclose(answer.probabilities, expected, atol=1e-5)


def test_a_named_index_is_a_column_and_a_column_may_be_named_by_a_number(api):
    frame = pd.read_csv(BANANAS).set_axis(range(3), axis="columns").rename_axis("id")
    model = api.train(frame, 2, **QUICKLY)
    assert [column.name for column in model.dataset.columns] == ["0", "1", "2", "id"]
    assert api.predict(model, frame.reset_index().iloc[1]).labels == ["ripe"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda api: api.upload(pd.DataFrame([[1, 2]], columns=["x", "x"])), "2 columns named"),
        (lambda api: api.upload(CELLS), "data frame"),
        (lambda api: api.upload(pl.Series([1])), "not a table"),
        (lambda api: api.predict("m", pl.LazyFrame(CELLS)), "LazyFrame"),
        (lambda api: api.predict("m", np.zeros((2, 2))), "ndarray"),
        (lambda api: api.train(BANANAS, pd.Series([0, 1])), "name of a column"),
    ],
)
def test_what_is_not_a_table_is_refused_by_name(api, call, message):
    with pytest.raises(BadArgument, match=message):
        call(api)


def test_a_download_takes_its_format_from_its_name(api, model, tmp_path):
    assert "_predict(" in api.export(model, tmp_path / "model.h").read_text()
    api.batch(model, ROWS, tmp_path / "scored.parquet")
    assert list(pd.read_parquet(tmp_path / "scored.parquet").label) == ["unripe", "ripe"]
    with pytest.raises(InvalidRequest, match="as a batch"):
        api.predict(model, tmp_path / "scored.parquet")


def test_a_batch_with_nowhere_to_go_is_not_run(api, model, tmp_path):
    latest = next(api.jobs.list())
    with pytest.raises(FileNotFoundError):
        api.batch(model, ROWS, tmp_path / "absent" / "scored.csv")
    assert next(api.jobs.list()).id == latest.id


def test_a_frame_with_every_feature_absent_gets_an_answer_for_each_row(api, model):
    rows = [{"other": 1}, {"other": 2}]
    labels = api.predict(model, pl.DataFrame(rows), absent="missing").labels
    assert len(labels) == 2
    assert labels == api.predict(model, rows, absent="missing").labels


def test_a_record_prints_briefly(api, model):
    assert len(str(api.predict(model, BANANAS))) < 1000


def test_a_pipe_uploads_like_a_file(api):
    with subprocess.Popen(["cat", BANANAS], stdout=subprocess.PIPE) as source:
        assert api.upload(f"/dev/fd/{source.stdout.fileno()}").row_count == 400


def test_lists_walk_their_pages(api):
    dataset = api.upload(pl.DataFrame({"n": range(2500), "m": range(2500)}))
    assert [row["n"] for row in api.datasets.rows(dataset)] == list(range(2500))


def test_every_form_of_rows_gets_the_same_answers(api, model):
    frame = pd.read_csv(BANANAS)
    expected = api.predict(model, BANANAS)
    assert len(expected.labels) == len(frame)
    for rows in (frame, pl.read_csv(BANANAS), (dict(row) for _, row in frame.iterrows())):
        answer = api.predict(model.name, rows, chunk_rows=150)
        assert answer.labels == expected.labels
        np.testing.assert_allclose(answer.probabilities, expected.probabilities, atol=1e-6)
    assert api.predict(model, []).labels == []


def test_cells_of_any_usual_type_are_understood(api, model):
    extra = {"bought": date(2026, 1, 2), "sold": pd.NaT}
    given = [{"spots": np.int8(3), "age_days": each, **extra} for each in (np.nan, pd.NA, None)]
    first, *others = api.predict(model, given).probabilities
    assert others == [first, first]


def test_a_frame_is_answered_like_its_rows_whatever_it_is_made_of(api, model):
    frame = pd.DataFrame(
        {
            "spots": pd.array([3, None, 14, 2**60], "Int64"),
            "age_days": [" 2", "7", None, "1"],
            "ignored": ["é", None, "", "x"],
        }
    )
    rows = frame.astype(object).to_dict("records")
    nested = frame.assign(ignored=[[1], [], [2], [3]])
    expected = api.predict(model, rows)
    for table in (frame, nested, pl.concat([pl.from_pandas(frame)] * 2, rechunk=False)[:4]):
        answer = api.predict(model, table, chunk_rows=3)
        assert answer.labels == expected.labels
        np.testing.assert_allclose(answer.probabilities, expected.probabilities, atol=1e-6)
    assert api.predict(model, frame, top_k=1).top == api.predict(model, rows, top_k=1).top
    assert api.explain(model, frame).explanations == api.explain(model, rows).explanations
    assert api.predict(model, frame[:0]).labels == []


@pytest.mark.parametrize("convert", [list, pd.DataFrame])
@pytest.mark.parametrize("cell", [np.inf, True])
def test_a_cell_that_is_no_finite_number_is_refused(api, model, convert, cell):
    with pytest.raises(InvalidRequest, match="age_days"):
        api.predict(model, convert([{"spots": 3, "age_days": cell}]))


def test_an_error_in_a_later_chunk_says_where_that_chunk_began(api, model):
    with pytest.raises(InvalidRequest, match=r"Counting row 3 as row 1: .*'many'"):
        api.predict(model, [*ROWS, {"spots": "many", "age_days": 1}], chunk_rows=2)


def test_options_and_explanations_survive_chunking(api, model):
    answer = api.explain(model, ROWS, chunk_rows=1, top_k=1)
    assert [top.label for (top,) in answer.top] == answer.labels == ["unripe", "ripe"]
    assert [why["label"] for why in answer.explanations] == answer.labels


def test_tables_uploaded_for_one_call_are_not_left_behind(api, model, tmp_path):
    before = {dataset.id for dataset in api.datasets.list()}
    metrics = api.evaluate(model, BANANAS).metrics
    api.batch(model, BANANAS, tmp_path / "out", format="parquet", keep_columns=["label"])
    with pytest.raises(InvalidRequest, match="lable"):
        api.train(BANANAS, "lable")

    scored = pd.read_parquet(tmp_path / "out")
    assert (scored.label != scored.input_label).mean() == pytest.approx(metrics["error"])
    assert metrics["error"] == model.metrics["train"]["error"]
    assert {dataset.id for dataset in api.datasets.list()} == before


def test_a_model_is_exported_imported_aliased_and_deleted(api, model, tmp_path):
    copy = api.models.upload(api.export(model, tmp_path / "model"), name="client-copy")
    assert api.models.set_alias(copy, "staging").aliases == ["staging"]
    answers = (api.predict(ref, ROWS).probabilities for ref in ("client-copy@staging", model))
    assert next(answers) == next(answers)
    api.models.remove_alias("client-copy", "staging")
    api.models.delete(copy)
    with pytest.raises(NotFound):
        api.models.get(copy)


def test_a_failed_job_raises_with_the_servers_reason(api):
    with pytest.raises(JobFailed, match="max_bytes") as caught:
        api.train(
            BANANAS,
            "label",
            algorithm={"kind": "auto", "kinds": ["maxent"], "max_bytes": 600},
            validation={"method": "none"},
        )
    assert caught.value.job.status == "failed"
