"""The sockets that the supervisor holds, so that they outlive the children that use them."""

import ipaddress
import resource
import socket
import sys
from contextlib import ExitStack, suppress

from annealed.errors import Conflict, Invalid
from annealed.settings import Settings

LOOPBACK = "127.0.0.1"


def raise_open_file_limit() -> None:
    """Allow all the open files that the system does: 1,024 are too few for a large machine."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports no maximum, and refuses that as a limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def resolve_host(settings: Settings) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(settings.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise Invalid("invalid_setting", f"--host {settings.host!r} is not an address.") from None
    # IPv4 first: every client that is given `localhost` tries it.
    family, address = min((entry[0], str(entry[4][0])) for entry in found)
    if settings.api_key is None and not ipaddress.ip_address(address).is_loopback:
        raise Invalid(
            "key_required",
            f"Other machines could reach {settings.host}. Set ANNEALED_API_KEY, or listen on "
            f"{LOOPBACK}.",
        )
    return family, address


def bind_listeners(
    settings: Settings, family: socket.AddressFamily, address: str, stack: ExitStack
) -> list[socket.socket]:
    """A socket for each HTTP process. Held here, it queues connections while one is replaced."""

    def bind(port: int, *options: int) -> socket.socket:
        listener = stack.enter_context(socket.socket(family))
        for option in (socket.SO_REUSEADDR, *options):
            listener.setsockopt(socket.SOL_SOCKET, option, 1)
        listener.bind((address, port))
        return listener

    try:
        first = bind(settings.port)
    except OSError as error:
        detail = f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}."
        raise Conflict("cannot_listen", detail) from None
    if settings.http_processes == 1 or sys.platform != "linux":
        return [first] * settings.http_processes
    # Linux deals connections out evenly over such sockets; on a shared one, one process takes most.
    port = first.getsockname()[1]
    first.close()
    return [bind(port, socket.SO_REUSEPORT) for _ in range(settings.http_processes)]


def reserve_port(stack: ExitStack) -> int:
    """A free port for the scheduler, which keeps it across restarts."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    port: int = holder.getsockname()[1]
    # Only Linux lets the scheduler listen on a port that is bound, but not listening, here.
    if sys.platform != "linux":
        holder.close()
    return port


def open_channel(stack: ExitStack) -> tuple[socket.socket, socket.socket]:
    """Both ends of a channel to a pool's process. It has no address that others could reach."""
    sending, receiving = socket.socketpair(type=socket.SOCK_DGRAM)
    return stack.enter_context(sending), stack.enter_context(receiving)
