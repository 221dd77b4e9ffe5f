"""A typed client of the public API."""

from annealed.client.client import Client
from annealed.client.encoder_files import fetch_encoder
from annealed.client.errors import (
    AccessDenied,
    AnnealedError,
    ApiError,
    BadArgument,
    InvalidRequest,
    JobFailed,
    NotFound,
    Unreachable,
)
from annealed.client.records import Dataset, Encoder, Job, JobEvent, Key, Model, Notice, Predictions

__all__ = [
    "AccessDenied",
    "AnnealedError",
    "ApiError",
    "BadArgument",
    "Client",
    "Dataset",
    "Encoder",
    "InvalidRequest",
    "Job",
    "JobEvent",
    "JobFailed",
    "Key",
    "Model",
    "NotFound",
    "Notice",
    "Predictions",
    "Unreachable",
    "fetch_encoder",
]
