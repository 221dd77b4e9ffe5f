"""What a key allows its holder."""

import math
from dataclasses import dataclass

from annealed.keys.roles import Role


@dataclass(frozen=True, slots=True)
class Grant:
    id: str
    name: str
    role: Role
    models: frozenset[str] | None = None
    """The only model names that it may see, if it is held to some."""
    expires_at: float = math.inf
    """In seconds since the epoch."""
