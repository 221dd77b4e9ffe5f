"""Benchmark results as Markdown."""

from collections.abc import Iterable, Mapping, Sequence


def table(headers: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def records(rows: Iterable[Mapping[str, object]]) -> str:
    """A table with a column for every key that some row has."""
    rows = list(rows)
    headers = list(dict.fromkeys(key for row in rows for key in row))
    return table(headers, ([row.get(key, "") for key in headers] for row in rows)) if rows else ""
