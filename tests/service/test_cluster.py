"""The dispatcher with a real scheduler and worker, in this process, where a test can look in."""

import asyncio
import gc
from collections import Counter
from contextlib import asynccontextmanager

import pytest
from dask.utils import key_split
from distributed import Worker

from annealed.cluster import connection, dispatcher
from annealed.cluster.certificates import write_certificates
from annealed.cluster.scheduler import make_scheduler
from annealed.settings import Settings
from annealed.store.database import new_id
from tests.backends import free_ports

pytestmark = pytest.mark.timeout(90)


class Cluster:
    """It is also its worker's executor, and only notes which jobs it is given."""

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
            make_scheduler(self.settings, "127.0.0.1", self.port) as self.scheduler,
            Worker(self.settings.scheduler, host="127.0.0.1", nthreads=1, **options) as worker,
        ):
            worker.job_executor = self
            await self.dispatcher.connect()
            try:
                yield
            finally:
                await self.dispatcher.close()

    async def run_one(self):
        """Submit a job, and wait until the scheduler has let go of it."""
        task = new_id(), 0
        self.dispatcher.keep_submitted([task])
        await until(lambda: task in self.dispatcher.list_ended())
        self.dispatcher.keep_submitted([])
        await until(lambda: not self.scheduler.tasks)
        return task


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def count_dask_objects():
    gc.collect()
    kinds = Counter(map(type, gc.get_objects()))
    return Counter({k: n for k, n in kinds.items() if str(k.__module__).startswith("distributed")})


def test_scheduler_worker_and_client_keep_nothing_for_each_job(tmp_path):
    async def count_after(cluster, jobs):
        for _ in range(jobs):
            await cluster.run_one()
        await until(lambda: key_split.cache_info().currsize == 0)
        return count_dask_objects()

    async def check(cluster):
        async with cluster.running():
            before = await count_after(cluster, jobs=2)
            grown = await count_after(cluster, jobs=20) - before
            assert not {kind: count for kind, count in grown.items() if count >= 10}

    asyncio.run(check(Cluster(tmp_path)))


# Dask warns when it collects a client that it could not close.
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_client_that_is_stuck_reconnecting_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "RECONNECT_TIMEOUT_S", 0.2)

    async def fail_to_reconnect(*_, **__):
        raise AssertionError("as when the dying scheduler's socket answers")

    async def check(cluster):
        async with cluster.running():
            stuck = cluster.dispatcher._client
            stuck._ensure_connected = fail_to_reconnect
            stuck.scheduler_comm.comm.abort()
            await until(lambda: stuck.status == "connecting")

            await cluster.dispatcher.connect()

            assert cluster.dispatcher._client is not stuck
            assert [await cluster.run_one()] == cluster.given

    asyncio.run(check(Cluster(tmp_path)))
    gc.collect()
