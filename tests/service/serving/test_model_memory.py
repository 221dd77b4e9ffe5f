"""What a model file may do to the process that loads it."""

import gc
import io
import json
import tracemalloc
from contextlib import suppress
from functools import partial, reduce
from operator import getitem

import numpy as np
import pytest
from scipy.sparse import random_array

from annealed.models.cache import Cache, LoadedModel, estimate_bytes
from annealed.models.contents import typical_row
from annealed.models.importing import try_out
from annealed.models.names import Entry
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import EngineError, InvalidModelFile
from annealed_engine.explanations import explain, find_reasons
from annealed_engine.export import native
from annealed_engine.features import terms
from annealed_engine.sentences.encoder import estimate_open_bytes, pack
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from tests.costly import QUICK, edited_model
from tests.stored.write import HERE

MODELS = HERE / "models-1"
WRONG = [None, -1, 2**63, 1e308, "size", [], {}]


def read_file(data):
    classifier = native.load(data, is_foreign=True)
    try_out(classifier)
    return classifier


def list_places(value, place=()):
    """The way to each value of a manifest, and to the first few of a list."""
    inner = value.items() if isinstance(value, dict) else ()
    for key, each in enumerate(value[:4]) if isinstance(value, list) else inner:
        yield (*place, key)
        yield from list_places(each, (*place, key))


def replace_at(place, value, manifest):
    reduce(getitem, place[:-1], manifest)[place[-1]] = value


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name",
    ["rules", *(pytest.param(each, marks=pytest.mark.slow) for each in ("maxent", "prototype"))],
)
def test_a_file_with_any_value_wrong_is_refused_or_works(name):
    file = native.dump(native.load((MODELS / f"{name}.annealed").read_bytes()))
    rows = json.loads((MODELS / "expected.json").read_text())["rows"][:5]
    places, refused = [], 0
    edited_model(file, lambda manifest: places.extend(list_places(manifest)))
    for place in places:
        for value in WRONG:
            try:
                classifier = read_file(edited_model(file, partial(replace_at, place, value)))
            except InvalidModelFile:
                refused += 1
                continue
            with suppress(EngineError):
                values = classifier.schema.parse_rows(rows, absent="missing")
                assert np.isfinite([why["margin"] for why in explain(classifier, values)]).all()
    assert 0 < refused < len(places) * len(WRONG)


def wide_table(kind):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        return {}, random_array((40, 50_000), density=0.03, rng=rng).tocsr()
    if kind == "text":
        return {
            "note": [" ".join(map("w{}".format, rng.integers(999, size=99))) for _ in range(40)]
        }, None
    return {f"x{n}": rng.choice(list(kind), 40).tolist() for n in range(500)}, None


@pytest.mark.parametrize(
    ("kind", "algorithm"),
    [
        *((kind, QUICK["algorithm"]) for kind in ("sparse", "text", "123", "uvw")),
        ("123", {"kind": "trees", "trees": 300, "depth": 8}),
        ("123", {"kind": "mlp", "layers": 3, "units": 256}),
    ],
)
def test_the_cache_counts_what_a_wide_model_holds(kind, algorithm):
    cells, block = wide_table(kind)
    source = as_source(cells | {"label": ["a", "b"] * 20}, block)
    settings = TrainingSettings(target="label", **QUICK | {"algorithm": algorithm})
    file = native.dump(train(Study(source, settings)).classifier)
    read_file(file)  # so that what is built once for all models is not counted

    tracemalloc.start()
    classifier = native.load(file)
    values = classifier.schema.parse_rows([typical_row(classifier) | {"feature3": 1}])
    explain(classifier, values)
    find_reasons(classifier, values, 3, classifier.predict(values))
    del values
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    caches = sum(part.cache_bytes for part in classifier.encoding.parts)
    assert held <= estimate_bytes(classifier, len(file)) - caches <= 4 * held
    assert bool(caches) == (kind == "text")


@pytest.mark.parametrize("stem", ["ab", "abab" * 10, "\U0001d11e" * 40])
def test_the_words_that_a_text_model_remembers_stay_within_their_bound(monkeypatch, stem):
    monkeypatch.setattr(terms, "_MEMO_BYTES", 20_000)
    counter = terms.TermCounter(["\tab", "\tba", "\taba", "\tbab", "\tabab"])
    counter.count([stem])
    tracemalloc.start()
    for start in range(0, 1000, 20):
        counter.count([f"{stem}{number}" for number in range(start, start + 20)])
    snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, terms.__file__)])
    tracemalloc.stop()
    assert sum(trace.size for trace in snapshot.traces) < 4 * 20_000


def test_an_encoder_counts_once_and_by_both_its_files():
    size = estimate_open_bytes(io.BytesIO(pack(bytes(1000), bytes(100))))
    assert size == 2 * 1000 + 34 * 100

    def keep(max_bytes):
        cache = Cache(max_bytes)
        for name, digest in zip("abc", "xyy", strict=True):
            cache.add(LoadedModel(Entry(name, name, 1, "key"), None, 10, {digest: size}))
        return cache.ids()

    assert keep(2 * size + 30) == ["a", "b", "c"]
    assert keep(2 * size) == keep(size - 1) == ["b", "c"]
