import numpy as np
import pytest

from annealed_engine.errors import InvalidModelFile
from annealed_engine.export import archive, native
from tests.costly import edited_model
from tests.engine.tables import blobs, predicted, trained

ROW = {"x": 1, "y": None, "colour": "red", "note": "a fine ripe one", "day": "2026-02-03"}


def mixed_model(kind):
    cells = blobs(90) | {
        "colour": ["red", "green", None] * 30,
        "note": [f"number {n} of these is a {'fine' if n % 2 else 'poor'} one" for n in range(90)],
        "day": list(map(str, np.datetime64("2026-01-01") + np.arange(90))),
    }
    return trained(cells, algorithm={"kind": kind}, validation={"method": "none"}).classifier


@pytest.fixture(scope="module")
def data():
    return native.dump(mixed_model("maxent"))


@pytest.mark.parametrize("kind", ["maxent", "prototype", "rbf", "mlp"])
def test_a_loaded_model_is_the_model_that_was_saved(kind):
    model = mixed_model(kind)
    loaded = native.load(native.dump(model))
    assert native.dump(loaded) == native.dump(model)
    np.testing.assert_allclose(
        predicted(loaded, [ROW]).probabilities, predicted(model, [ROW]).probabilities, atol=1e-6
    )


def test_a_newer_format_is_refused_by_name(data):
    with pytest.raises(InvalidModelFile, match="format version 3"):
        native.load(edited_model(data, lambda manifest: manifest.update(version=3)))


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.update(format="other"),
        lambda manifest: manifest.update(arrays=[["|O", [1]]]),
        lambda manifest: manifest.update(arrays=[["<f4", [10**15]]]),
        lambda manifest: manifest["content"].update(classes=["only"]),
        lambda manifest: manifest["content"]["members"]["parts"].pop(),
        lambda manifest: manifest["content"]["schema"]["columns"].pop(),
        lambda manifest: manifest["content"]["members"]["each"][0]["structure"].update(
            kind="os.system"
        ),
    ],
)
def test_a_manifest_that_does_not_hold_together_is_refused(data, change):
    with pytest.raises(InvalidModelFile):
        native.load(edited_model(data, change))


def test_damage_anywhere_is_refused_or_harmless(data):
    for position in np.random.default_rng(0).integers(len(data), size=150).tolist():
        with pytest.raises(InvalidModelFile):
            native.load(data[:position])
        flipped = bytearray(data)
        flipped[position] ^= 0x10
        try:
            survivor = native.load(bytes(flipped))
        except InvalidModelFile:
            continue
        assert native.dump(survivor) == data


def test_a_file_that_unpacks_past_the_limit_is_refused(data, monkeypatch):
    monkeypatch.setitem(archive.MAX_UNPACKED_BYTES, "manifest.json", 100)
    with pytest.raises(InvalidModelFile, match="the limit is 100"):
        native.load(data)
