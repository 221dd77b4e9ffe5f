"""What can go wrong, named for what happened to the caller."""

import errno
from typing import ClassVar

from annealed_engine.errors import EngineError, Refusal


class ServiceError(Refusal):
    """A refusal, with the status and the headers of its response."""

    status: ClassVar[int] = 500
    headers: ClassVar[dict[str, str]] = {}


class BadRequest(ServiceError):
    """The request cannot be parsed."""

    status = 400


class Unauthorized(ServiceError):
    """The key is missing, unknown or revoked."""

    status = 401
    headers: ClassVar = {"WWW-Authenticate": "Bearer"}


class Forbidden(ServiceError):
    """The key's role, or the request's origin, does not allow this."""

    status = 403


class NotFound(ServiceError):
    """There is no such resource."""

    status = 404


class Conflict(ServiceError):
    """The state of the resource does not allow this."""

    status = 409


class TooLarge(ServiceError):
    """The request is past a stated limit."""

    status = 413


class UnsupportedMediaType(ServiceError):
    """The route does not take this content type."""

    status = 415


class Invalid(ServiceError):
    """The request was understood, but its content cannot be used."""

    status = 422


class Busy(ServiceError):
    """Too much work is waiting or under way. Try again after `Retry-After` seconds."""

    status = 429
    headers: ClassVar = {"Retry-After": "5"}


class Unavailable(ServiceError):
    """The database or the storage is away. Try again after `Retry-After` seconds."""

    status = 503
    headers: ClassVar = {"Retry-After": "1"}


class Denied(Unavailable):
    """The database or the storage answers, but denies the service. Only an operator can mend it."""

    headers: ClassVar = {}


class DiskFull(ServiceError):
    """There is no room to store this."""

    status = 507


def internal_error() -> ServiceError:
    return ServiceError("internal_error", "The service failed; its log has the cause.")


def disk_full() -> DiskFull:
    return DiskFull("disk_full", "The disk is full. Free some space and try again.")


def translate(error: BaseException) -> ServiceError | None:
    """What to tell the caller, or `None` if the error is a fault of ours."""
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, EngineError):
        return Invalid(error.code, error.detail)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return disk_full()
    return None
