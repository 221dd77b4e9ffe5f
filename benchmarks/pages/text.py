"""The text of docs/benchmarks.md, and the README's section of figures."""

import re
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchmarks.pages import figures, targets

TEMPLATES = Path(__file__).parent
ROOT = TEMPLATES.parents[1]
README_SECTION = re.compile(r"(?<=^## How good it is\n\n).*?(?=^## )", re.DOTALL | re.MULTILINE)


def span(values: pd.Series, spec: str) -> str:
    """The least and the greatest, as in "2.1 to 2.7"."""
    return " to ".join(dict.fromkeys(format(each, spec) for each in (values.min(), values.max())))


def link(name: str, words: str = "data") -> str:
    return f"[{words}](../benchmarks/results/{name}.csv)"


def render() -> dict[Path, str]:
    """What each file should hold. A benchmark that has no data file is left out."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"f": format, "span": span}
    environment.globals |= {
        "figures": figures,
        "load": figures.load,
        "link": link,
        "recorded": figures.recorded(),
        "targets": targets.check(),
    }
    page, section = (
        environment.get_template(f"{name}.md.jinja").render() for name in ("benchmarks", "readme")
    )
    readme = README_SECTION.sub(lambda _: f"{section}\n", (ROOT / "README.md").read_text())
    return {ROOT / "docs" / "benchmarks.md": page, ROOT / "README.md": readme}
