"""The container's health check: exit with 0 if the service of this data folder is ready.

The service notes its address in that folder, since a flag may have chosen the port.
"""

import http.client
import sys

from annealed.settings import Settings

ADDRESS_FILE = "address"
LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def note_address(settings: Settings, host: str) -> None:
    (settings.data_dir / ADDRESS_FILE).write_text(f"{host} {settings.port}\n")


def is_ready(settings: Settings) -> bool:
    try:
        host, port = (settings.data_dir / ADDRESS_FILE).read_text().split()
    except (FileNotFoundError, ValueError):  # --data-dir named another folder
        host, port = settings.host, str(settings.port)
    connection = http.client.HTTPConnection(LOOPBACK_FOR_WILDCARD.get(host, host), int(port))
    connection.request("GET", "/readyz")
    answer = connection.getresponse()
    print(answer.read().decode())
    return answer.status == 200


if __name__ == "__main__":
    sys.exit(not is_ready(Settings()))
