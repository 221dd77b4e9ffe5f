"""The published figures are those of the benchmarks' data files."""

import pytest

from benchmarks import report
from benchmarks.pages import text


def test_the_pages_agree_with_the_data_files():
    for path, expected in text.render().items():
        assert path.read_text() == expected, "run python -m benchmarks.pages"


def test_every_data_file_has_its_command():
    files = {path.stem for path in report.RESULTS.glob("*.csv")}
    assert files == {"runs", *(run["name"] for run in report.read("runs"))}


def test_a_table_is_recorded_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "RESULTS", tmp_path)
    monkeypatch.delenv("RECORD", raising=False)
    report.publish("trial", [{"seconds": 1.5}])
    assert not list(tmp_path.iterdir())


def test_a_peer_at_chance_fails_the_run():
    report.require_skill("a sound peer", 0.62, 0.5)
    for score in (0.51, float("nan")):
        with pytest.raises(RuntimeError, match="broken run"):
            report.require_skill("a peer", score, 0.5)
