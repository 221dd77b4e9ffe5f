"""How long an upload takes, beside a peer that reads the same file and writes it as Parquet.

    python -m benchmarks.uploads [--only TABLE ...]

An upload is timed over HTTP, from its first byte to the 201. The peer runs in this process, on all
cores, and neither receives the file, nor profiles it, nor syncs it to disk. The two take turns, and
each gets the median of its runs. The tables are generated, but for Fashion-MNIST (Xiao, Rasul and
Vollgraf, 2017), which comes from Debian's `dataset-fashion-mnist`.
"""

import argparse
import gzip
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.report import publish
from benchmarks.sampling import repeating
from tests.server import Server

MEGABYTE = 10**6
REPEATS = 3
FASHION = Path("/usr/share/datasets/fashion-mnist")


def decimals(rows: int, columns: int = 30, places: int = 6) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(rows, columns)) * 10.0 ** (np.arange(columns) % 3)
    labels = rng.choice(["low", "middle", "high"], rows)
    return pl.from_numpy(cells.round(places)).with_columns(label=labels)


def fashion() -> pl.DataFrame:
    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((FASHION / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    pixels = read("images-idx3", 16).reshape(-1, 784)
    return pl.from_numpy(pixels).with_columns(label=read("labels-idx1", 8))


def _words(rng: np.random.Generator, stem: str, kinds: int, count: int) -> pl.Series:
    """Of Zipf's frequencies."""
    codes = (kinds ** rng.random(count)).astype(int) - 1
    return pl.Series([f"{stem}{n}" for n in range(kinds)]).gather(codes)


def _sentences(rng: np.random.Generator, rows: int, length: int) -> pl.Series:
    return _words(rng, "w", 30_000, rows * length).reshape((rows, length)).arr.join(" ")


def orders(rows: int) -> pl.DataFrame:
    """Identifiers, times, categories, notes that need quotes, and numbers with gaps."""
    rng = np.random.default_rng(0)

    def prices() -> pl.Series:
        values = rng.gamma(2, 99, rows).round(2)
        return pl.Series(np.where(rng.random(rows) < 0.1, np.nan, values), nan_to_null=True)

    return pl.DataFrame(
        {
            "order": "A-" + pl.Series(np.arange(rows)).cast(str),
            "placed": (1000 * rng.integers(1.6e9, 1.8e9, rows)).astype("M8[ms]"),
            "city": _words(rng, "city", 100_000, rows),
            "channel": _words(rng, "channel", 8, rows),
            "note": _words(rng, "w", 100, rows) + ", " + _sentences(rng, rows, 3),
            **{f"count{n}": rng.poisson(10**n, rows) for n in range(3)},
            **{f"price{n}": prices() for n in range(3)},
            "label": _words(rng, "class", 3, rows),
        }
    )


def texts(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    return pl.DataFrame({"text": _sentences(rng, rows, 500), "label": _words(rng, "c", 6, rows)})


def _write_gzip(frame: pl.DataFrame, path: Path) -> None:
    path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))


def _write_arff(frame: pl.DataFrame, path: Path) -> None:
    numbers = "".join(f"@attribute {name} numeric\n" for name in frame.columns[:-1])
    label = f"@attribute label {{{','.join(frame['label'].unique())}}}\n"
    rows = frame.write_csv(include_header=False)
    path.write_text(f"@relation table\n{numbers}{label}@data\n{rows}")


def _write_libsvm(frame: pl.DataFrame, path: Path) -> None:
    codes = frame["label"].rank("dense").to_numpy().astype(int)
    dump_svmlight_file(frame.drop("label").to_numpy(), codes, str(path), zero_based=False)


def _write_lvq(frame: pl.DataFrame, path: Path) -> None:
    path.write_text(f"{frame.width - 1}\n{frame.write_csv(separator=' ', include_header=False)}")


class Format(NamedTuple):
    write: Callable[[pl.DataFrame, Path], Any]
    peer_read: Callable[[Path], pl.DataFrame]
    peer: str = "Polars"


_read_csv = partial(pl.read_csv, try_parse_dates=True)
FORMATS = {
    "csv": Format(pl.DataFrame.write_csv, _read_csv),
    "parquet": Format(pl.DataFrame.write_parquet, pl.read_parquet),
    "csv.gz": Format(_write_gzip, _read_csv),
    "jsonl": Format(pl.DataFrame.write_ndjson, pl.read_ndjson),
    "json": Format(pl.DataFrame.write_json, pl.read_json),
    "xlsx": Format(pl.DataFrame.write_excel, pl.read_excel),
    "arff": Format(_write_arff, lambda path: pl.from_numpy(arff.loadarff(path)[0]), "SciPy"),
    "libsvm": Format(
        _write_libsvm,
        lambda path: pl.from_numpy(load_svmlight_file(path)[0].toarray()),
        "scikit-learn",
    ),
    "lvq": Format(_write_lvq, partial(pl.read_csv, separator=" ", skip_rows=1, has_header=False)),
}


class Table(NamedTuple):
    make: Callable[[], pl.DataFrame]
    formats: tuple[str, ...] = ("csv", "parquet")
    repeats: int = REPEATS


TABLES = {
    "decimals": Table(partial(decimals, 300_000)),
    "wide": Table(partial(decimals, 1000, 5000, 3)),
    "fashion": Table(fashion),
    "texts": Table(partial(texts, 20_000)),
    "decimals-40k": Table(partial(decimals, 40_000), tuple(FORMATS)),
    "orders-1m": Table(partial(orders, 1_000_000), ("csv", "parquet", "csv.gz", "jsonl")),
    "orders-10m": Table(partial(orders, 10_000_000), ("csv",), repeats=1),
}


def time_upload(server: Server, path: Path, rows: int) -> tuple[float, float]:
    """The seconds, and the peak megabytes of the largest of the processes that take uploads."""
    processes = server.children("http") + server.children("pool")

    def resident() -> int:
        return max(process.memory_info().rss for process in processes)

    with repeating(resident, 0.05) as sizes, path.open("rb") as file:
        start = time.perf_counter()
        response = server.client.post("/v1/datasets", files={"file": file})
        seconds = time.perf_counter() - start
    dataset = response.raise_for_status().json()
    assert dataset["row_count"] == rows
    return seconds, max([resident(), *sizes]) / MEGABYTE


def time_peer(format: Format, path: Path) -> float:
    start = time.perf_counter()
    format.peer_read(path).write_parquet(target := path.with_name("converted"))
    seconds = time.perf_counter() - start
    target.unlink()
    return seconds


def measure(server: Server, name: str) -> Iterator[dict[str, object]]:
    make, formats, repeats = TABLES[name]
    frame = make()
    for suffix in formats:
        format = FORMATS[suffix]
        format.write(frame, path := server.folder / f"table.{suffix}")
        runs = [
            (*time_upload(server, path, frame.height), time_peer(format, path))
            for _ in range(repeats)
        ]
        seconds, peak, peer_seconds = map(median, zip(*runs, strict=True))
        yield {
            "table": name,
            "format": suffix,
            "rows": frame.height,
            "columns": frame.width,
            "megabytes": path.stat().st_size / MEGABYTE,
            "seconds": seconds,
            "peak_mb": peak,
            "peer": format.peer,
            "peer_seconds": peer_seconds,
            "times_peer": seconds / peer_seconds,
        }
        path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, metavar="TABLE")
    names = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        publish("uploads", (row for name in names for row in measure(server, name)))


if __name__ == "__main__":
    main()
