"""What the manual names exists: links, routes, settings, and the commands that no test can run."""

import re
import shlex
from functools import cache
from pathlib import Path
from posixpath import dirname, join, normpath

import pytest
import yaml
from typer.main import get_command

from annealed.app import create_api
from annealed.cli import app
from annealed.settings import Settings
from annealed.web.runtime import Runtime
from tests.journey import REPOSITORY
from tests.manual.pages import BENCHMARKS, PAGES, anchors, blocks, code_spans, links
from tests.manual.reader import FOLLOWED

NOT_RUN = {
    r"(\w+=\S+ )*annealed (serve|scheduler|worker|migrate|secrets)\b": (
        "tests/deployment runs the service in each of its forms"
    ),
    r"make |pip install |source |export ": "tests/deployment installs the package in each way",
    r"docker ": "CI has no container engine",
    r"cd examples/typescript ": "the tests of generated clients run it",
    r"(\.venv/bin/)?(pytest|python -m benchmarks)\b|\.ci/run": "it takes minutes",
}
"""The only commands that a `console` block may hold, and why. Any other goes in an `sh` block."""
OTHER_LANGUAGES = {
    None: "a formula or a diagram",
    "console": "checked here",
    "yaml": "checked here",
    "nginx": "tests/deployment/test_proxy.py runs it",
}


def commands(page):
    lines = "".join(b.code for b in blocks(page) if b.language == "console").replace("\\\n", "")
    return re.findall(r"^\$ (.*)", lines, re.MULTILINE)


@cache
def source(folder):
    return "".join(path.read_text() for path in (REPOSITORY / folder).rglob("*.py"))


def unknown_words(line):
    """The subcommands and options of a line `annealed ...` that the command does not have."""
    command, words = get_command(app), shlex.split(line, comments=True)[1:]
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words.pop(0)]
    options = {"--help"}.union(*(each.opts + each.secondary_opts for each in command.params))
    return [word for word in words if word.startswith("--") and word not in options]


@pytest.fixture(scope="module")
def routes():
    paths = create_api(Runtime(Settings(data_dir=Path("unused")), {})).openapi()["paths"]
    return [
        method.upper() + " " + re.sub(r"{\w+}", "[^/]+", path)
        for path, operations in paths.items()
        for method in operations
    ]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = normpath(join(dirname(page), path)) if path else page
            if not (REPOSITORY / target).exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    assert not broken


def test_the_index_lists_every_page():
    listed = {normpath(join("docs", link.partition("#")[0])) for link in links("docs/README.md")}
    assert not set(PAGES) - listed - {"docs/README.md"}


@pytest.mark.parametrize("page", [page for page in PAGES if page != BENCHMARKS])
def test_an_example_is_run_unless_it_cannot_be(page):
    assert not [b.place for b in blocks(page) if b.language not in (*FOLLOWED, *OTHER_LANGUAGES)]
    assert not [line for line in commands(page) if not re.match("|".join(NOT_RUN), line)]


@pytest.mark.parametrize("page", PAGES)
def test_commands_routes_and_settings_exist(page, routes):
    lines = [re.sub(r"^(\w+=\S+ )*", "", line) for line in commands(page) + code_spans(page)]
    assert not [line for line in lines if line.startswith("annealed ") and unknown_words(line)]

    calls = [line.partition("?")[0] for line in lines if re.match(r"[A-Z]+ /[^ …]+$", line)]
    assert not [call for call in calls if not any(re.fullmatch(each, call) for each in routes)]

    text = (REPOSITORY / page).read_text()
    settings = {name.upper() for name in Settings.model_fields} | {"URL"}
    assert not set(re.findall(r"\bANNEALED_(\w+)", text)) - settings

    makefile = (REPOSITORY / "Makefile").read_text()
    targets = [line.split()[1] for line in lines if line.startswith("make ")]
    assert not [target for target in targets if f"\n{target}:" not in makefile]


def test_alerts_parse_and_name_real_metrics():
    rules = [b.code for page in PAGES for b in blocks(page) if b.language == "yaml"]
    alerts = [alert for code in rules for alert in yaml.safe_load(code)]
    names = {name for alert in alerts for name in re.findall(r"annealed_\w+", alert["expr"])}
    assert names
    assert not [name for name in names if f'"{name}"' not in source("service")]


def test_benchmark_commands_name_real_modules_and_options():
    text = (REPOSITORY / BENCHMARKS).read_text().replace("\\\n", "")
    calls = re.findall(r"python -m (benchmarks[\w.]*)([^`\n#|]*)", text)
    assert calls
    for module, arguments in calls:
        path = REPOSITORY / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
        options = re.findall(r"--[\w-]+", arguments)
        assert not [each for each in options if f'"{each}"' not in source("benchmarks")], module


def test_the_guide_to_the_code_names_real_files_and_symbols():
    roots = [REPOSITORY / root for root in ("engine", "service", "migrations", "tests")]
    spans = code_spans("docs/architecture.md")
    paths = [span for span in spans if re.fullmatch(r"\w[\w/]*(/|\.py|\.js)", span)]
    files = " ".join(f"{each}/" for root in roots for each in root.rglob("*"))
    assert not [path for path in paths if f"/{path.rstrip('/')}/ " not in files]
    words = set(re.findall(r"\w+", source("engine") + source("service")))
    names = [span for span in spans if re.fullmatch(r"[\w.]+", span) and span not in paths]
    symbols = [name for name in names if re.search(r"[A-Z_]|\w\.", name)]
    assert not [name for name in symbols if not words >= set(name.split("."))]
