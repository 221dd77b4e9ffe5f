"""The refusals that readers share: of a faulty file, and of one that passes a limit."""

from annealed.errors import Invalid, TooLarge
from annealed.settings import Settings


def malformed(line: int, fault: str) -> Invalid:
    return Invalid("malformed_file", f"The file cannot be read at line {line}: {fault}")


def half_a_surrogate() -> Invalid:
    return Invalid("invalid_value", "The table holds half of a surrogate pair.")


def no_rows() -> Invalid:
    return Invalid("empty_table", "The table is empty: it has no rows of data.")


def limit_text(settings: Settings, setting: str) -> str:
    return f"The limit is {getattr(settings, setting):,} (ANNEALED_{setting.upper()})."


def check_width(width: int, settings: Settings) -> None:
    if width > settings.max_columns:
        raise Invalid(
            "too_many_columns",
            f"The table has {width:,} columns or more. {limit_text(settings, 'max_columns')}",
        )


def cell_too_long(where: str, settings: Settings) -> Invalid:
    return Invalid(
        "cell_too_long",
        f"A cell in {where} has too many characters. {limit_text(settings, 'max_cell_length')}",
    )


def too_deep(where: str, settings: Settings) -> Invalid:
    detail = f"{where} has too many levels of nesting. {limit_text(settings, 'max_json_depth')}"
    return Invalid("json_too_deep", detail)


def check_unpacked(size: int, settings: Settings, setting: str = "max_unpacked_bytes") -> None:
    if size > getattr(settings, setting):
        detail = f"Unpacked, the file has too many bytes. {limit_text(settings, setting)}"
        raise TooLarge("unpacked_too_large", detail)
