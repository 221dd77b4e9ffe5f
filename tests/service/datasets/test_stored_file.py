import io

import numpy as np

from annealed.datasets.readers import delimited
from annealed.datasets.stored import StoredSource
from tests.service.datasets.reading import ingested


def test_only_the_row_groups_and_columns_that_are_asked_for_are_fetched(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200_000)
    random = np.random.default_rng(0)
    lines = "".join(f"{random.bytes(100).hex()}z,{'ab'[n % 2]}\n" for n in range(10_000))
    with ingested(f"text,label\n{lines}") as (table, path):
        content = path.read_bytes()
    fetched = []

    class Counted(io.BytesIO):
        def read(self, size=-1):
            fetched.append(len(block := super().read(size)))
            return block

    def share(names, rows):
        fetched.clear()
        source = StoredSource(
            lambda: Counted(content), {"text": "c0", "label": "c1"}, table.row_count
        )
        assert sum(map(len, source.batches(names, rows=rows))) == len(rows)
        return sum(fetched) / len(content)

    assert share(["text"], range(10_000)) > 0.9
    assert share(["text", "label"], range(5000, 5010)) < 0.15
    assert share(["label"], range(10_000)) < 0.05
