"""Rewrites docs/benchmarks.md, its charts and the README's figures from the data files.

python -m benchmarks.pages
"""

from benchmarks.pages import charts, text


def main() -> None:
    for path, content in text.render().items():
        path.write_text(content)
    charts.draw_all(text.ROOT / "docs" / "images")


if __name__ == "__main__":
    main()
