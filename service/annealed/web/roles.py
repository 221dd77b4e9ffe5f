"""The roles, and the one that each path needs."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, get_args

Role = Literal["predict", "train", "admin"]
"""Each may do all that those before it may."""

RANK: dict[Role, int] = {role: rank for rank, role in enumerate(get_args(Role))}

_PREDICTING = re.compile(r"/v1/models/[^/]+/(predict|explain|schema)|/v2/models/.+|/metrics")
_DESCRIBING_MODELS = re.compile(r"/v1/models(/[^/]+)?|/v1/capabilities")
_PUBLIC = re.compile(r"/(healthz|readyz|docs|openapi\.json|console/.+|v2|v2/health/(live|ready))?")


def may_see_rows(scope: Mapping[str, Any]) -> bool:
    """Whether a request's key may read the data, and so learn of single training rows."""
    return scope.get("role") in ("train", "admin")


@lru_cache(maxsize=256)
def required_role(method: str, path: str) -> Role | None:
    """The least role for a call: `None` for health and the static pages, and `train` by default."""
    if _PREDICTING.fullmatch(path) or (method == "GET" and _DESCRIBING_MODELS.fullmatch(path)):
        return "predict"
    if _PUBLIC.fullmatch(path):
        return None
    # An encoder is a program that the service will run.
    adds_encoder = method == "POST" and path.startswith("/v1/encoders")
    return "admin" if adds_encoder or path.startswith("/v1/keys") else "train"
