"""The certificates by which the scheduler, its workers and the API know each other.

Whoever can reach a Dask scheduler can run code on its workers, so every connection proves itself
with a certificate from an authority made for this one cluster. The authority's key is never
written down: nobody can issue another.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from annealed.store import folders

AUTHORITY_FILE = "ca.pem"
CERTIFICATE_FILE = "cert.pem"
KEY_FILE = "key.pem"
FILES = (AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE)
LIFETIME = timedelta(days=3650)
"""Long, since nothing renews the certificates, and a cluster stops when they expire."""


def write_certificates(folder: Path) -> None:
    """Fill a private folder for `ANNEALED_TLS_DIR`, replacing the certificates that it has."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority = x509.Name.from_rfc4514_string("CN=annealed cluster authority")
    issued_at = datetime.now(UTC)

    def issue(subject: x509.Name, holder: ec.EllipticCurvePrivateKey) -> bytes:
        is_authority = holder is authority_key
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(authority)
            .public_key(holder.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(issued_at - timedelta(days=1))  # another machine's clock may lag
            .not_valid_after(issued_at + LIFETIME)
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(holder.public_key()), False)
            .add_extension(issuer, critical=False)
            .sign(authority_key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )

    contents = {
        AUTHORITY_FILE: issue(authority, authority_key),
        CERTIFICATE_FILE: issue(x509.Name.from_rfc4514_string("CN=annealed cluster member"), key),
        KEY_FILE: key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ),
    }
    folders.make_private(folder)
    for name, content in contents.items():
        (folder / name).touch(mode=0o600)
        (folder / name).write_bytes(content)
