"""The secret text of a key."""

import secrets
from hashlib import sha256

TOKEN_START = "ank_"
"""Begins every issued key, so that logs and secret scanners can recognise one."""


def new_token() -> str:
    return TOKEN_START + secrets.token_hex(24)


def digest(token: bytes) -> str:
    # 192 random bits cannot be guessed from their hash, so neither salt nor slowness is needed.
    return sha256(token).hexdigest()
