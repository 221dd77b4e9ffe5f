"""Every setting of the service. Each is also a variable: `ANNEALED_` and its name in capitals."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from annealed.resources import count_cores, measure_total_memory

MEBIBYTE = 1024**2
GIBIBYTE = 1024**3

PoolName = Literal["uploads", "quick", "predictions"]
"""Each HTTP process has these pools, so that no short call or prediction waits for an upload."""

MAX_DEFAULT_WORKERS = 8
"""Each costs memory and a connection while idle, and a job with free cores uses threads."""
WORKERS_MEMORY_SHARE = 0.8
"""The rest is for the HTTP processes, their pools and their caches of models."""
SERVICE_MEMORY_BYTES = 448 * MEBIBYTE
"""What the processes hold between jobs, most of it the libraries that they share."""
USUAL_WORKER_BYTES = 512 * MEBIBYTE
"""The least share of a worker by default: a job's arrays, and 50 MB for the trees' compiler."""
LEAST_WORKER_BYTES = 256 * MEBIBYTE
"""Under a smaller limit even small jobs would fail, however idle the other workers were."""

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?")


def _budget_workers_memory() -> int:
    total = measure_total_memory()
    return min(int(WORKERS_MEMORY_SHARE * total), total - SERVICE_MEMORY_BYTES)


def _count_workers() -> int:
    affordable = _budget_workers_memory() // USUAL_WORKER_BYTES
    return max(1, min(count_cores(), affordable, MAX_DEFAULT_WORKERS))


def _normalise_origin(origin: str) -> str:
    """An origin as browsers send it: in lower case, with no default port and no final slash."""
    found = _ORIGIN.fullmatch(origin.lower())
    if found is None:
        raise ValueError(
            "expected origins such as https://shop.example.com, parted by commas, "
            "in ASCII and with no path or wildcard"
        )
    scheme, host, port = found.groups("")
    is_default = (scheme, port) in (("http", ":80"), ("https", ":443"))
    return f"{scheme}://{host}{'' if is_default else port}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ANNEALED_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    root_path: str = ""
    """The path under which a proxy shows the service, and which it strips from requests."""
    api_key: SecretStr | None = None
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    """The origins whose pages may call the service with a key."""
    data_dir: Path = Field(default_factory=lambda: user_data_path("annealed"))
    database_url: SecretStr | None = None
    """By default, SQLite in the data folder."""
    storage_url: str | None = None
    """By default, `files` in the data folder."""
    scheduler: str | None = None
    """The address of a remote scheduler; by default the service runs its own."""
    tls_dir: Path | None = None
    """The certificates that a remote scheduler, its workers and the API share."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    workers: int = Field(default_factory=_count_workers, ge=1)
    http_processes: int = Field(1, ge=1)
    pool_processes: int = Field(2, ge=1)
    """For each pool of each HTTP process."""
    worker_niceness: int = Field(10, ge=0, le=19)
    """How far training yields the processor to the API, and to everything else."""
    worker_memory_bytes: int | None = Field(None, gt=0)
    """See `choose_worker_memory` for the default."""

    request_memory_bytes: int | None = Field(None, gt=0)
    """How far the requests of an HTTP process may grow its pools; by default, half the memory."""

    max_upload_bytes: int = Field(10 * GIBIBYTE, gt=0)
    max_body_bytes: int = Field(64 * MEBIBYTE, gt=0)
    max_unpacked_bytes: int = Field(20 * GIBIBYTE, gt=0)
    """Of a gzipped or Parquet file."""
    max_document_bytes: int = Field(512 * MEBIBYTE, gt=0)
    """Of what must be read whole: an unpacked workbook, or one JSON value."""
    max_columns: int = Field(25_000, gt=0)
    max_sparse_columns: int = Field(2**24, gt=0, lt=2**31)
    max_cell_length: int = Field(1_000_000, gt=0)
    max_classes: int = Field(2000, ge=2)
    max_json_depth: int = Field(32, ge=1, le=200)
    max_model_bytes: int = Field(512 * MEBIBYTE, gt=0)
    """Of a model file that is imported."""
    max_encoder_bytes: int = Field(2 * GIBIBYTE, gt=0)
    embedding_cache_bytes: int = Field(2 * GIBIBYTE, ge=0)
    """Of the stored embeddings of datasets that no job is using."""
    max_prediction_rows: int = Field(100_000, ge=1)
    model_cache_bytes: int = Field(512 * MEBIBYTE, gt=0)
    """For each process that predicts."""
    max_waiting_requests: int = Field(64, ge=0)
    """How many requests may wait for a process of the pool."""
    max_queued_jobs: int = Field(2000, ge=1)

    lease_s: float = Field(30, gt=0)
    """How long a worker may be silent before its job is given to another."""
    checkpoint_interval_s: float = Field(10, gt=0)
    abandoned_after_s: float = Field(600, gt=0)
    """How long the unfinished file of a silent process is kept."""
    idle_timeout_s: int = Field(75, ge=1)
    """How long a client may stall. Clients and load balancers give up idle connections sooner."""
    shutdown_timeout_s: int = Field(20, ge=1)
    """How long open requests may go on after a signal to stop."""

    def choose_worker_memory(self) -> int:
        """The bytes by which a worker may grow: by default, an equal share of their budget."""
        share = _budget_workers_memory() // self.workers
        return self.worker_memory_bytes or max(share, LEAST_WORKER_BYTES)

    @field_validator("root_path")
    @classmethod
    def _plain_path(cls, path: str) -> str:
        if not re.fullmatch(r"(/[\w.~%@:+-]+)*/?", path, re.ASCII):
            raise ValueError("expected a path such as /annealed")
        return path.rstrip("/")

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _origins(cls, given: str | Iterable[str]) -> list[str]:
        listed = given.replace(",", " ").split() if isinstance(given, str) else given
        return list(map(_normalise_origin, listed))

    @field_validator("scheduler")
    @classmethod
    def _encrypted(cls, address: str | None) -> str | None:
        if address is not None:
            parts = urlsplit(address)
            if parts.scheme != "tls" or not parts.hostname or not parts.port:
                raise ValueError("expected tls://HOST:PORT")
        return address

    @field_validator("data_dir", "tls_dir")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()
