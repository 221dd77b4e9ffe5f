"""What can go wrong for a caller.

AnnealedError
    BadArgument         nothing was sent
    Unreachable         no answer came
    ApiError            the server said no
        InvalidRequest  400, 409, 413, 415, 422
        AccessDenied    401, 403
        NotFound        404
    JobFailed           the job was accepted, and failed or was cancelled
"""

from typing import Self

import httpx

from annealed.client.records import Job


class AnnealedError(Exception):
    """The root of the client's errors."""


class BadArgument(AnnealedError, ValueError):
    """The call, or the client's address or key, cannot be put into a request."""


class Unreachable(AnnealedError):
    """The server could not be reached, or broke off its answer."""

    def __init__(self, message: str, was_sent: bool = True) -> None:
        super().__init__(message)
        self.was_sent = was_sent

    @classmethod
    def of(cls, url: str, cause: httpx.TransportError) -> Self:
        if not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return cls(f"The server at {url} did not finish its answer ({cause!r}).")
        advice = "Start one with `annealed serve`, or set ANNEALED_URL to the address of yours."
        return cls(f"No server answers at {url} ({cause}). {advice}", was_sent=False)


class ApiError(AnnealedError):
    """A refusal, with the server's stable `code` and its `detail` as the message."""

    def __init__(
        self, status: int, code: str, detail: str, retry_after: float | None = None
    ) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.detail


class InvalidRequest(ApiError):
    """The request would be refused again as it stands."""


class AccessDenied(ApiError):
    """The key is missing, revoked, or lacks the role."""


class NotFound(ApiError):
    """There is no such dataset, job, model or key."""


class JobFailed(AnnealedError):
    """The job ended without a result; `job` holds its last state."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        if self.job.error is None:
            return f"Job {self.job.id} was {self.job.status}."
        return f"Job {self.job.id} {self.job.status}: {self.job.error.detail}"


_ERROR_BY_STATUS: dict[int, type[ApiError]] = {
    **dict.fromkeys((400, 409, 413, 415, 422), InvalidRequest),
    **dict.fromkeys((401, 403), AccessDenied),
    404: NotFound,
}


def refusal(response: httpx.Response) -> ApiError:
    """The error for a response whose body has been read."""
    status = response.status_code
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        problem = response.json()
        code, detail = problem["code"], problem["detail"]
    else:  # A proxy's page, or some other program on that port.
        code = "http_error"
        detail = f"{response.url.path} answered {status} {response.reason_phrase}."
    seconds = response.headers.get("retry-after", "")
    retry_after = float(seconds) if seconds.isdecimal() else None
    return _ERROR_BY_STATUS.get(status, ApiError)(status, code, detail, retry_after)
