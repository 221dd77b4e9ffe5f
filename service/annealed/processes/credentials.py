"""The secrets of a new deployment, as the `.env` file that Docker Compose reads."""

import secrets
import tempfile
from pathlib import Path

from annealed.cluster import certificates
from annealed.errors import Conflict
from annealed.keys.tokens import new_token


def write_credentials(file: Path, tls_dir: Path | None) -> None:
    replaced = [file, *(tls_dir / name for name in certificates.FILES if tls_dir)]
    if existing := next((path for path in replaced if path.exists()), None):
        detail = f"{existing} exists, and a deployment may depend on it. Move it away first."
        raise Conflict("secrets_exist", detail)
    with tempfile.TemporaryDirectory() as scratch:
        variables = {
            "ANNEALED_API_KEY": new_token(),
            "POSTGRES_PASSWORD": secrets.token_hex(24),
            "S3_SECRET_KEY": secrets.token_hex(24),
            **_issue_certificates("CLUSTER", tls_dir or Path(scratch, "cluster")),
            **_issue_certificates("S3", Path(scratch, "s3")),
        }
    file.touch(mode=0o600, exist_ok=False)
    file.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))


def _issue_certificates(prefix: str, folder: Path) -> dict[str, str]:
    certificates.write_certificates(folder)
    paths = [folder / name for name in certificates.FILES]
    # Compose and a shell both read a quoted value across lines.
    return {f"{prefix}_{path.stem.upper()}": f"'{path.read_text()}'" for path in paths}
