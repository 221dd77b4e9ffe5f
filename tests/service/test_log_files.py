"""A log's files, with no server: what rows mean, expiry, merging, erasure and backup."""

import math
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import orjson
import pytest
from sqlalchemy import update

from annealed.datasets import service as datasets
from annealed.datasets import tasks
from annealed.datasets.uploads import Upload
from annealed.errors import NotFound
from annealed.models import service as models
from annealed.models.history import Cause, list_page
from annealed.monitoring.log import compaction, log_files, performance, service
from annealed.monitoring.log.dataset import open_table
from annealed.monitoring.log.formats import (
    feedback_table,
    from_microseconds,
    served_table,
    to_microseconds,
)
from annealed.monitoring.log.schemas import LogSettings
from annealed.monitoring.log.tables import LogFileRow, LogRow
from annealed.monitoring.served import Served, gather
from annealed.settings import Settings
from annealed.store import backend as backends
from annealed.store.backup import back_up
from annealed.store.database import now
from annealed.store.pagination import Paging
from annealed.web.window import Window
from annealed_engine import training
from annealed_engine.columns.loading import read_values
from annealed_engine.learners.base import Context
from annealed_engine.settings import TrainingSettings
from tests.orchard import as_csv, fruit, quick

DAY = timedelta(days=1)


class Kit:
    """A backend with a log for the name `m`, which was started long ago."""

    def __init__(self, backend, folder):
        self.backend, self.folder = backend, folder

    def upload(self, text):
        (path := self.folder / "upload").write_text(text)
        return tasks.create_from_file(Upload(path, "table", "", {}), None)

    def create(self, **request):
        (path := self.folder / "body").write_bytes(orjson.dumps(request))
        return tasks.create_from_json(path, None, open_table)

    def source(self, dataset):
        with self.backend.database.read() as session:
            return datasets.open_source(self.backend, datasets.find(session, dataset.id))

    def train(self, dataset, like=None, **settings):
        chosen = like.settings if like else TrainingSettings(**{"target": "label"} | settings)
        study = training.Study(self.source(dataset), chosen, like=like)
        classifier = training.train(study, Context()).classifier
        with (
            models.saving(self.backend, classifier) as saved,
            self.backend.database.write() as session,
        ):
            saved.register(session, "m", "trained", Cause())
        service.configure(self.backend, "m", LogSettings(retention_days=30))
        with self.backend.database.write() as session:
            session.execute(update(LogRow).values(kept_since=now() - 100 * DAY))
            self.log_id = log_files.find_log(session, "m").id
        return classifier

    def store(self, version, table):
        with (
            log_files.writing(self.backend, self.log_id, version, [table]) as adopt,
            self.backend.database.write() as session,
        ):
            return adopt(session)

    def serve(self, classifier, rows, prefix="", version=1, ages=(0,)):
        """Log each row as a call of its own, with its feedback. `ages` are in days."""
        served = []
        for number, row in enumerate(rows):
            values = classifier.schema.parse_rows([row])
            at = (now() - ages[number % len(ages)] * DAY).timestamp()
            served.append(
                Served(values, [classifier.predict(values)], at, 0, [f"{prefix}{number}"])
            )
        self.store(version, served_table(classifier, gather(served)))
        ids, labels = [each.ids[0] for each in served], [row["label"] for row in rows]
        self.store(None, feedback_table(ids, labels))

    def report(self, **query):
        return performance.report(self.backend, "m", Window(**query), "day").items

    def stored(self):
        """The files that exist, once the sweeper has been."""
        self.backend.storage.sweep()
        file_store = self.backend.storage.file_store
        file_store.filesystem.invalidate_cache()
        return file_store.filesystem.find(file_store.locate("logs"))


@pytest.fixture
def kit(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "_current", backend)
    return Kit(backend, tmp_path)


@pytest.fixture
def classifier(kit):
    return kit.train(kit.upload(as_csv(fruit(60))), **quick())


def assert_same(values, expected):
    np.testing.assert_array_equal(values.numbers, expected.numbers)
    assert not any(flags.any() for flags in values.other_units.values())
    for name, own in expected.strings.items():
        theirs = values.strings[name]
        spell = lambda column: [column.levels[c] if c >= 0 else None for c in column.codes]  # noqa: E731
        assert spell(theirs) == spell(own)


def local_rows(count, seed):
    rng = np.random.default_rng(seed)
    for is_yes in rng.random(count) < 0.5:
        n = int(rng.integers(1, 999))
        yield {
            "price": f"{n % 7 + 1},{n:03} €",
            "share": f"{n % 90},5%",
            "day": f"{n % 28 + 1:02}/{n % 12 + 1:02}/2025",
            "time": f"2025-03-{n % 28 + 1:02} {n % 24:02}:30:00.25",
            "sold_at": str(1_700_000_000 + 5000 * n),
            "call": f"{n % 50 + 25}:{n % 60:02}",
            "level": "<LOD"
            if is_yes and n % 2
            else "refused"
            if n % 19 == 0
            else f"{n + 600 * (not is_yes)},25",
            "zip": f"0{n % 4}",
            "grade": "A" if is_yes else "a",
            "country": ["NA", "DE", ""][n % 3],
            "note": f"NA, or {n % 5} of the words that somebody wrote in {n}",
            "label": "01" if is_yes else "02",
        }


def test_logged_values_mean_what_they_meant_and_callers_need_no_change(kit):
    original = kit.upload(as_csv(list(local_rows(200, seed=0))))
    names = [column.name for column in original.columns][:-1]
    first = kit.train(original, **quick(features=names))
    readings = {column.name: column.reading for column in first.schema.columns}
    assert (readings["price"].decimal, readings["day"].date_order) == (",", "dmy")
    assert readings["level"].stand_ins
    assert readings["grade"].keeps_case
    assert readings["sold_at"].epoch

    rows = list(local_rows(120, seed=1))
    kit.serve(first, rows)
    served = first.schema.parse_rows(rows)
    logged = kit.create(from_log={"model": "m", "labelled": True})
    assert [warning.code for warning in logged.warnings] == ["stray_words"]
    assert_same(read_values(kit.source(logged), first.schema), served)
    for dataset in (logged, kit.create(concat=[original.id, logged.id])):
        second = kit.train(dataset, like=first)
        assert second.classes == first.classes
        source = kit.source(dataset)
        trained_on = read_values(source, second.schema).take(slice(-len(rows), None))
        for row in range(0, len(rows), 7):  # alone, a row cannot prove its conventions
            alone = second.schema.parse_rows([rows[row]])
            assert_same(alone, trained_on.take(slice(row, row + 1)))


def test_sparse_rows_are_logged(kit):
    lines = "".join(f"{n % 2} {n % 2 + 1}:1.5 {n % 5 + 3}:{n}\n" for n in range(1, 40))
    dataset = kit.upload(lines)
    settings = quick() | {"features": {}, "target": dataset.columns[0].name}
    first = kit.train(dataset, **settings)
    rows = [{f"feature{n % 2 + 1}": 0.1, "feature7": n, "label": str(n % 2)} for n in range(20)]
    kit.serve(first, rows)
    logged = kit.create(from_log={"model": "m"})
    found = read_values(kit.source(logged), first.schema).sparse
    assert (found != first.schema.parse_rows(rows).sparse).nnz == 0
    assert kit.train(logged, like=first).classes == first.classes


def test_a_column_that_a_version_did_not_read_is_missing_with_a_warning(kit, classifier):
    second = kit.train(kit.upload(as_csv(fruit(60))), **quick(features=["sugar", "colour"]))
    kit.serve(classifier, fruit(9), "a")
    kit.serve(second, fruit(4), "b", version=2)
    dataset = kit.create(from_log={"model": "m"})
    missing = {column.name: column.missing for column in dataset.columns}
    assert missing == {"sugar": 0, "colour": 9, "weight": 4, "width": 4, "label": 0}
    assert [warning.code for warning in dataset.warnings] == ["columns_differ"]


def test_expired_rows_are_hidden_at_once_and_then_erased(kit, classifier):
    kit.serve(classifier, fruit(12), "old", ages=[40])
    kit.serve(classifier, fruit(12), "mixed", ages=[31, 20, 10])
    (version,) = kit.report()
    assert [period.rows for period in version.periods] == [4, 4]
    assert kit.report(since=now() - 15 * DAY)[0].rows == 4

    before = kit.stored()
    compaction.compact(kit.backend, kit.log_id)
    assert service.show(kit.backend, "m").rows == 8
    assert len(set(before) & set(kit.stored())) == 2  # the feedback, which is new
    for days in (15, 30):  # raising it again brings nothing back
        service.configure(kit.backend, "m", LogSettings(retention_days=days))
    assert kit.report()[0].rows == 4
    service.configure(kit.backend, "m", LogSettings(retention_days=1e-12))
    compaction.compact(kit.backend, kit.log_id)
    assert kit.stored() == []


def test_merging_changes_no_answer_and_survives_a_reader(kit, classifier, monkeypatch):
    for seed in range(6):
        kit.serve(classifier, fruit(10 + seed, seed, noise=2))  # each corrects the one before
    before, file_store = kit.report(), kit.backend.storage.file_store
    assert (before[0].rows, len(kit.stored())) == (15, 12)

    def merge_first(key, path):
        monkeypatch.delattr(file_store, "download")
        compaction.compact(kit.backend, kit.log_id)
        assert len(kit.stored()) == 2
        file_store.download(key, path)

    monkeypatch.setattr(file_store, "download", merge_first)
    assert kit.report()[0].metrics == before[0].metrics


def test_files_stay_few_and_rows_are_seldom_rewritten():
    log, at, files = LogRow(retention_days=30, kept_since=now() - DAY), now(), []
    rewritten, most, size, count = 0, 0, 100_000, 1500
    for _ in range(count):
        files.append(LogFileRow(version=1, bytes=size, first_at=at, last_at=at))
        for group in list(compaction.plan(log, files)):
            rewritten += (total := sum(file.bytes for file in group))
            files = [file for file in files if file not in group]
            files.append(LogFileRow(version=1, bytes=total, first_at=at, last_at=at))
        most = max(most, sum(file.bytes < compaction.FULL_BYTES for file in files))
    assert most <= 12
    assert rewritten <= math.log2(compaction.FULL_BYTES / size) * size * count


def test_a_file_in_the_making_cannot_undo_an_erasure(kit, classifier):
    kit.serve(classifier, fruit(5))
    table = feedback_table(["a"], ["pear"])
    with log_files.writing(kit.backend, kit.log_id, None, [table]) as adopt:
        service.erase(kit.backend, "m")
        service.configure(kit.backend, "m", LogSettings(retention_days=30))
        with kit.backend.database.write() as session:
            assert not adopt(session)
    assert kit.stored() == []


def test_an_erasure_takes_the_file_of_a_process_that_was_killed(kit, classifier):
    table = feedback_table(["a"], ["pear"])
    with log_files.writing(kit.backend, kit.log_id, None, [table]):  # as far as that process got
        assert len(kit.stored()) == 1
        service.erase(kit.backend, "m")
        assert kit.stored() == []


def test_lost_files_cost_only_their_own_rows_until_they_are_back(kit, classifier):
    for count in range(10, 15):
        kit.serve(classifier, fruit(count), f"{count}-")
    with kit.backend.database.read() as session:
        served = [row for row in log_files.list_files(session, kit.log_id) if row.version]
    file_store = kit.backend.storage.file_store
    lost = {file_store.locate(row.file_key): file_store.read(row.file_key) for row in served[:2]}
    gone, cut = lost
    file_store.filesystem.rm_file(gone)
    file_store.filesystem.pipe_file(cut, lost[cut][:100])

    compaction.compact(kit.backend, kit.log_id)
    assert service.show(kit.backend, "m").files == 2 + 2
    (version,) = kit.report()
    assert version.rows == 12 + 13 + 14
    assert version.warnings[0].detail.startswith("21 rows and 0 labels")
    assert kit.create(from_log={"model": "m"}).warnings == version.warnings
    with pytest.raises(NotFound, match=served[0].file_key):
        kit.report(until=served[1].first_at)

    file_store.filesystem.pipe(lost)
    assert [(each.rows, each.warnings) for each in kit.report()] == [(60, [])]


def test_a_backup_holds_the_log_and_the_history(kit, classifier, tmp_path):
    kit.serve(classifier, fruit(20))
    dataset = kit.create(from_log={"model": "m"})
    assert back_up(kit.backend.settings, tmp_path / "backup").missing == []
    settings = Settings(data_dir=tmp_path / "backup", database_url=None, storage_url=None)
    with closing(backends.Backend(settings)) as copy:
        assert Kit(copy, tmp_path).report() == kit.report()
        assert list_page(copy, "m", Paging()) == list_page(kit.backend, "m", Paging())
        with copy.database.read() as session:
            assert len(copy.storage.read(datasets.find(session, dataset.id).cases_key)) == 8 * 20


@pytest.mark.parametrize(("interval", "day"), [("day", 15), ("week", 9), ("month", 1)])
def test_periods_begin_at_midnight_on_monday_and_on_the_first(interval, day):
    sunday = to_microseconds(datetime(2026, 3, 15, 23, 59, tzinfo=UTC))
    (start,) = performance.find_starts(np.array([sunday]), interval).tolist()
    assert from_microseconds(start) == datetime(2026, 3, day, tzinfo=UTC)
