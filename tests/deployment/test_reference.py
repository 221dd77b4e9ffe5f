"""The reference tables of the docs say what the code does."""

import re

from annealed.app import create_api
from annealed.settings import Settings
from annealed.web.roles import required_role
from annealed.web.runtime import Runtime
from tests.journey import REPOSITORY


def read_rows(page, pattern):
    return set(re.findall(rf"^\| {pattern} \|", (REPOSITORY / "docs" / page).read_text(), re.M))


def test_every_setting_is_listed():
    listed = read_rows("deployment.md", r"`ANNEALED_(\w+)`")
    assert listed == {name.upper() for name in Settings.model_fields}


def test_every_route_is_listed_with_its_role(tmp_path):
    paths = create_api(Runtime(Settings(data_dir=tmp_path), {})).openapi()["paths"]
    assert read_rows("api.md", r"`([A-Z]+) (\S+)` \| (\w+)") == {
        (method, path, required_role(method, path) or "none")
        for path, operations in paths.items()
        for method in map(str.upper, operations)
        if not path.startswith("/v2")
    }
