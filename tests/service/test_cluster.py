"""The dispatcher with a real scheduler and worker, in this process, where a test can look in."""

import asyncio
import gc
from collections import Counter
from contextlib import asynccontextmanager

import pytest
from dask.utils import key_split
from distributed import Worker

from annealed.cluster import connection, dispatcher
from annealed.cluster.scheduler import make_scheduler
from annealed.processes.certificates import write_certificates
from annealed.settings import Settings
from annealed.store.database import new_id
from tests.backends import free_ports

pytestmark = pytest.mark.timeout(90)


class Cluster:
    """It is also its worker's runner, and only notes which jobs it is given."""

    def __init__(self, folder):
        write_certificates(folder)
        (self.port,) = free_ports(1)
        address = f"tls://127.0.0.1:{self.port}"
        self.settings = Settings(data_dir=folder, tls_dir=folder, scheduler=address)
        self.dispatcher = dispatcher.Dispatcher(self.settings, on_task_end=lambda: None)
        self.given = []

    def run_job(self, job_id, generation):
        self.given.append((job_id, generation))

    @asynccontextmanager
    async def running(self):
        options = connection.choose_server_options(self.settings)
        async with (
            make_scheduler(self.settings, "127.0.0.1", self.port),
            Worker(self.settings.scheduler, host="127.0.0.1", nthreads=1, **options) as worker,
        ):
            worker.runner = self
            await self.dispatcher.connect()
            try:
                yield
            finally:
                await self.dispatcher.close()

    async def run_jobs(self, count):
        tasks = [(new_id(), 0) for _ in range(count)]
        self.dispatcher.keep_submitted(tasks)
        await until(lambda: self.dispatcher.list_ended() == set(tasks))
        self.dispatcher.keep_submitted([])
        return tasks


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.05)


def count_dask_objects():
    gc.collect()
    kinds = Counter(map(type, gc.get_objects()))
    return Counter({k: n for k, n in kinds.items() if str(k.__module__).startswith("distributed")})


def test_scheduler_worker_and_client_keep_nothing_for_each_job(tmp_path):
    jobs = 40

    async def check(cluster):
        async with cluster.running():
            await cluster.run_jobs(jobs)
            await until(lambda: key_split.cache_info().currsize == 0)
            before = count_dask_objects()

            await cluster.run_jobs(jobs)

            await until(lambda: key_split.cache_info().currsize == 0)
            grown = count_dask_objects() - before
            assert not {kind: count for kind, count in grown.items() if count >= jobs / 2}

    asyncio.run(check(Cluster(tmp_path)))


def test_a_client_that_is_stuck_reconnecting_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "RECONNECT_TIMEOUT_S", 0.2)

    async def fail_to_reconnect(*_, **__):
        raise AssertionError("as when the dying scheduler's socket answers")

    async def check(cluster):
        async with cluster.running():
            stuck = cluster.dispatcher._client
            monkeypatch.setattr(stuck, "_ensure_connected", fail_to_reconnect)
            stuck.scheduler_comm.comm.abort()
            await until(lambda: stuck.status == "connecting")

            await cluster.dispatcher.connect()

            assert cluster.dispatcher._client is not stuck
            assert await cluster.run_jobs(1) == cluster.given

    asyncio.run(check(Cluster(tmp_path)))
