"""How fast a large CSV file is taken in, in how much memory, and what predictions notice of it.

    python -m benchmarks.uploads [--megabytes 2000] [--peer-megabytes 200]

The tables are generated. The peers convert the same file to Parquet with their own type guessing,
and neither receive it over HTTP nor profile it.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.report import table
from benchmarks.sampling import repeating
from tests.server import Server

MEGABYTE = 10**6
BLOCK_ROWS = 50_000
PEERS = {
    "pandas": "import pandas; pandas.read_csv(source, low_memory=False).to_parquet(target)",
    "Polars": "import polars; polars.scan_csv(source, try_parse_dates=True).sink_parquet(target)",
    "DuckDB": "import duckdb; duckdb.read_csv(source).write_parquet(target)",
}


def measurements(rng, _first):
    columns = {f"x{n}": rng.normal(0, 10 ** (n % 4), BLOCK_ROWS).round(6) for n in range(30)}
    return columns | {"label": rng.choice(["low", "middle", "high"], BLOCK_ROWS)}


def records(rng, first):
    """Identifiers, times, categories, sentences, and numbers with gaps."""

    def words(stem, count):
        return pa.array([f"{stem}{n}" for n in range(count)]).take(
            rng.zipf(1.3, BLOCK_ROWS) % count
        )

    numbers = pa.array(np.arange(first, first + BLOCK_ROWS)).cast(pa.string())
    gaps = rng.random(BLOCK_ROWS) < 0.1
    return {
        "order": pc.binary_join_element_wise("A", numbers, "-"),
        "placed": pa.array(rng.integers(1.6e9, 1.8e9, BLOCK_ROWS), pa.timestamp("s")),
        "city": words("city", 100_000),
        "channel": words("channel", 8),
        "note": pc.binary_join_element_wise(*(words("w", 5000) for _ in range(8)), " "),
        **{f"count{n}": rng.poisson(10**n, BLOCK_ROWS) for n in range(4)},
        **{
            f"price{n}": pa.array(rng.gamma(2, 99, BLOCK_ROWS).round(2), mask=gaps)
            for n in range(6)
        },
        "label": rng.choice(["kept", "returned"], BLOCK_ROWS),
    }


def generate(path, make_block, megabytes):
    rng = np.random.default_rng(0)
    rows = 0
    with path.open("wb") as file:
        while file.tell() < megabytes * MEGABYTE:
            options = csv.WriteOptions(include_header=not rows, quoting_style="none")
            csv.write_csv(pa.table(make_block(rng, rows)), file, options)
            rows += BLOCK_ROWS
    return rows


def time_upload(server, model, path, rows):
    processes = server.descendants()

    def predict():
        start = time.perf_counter()
        client.post(f"/v1/models/{model}/predict", json={"rows": [{"x": 1}]}).raise_for_status()
        return 1000 * (time.perf_counter() - start)

    def resident():
        return [process.memory_info().rss for process in processes]

    idle = resident()
    with (
        httpx.Client(base_url=server.url, trust_env=False) as client,
        repeating(predict, 0.02) as latencies,
        repeating(resident, 0.1) as memory,
    ):
        start = time.perf_counter()
        with path.open("rb") as file:
            dataset = server.upload(file)
        seconds = time.perf_counter() - start
    assert dataset["row_count"] == rows
    server.client.delete(f"/v1/datasets/{dataset['id']}")
    peaks = np.max([idle, *memory], axis=0)
    median, slow = np.percentile(latencies, [50, 99])
    return seconds, peaks[np.argmax(peaks - idle)], f"{median:.1f} / {slow:.1f}"


def time_peer(code, path):
    program = f"import sys; source, target = sys.argv[1:]; {code}"
    start = time.perf_counter()
    process = psutil.Popen(
        [sys.executable, "-c", program, path, path.with_suffix(".parquet")],
        stdin=subprocess.DEVNULL,
    )
    with repeating(lambda: process.memory_info().rss, 0.05) as memory:
        assert process.wait() == 0
    return time.perf_counter() - start, max(memory), ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--peer-megabytes", type=int, default=200)
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "server")) as server:
        small = server.upload("x,label\n" + "".join(f"{n / 3},{n > 20}\n" for n in range(40)))
        model = server.train(small["id"], algorithm={"kind": "maxent"})["id"]
        path = Path(folder, "table.csv")
        for make_block in (measurements, records):
            for megabytes in (arguments.peer_megabytes, arguments.megabytes):
                rows = generate(path, make_block, megabytes)
                size = path.stat().st_size / MEGABYTE
                runs = {"annealed": time_upload(server, model, path, rows)}
                if megabytes == arguments.peer_megabytes:
                    runs |= {name: time_peer(code, path) for name, code in PEERS.items()}
                results += [
                    [make_block.__name__, f"{size:,.0f}", name, f"{size / seconds:.0f}",
                     f"{peak / MEGABYTE:,.0f}", latency]
                    for name, (seconds, peak, latency) in runs.items()
                ]  # fmt: skip
    headers = ["table", "MB", "reader", "MB/s", "peak MB", "predictions meanwhile, p50 / p99 ms"]
    print(table(headers, results))


if __name__ == "__main__":
    main()
