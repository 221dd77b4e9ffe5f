"""Uploading each format, beside a peer that reads the same file and writes it as Parquet."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import polars as pl
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.data import TARGET
from benchmarks.features.bench import Bench, Case


class Format(NamedTuple):
    write: Callable[[pd.DataFrame, Path], Any]
    peer_name: str
    peer_read: Callable[[Path], pl.DataFrame]


def _write_arff(frame: pd.DataFrame, path: Path) -> None:
    numbers = "".join(f"@attribute {name} numeric\n" for name in frame if name != TARGET)
    label = f"@attribute {TARGET} {{{','.join(frame[TARGET].unique())}}}\n"
    rows = frame.to_csv(index=False, header=False)
    path.write_text(f"@relation table\n{numbers}{label}@data\n{rows}")


def _write_libsvm(frame: pd.DataFrame, path: Path) -> None:
    codes = frame[TARGET].factorize()[0]
    dump_svmlight_file(frame.drop(columns=TARGET), codes, str(path), zero_based=False)


def _write_lvq(frame: pd.DataFrame, path: Path) -> None:
    path.write_text(f"{frame.shape[1] - 1}\n{frame.to_csv(sep=' ', index=False, header=False)}")


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    frame.to_csv(path, index=False, compression={"method": "gzip", "compresslevel": 1})


FORMATS = {
    "parquet": Format(partial(pd.DataFrame.to_parquet, index=False), "Polars", pl.read_parquet),
    "csv.gz": Format(_write_csv, "Polars", pl.read_csv),
    "json": Format(partial(pd.DataFrame.to_json, orient="records"), "Polars", pl.read_json),
    "jsonl": Format(
        partial(pd.DataFrame.to_json, orient="records", lines=True), "Polars", pl.read_ndjson
    ),
    "xlsx": Format(
        lambda frame, path: pl.from_pandas(frame).write_excel(path), "Polars", pl.read_excel
    ),
    "arff": Format(_write_arff, "SciPy", lambda path: pl.from_numpy(arff.loadarff(path)[0])),
    "libsvm": Format(
        _write_libsvm,
        "scikit-learn",
        lambda path: pl.from_numpy(load_svmlight_file(path)[0].toarray()),
    ),
    "lvq": Format(
        _write_lvq, "Polars", partial(pl.read_csv, separator=" ", skip_rows=1, has_header=False)
    ),
}
_IN_EVERY_FORMAT = ("usual", "tenfold")


def cases(bench: Bench) -> Iterator[Case]:
    yield _case(bench, "csv", bench.csv, "Polars", pl.read_csv)
    for name in FORMATS if bench.input.name in _IN_EVERY_FORMAT else ["parquet"]:
        write, *peer = FORMATS[name]
        path = bench.folder / f"table.{name}"
        write(bench.input.train, path)
        yield _case(bench, name, path, *peer)


def _case(
    bench: Bench, name: str, path: Path, peer_name: str, read: Callable[[Path], pl.DataFrame]
) -> Case:
    def post() -> None:
        with path.open("rb") as file:
            assert bench.server.upload(file)["row_count"] == len(bench.input.train)

    calls = {
        "HTTP": post,
        "client": lambda: bench.client.upload(path),
        "command": lambda: bench.command("datasets", "upload", path),
        "peer": lambda: read(path).write_parquet(bench.folder / "peer.parquet"),
    }
    return Case(name, calls, lambda _: {"which": peer_name})
