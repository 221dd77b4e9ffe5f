"""The pages of the manual, as Markdown: their code blocks, code spans, links and headings."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.journey import REPOSITORY

PAGES = sorted(
    path.relative_to(REPOSITORY).as_posix()
    for path in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
)
BENCHMARKS = "docs/benchmarks.md"


@dataclass(frozen=True)
class Block:
    """A code block. An indented one, such as a formula, has no language."""

    place: str
    language: str | None
    code: str


@cache
def parse(page):
    return MarkdownIt().enable("table").parse((REPOSITORY / page).read_text())


def blocks(page):
    return [
        Block(f"{page}:{each.map[0] + 1}", each.info if each.markup else None, each.content)
        for each in parse(page)
        if each.type in ("fence", "code_block")
    ]


def inline(page, *types):
    return [child for each in parse(page) for child in each.children or () if child.type in types]


def code_spans(page):
    return [each.content for each in inline(page, "code_inline")]


def links(page):
    return [
        each.attrGet("href") or each.attrGet("src") for each in inline(page, "link_open", "image")
    ]


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    headings = [text for each, text in pairwise(parse(page)) if each.type == "heading_open"]
    titles = ["".join(part.content for part in each.children) for each in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
