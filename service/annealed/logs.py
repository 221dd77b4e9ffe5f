"""Structured logs on standard error: JSON lines, or plain ones on a terminal.

Libraries' records take the same path as ours, so one place keeps secrets and data out of all.
"""

import logging
import re
import sys
import traceback
from contextvars import ContextVar
from types import TracebackType

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

# Apart from structlog's own context, which costs ten times as much to set on every request.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

# Each is chatty at INFO, and at DEBUG some print payloads and signed headers.
QUIET_LIBRARIES = (
    "aiobotocore",
    "alembic",
    "botocore",
    "chardet",
    "distributed",
    "fsspec",
    "httpcore",
    "httpx",
    "psycopg",
    "python_multipart",
    "s3fs",
    "sqlalchemy",
    "urllib3",
    "uvicorn",
)

SECRET = re.compile(
    r"""
      (?P<before> ://[^\s:/@]*: ) [^\s/]+ (?=@)    # the password in a URL
    | (?P<name> password= ) [^\s&]+                # or among its parameters
    | ank_[0-9a-f]{20,}                            # a key that we issued
    """,
    re.VERBOSE,
)


def configure_logging(level: str = "info") -> None:
    """Send every log record, warning and uncaught exception of this process through one handler."""
    threshold = logging.getLevelNamesMapping()[level.upper()]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.contextvars.merge_contextvars,
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso", utc=True),
                _add_request_id,
                _describe_exception,
                _hide_secrets,
                renderer,
            ]
        )
    )
    logging.basicConfig(handlers=[handler], level=threshold, force=True)
    logging.captureWarnings(True)
    # Dask gives several loggers handlers of their own, which would hide nothing.
    for logger in map(logging.getLogger, list(logging.root.manager.loggerDict)):
        logger.handlers.clear()
        logger.propagate = True
    for name in QUIET_LIBRARIES:
        logging.getLogger(name).setLevel(max(threshold, logging.WARNING))
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
    )
    sys.excepthook = _log_uncaught


def hide_secrets(text: str) -> str:
    return SECRET.sub(r"\g<before>\g<name>***", text)


def format_exception(error: BaseException) -> str:
    """The traceback of an error and its causes, without the messages that could quote a cell."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "\n".join(
        "".join(traceback.format_tb(link.__traceback__)) + _headline(link)
        for link in reversed(chain)
    )


def _headline(error: BaseException) -> str:
    """An error's type, and the first line of its message if that cannot quote a cell."""
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    # These describe the machine and not the data. Every SQL driver has an OperationalError.
    about_machine = isinstance(error, OSError | MemoryError | ImportError) or any(
        base.__name__ == "OperationalError" for base in kind.__mro__
    )
    first_line = str(error).partition("\n")[0]
    return f"{name}: {first_line}" if about_machine else name


def _add_request_id(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    if current := request_id.get():
        event["request_id"] = current
    return event


def _describe_exception(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    info = event.pop("exc_info", None)
    info = sys.exception() if info is True else info
    error = info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        event["exception"] = format_exception(error)
    return event


def _hide_secrets(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    return {
        name: value if isinstance(value, int | float | None) else hide_secrets(str(value))
        for name, value in event.items()
    }


def _log_uncaught(_: type[BaseException], error: BaseException, __: TracebackType | None) -> None:
    structlog.get_logger().critical("process failed", exc_info=error)
