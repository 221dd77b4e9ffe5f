"""What the spellings in a table say of each column's type and reading."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from annealed_engine.columns.conventions import allowed, proved
from annealed_engine.columns.inference.calendar import place_years
from annealed_engine.columns.inference.evidence import Evidence
from annealed_engine.columns.names import quote
from annealed_engine.columns.options import ReadingOptions, for_column
from annealed_engine.columns.reading import CONVENTIONS, DOUBTS, DURATION, ColumnType, Convention
from annealed_engine.columns.table import Profile
from annealed_engine.errors import Notice

_STRAY_SHARE = 0.1
"""Of cells that may be unreadable among numbers or dates; more only if they are a few words."""
_CODE_SHARE = 0.005
"""Fewer cells than this that look like codes are slips among numbers."""
_YEAR_FIRST_COST_RATIO = 3
"""A two-digit year may come first only if the other reading's years cost this many times more."""
_ADVICE = {
    "numeric": 'Give the option "decimal": "." or ",".',
    "datetime": 'Give the option "date_order": "dmy", "mdy" or "ymd".',
}


class TypeChooser:
    """Chooses each column's type and reading. `delimiter` is `None` unless the file was text."""

    def __init__(
        self, evidence: Mapping[str, Evidence], options: ReadingOptions, delimiter: str | None
    ) -> None:
        self._evidence, self._options, self._delimiter = evidence, options, delimiter
        # A column can vouch for the others' conventions only if its own type is beyond doubt.
        self._shown = {
            proved([each for each in conventions if each not in own.against])
            for own in evidence.values()
            if not own.wordy and own.counts["word"] <= _STRAY_SHARE * own.counts.total()
            for conventions in CONVENTIONS.values()
            if not (own.list_ends and own.lists_ascend)
        }

    def column(self, name: str) -> Profile:
        """The column's type and reading, with nothing yet counted."""
        evidence = self._evidence[name]
        declared = (self._options.types or {}).get(name)
        column = Profile(
            name, declared or self._type(name), evidence.reading, declared=bool(declared)
        )
        if column.type == "datetime" and evidence.counts["date"] < _numbers(evidence):
            column = replace(column, type="numeric")  # Their range will tell what they count.
        if column.type == "numeric":
            return self._as_numbers(column, evidence)
        if column.type == "datetime":
            return self._as_dates(column, evidence)
        keeps_zeros = _is_padded_code(evidence) or has_lettered_codes(evidence)
        return replace(column, reading=replace(column.reading, keeps_zeros=keeps_zeros))

    def _type(self, name: str) -> ColumnType:
        """The type that the spellings suggest. Text is told from categories later."""
        evidence = self._evidence[name]
        counts, traits = evidence.counts, evidence.traits
        present = counts.total() - counts["missing"]
        if evidence.wordy or not present or _is_padded_code(evidence) or self._is_lists(name):
            return "categorical"
        # Digits with a leading zero are numbers only in the company of fractions.
        has_fractions = not {".", ","}.isdisjoint([*evidence.against, *evidence.doubtful])
        numbers = _numbers(evidence) if has_fractions or not counts["code"] else 0
        limits = traits["limit"] if numbers else 0
        numbers, dates, words = numbers + limits, counts["date"], counts["word"] - limits
        if traits["duration"] and traits["duration"] + traits["clock"] == dates > numbers:
            numbers, dates = numbers + dates, 0
        count = max(numbers, dates)
        few_words = (
            len(evidence.words) <= 3
            and count + words == present
            and (count >= words or not any("1" in word for word in evidence.words))
        )
        if count and (few_words or present - count <= _STRAY_SHARE * present):
            return "numeric" if numbers > dates else "datetime"
        return "categorical"

    def _is_lists(self, name: str) -> bool:
        """Whether cells such as `1,4` are ticked boxes, since nothing else shows decimal commas."""
        evidence = self._evidence[name]
        if not evidence.lists_ascend or for_column(self._options.decimal, name):
            return False
        has_decimal_commas = self._delimiter == ";" or "," in self._shown
        is_pairs = bool(evidence.list_ends - {5}) and not has_decimal_commas  # 1,5 is a half
        return is_pairs or bool(evidence.traits["long_list"] and evidence.traits["listed"])

    def _as_numbers(self, column: Profile, evidence: Evidence) -> Profile:
        doubtful = {mark: cell for mark, cell in evidence.doubtful.items() if mark != "date"}
        against = {mark: cell for mark, cell in evidence.against.items() if mark in ".,"}
        # No program writes an idle zero, so without one the points may all be true numbers'.
        is_pointed = evidence.has_fractions and not evidence.has_idle_zero
        decimal = for_column(self._options.decimal, column.name)
        if is_pointed and "," not in doubtful and (decimal or doubtful or "," in against):
            decimal = "."  # Text such as "7,5" beside them speaks for itself.
        elif is_pointed and "." in doubtful:
            against[","] = doubtful["."]
        allows: Sequence[Convention] = [decimal] if decimal else ()
        if not decimal and (against or doubtful):
            allows = allowed(column, against, _ADVICE["numeric"])
            decimal = proved(allows) or self._likely_mark(doubtful)
            if evidence.has_fractions and decimal == ".":
                allows = ["."]
            if decimal is None:
                mark, cell = next(iter(doubtful.items()))
                fault = f"the {'comma' if mark == ',' else 'point'} in {quote(cell)} may mark "
                return _in_doubt(column, f"{fault}decimals or thousands")
        grouped = any(mark != decimal for mark in doubtful) or bool(evidence.traits["grouped"])
        reading = column.read_by(decimal, grouped=grouped, unit=_unit(column, evidence)).reading
        decimals = {places for _, places in evidence.sizes if places}
        respelled = evidence.has_idle_zero and len(decimals) > 1
        return replace(column, reading=reading, allows=tuple(allows), respelled=respelled)

    def _likely_mark(self, doubtful: Mapping[str, str]) -> Convention | None:
        """The decimal mark of a column with only `1,234` or `1.234`, by the rest of the file."""
        shown = self._shown & {".", ","}
        if "," not in doubtful and (self._delimiter is None or "." in shown):
            return "."
        if len(shown) == 1:
            # Between commas, a point may be a program's beside a person's quoted "7,5".
            return shown.pop() if "," in doubtful or self._delimiter == ";" else None
        is_usual = self._delimiter == "," or (self._delimiter != ";" and "," not in doubtful)
        return "." if is_usual and not shown else None

    def _as_dates(self, column: Profile, evidence: Evidence) -> Profile:
        allows: Sequence[Convention] = ()
        if order := for_column(self._options.date_order, column.name):
            allows = [order]
        elif evidence.traits["ordered"]:
            allows = allowed(column, evidence.against, _ADVICE["datetime"])
            order, shown = proved(allows), self._shown & set(allows)
            if order is None and "date" in evidence.doubtful and len(shown) == 1:
                order = shown.pop()
            if "ymd" in allows[1:] and evidence.short_years["ymd"]:
                _, cost, is_ahead = place_years(evidence.short_years[allows[0]])
                if _YEAR_FIRST_COST_RATIO * place_years(evidence.short_years["ymd"])[1] < cost:
                    if not is_ahead:
                        return _in_doubt(column, "the year may be first or last")
                    order, allows = "ymd", ["ymd", *allows[:-1]]
            if order is None and "date" in evidence.doubtful:
                fault = f"{quote(evidence.doubtful['date'])} may have the day or the month first"
                return _in_doubt(column, fault)
        zones = evidence.units["date"]
        read = column.read_by(order, unit=min(zones) if len(zones) == 1 else None)
        if years := evidence.short_years[order or "dmy"]:
            read = read.read_by(first_year=place_years(years)[0])
        return replace(column, reading=read.reading, allows=tuple(allows))


def _numbers(evidence: Evidence) -> int:
    return evidence.counts["number"] + evidence.counts["code"]


def _is_padded_code(evidence: Evidence) -> bool:
    """Whether `038.11` is a code. Numbers that are padded have one length, or as many decimals."""
    is_common = evidence.traits["padded"] > _CODE_SHARE * evidence.sizes.total()
    return is_common and all(len({size[part] for size in evidence.sizes}) > 1 for part in (0, 1))


def has_lettered_codes(evidence: Evidence) -> bool:
    """Whether codes such as `V45` stand among mostly digits, too often to be slips."""
    return _numbers(evidence) >= evidence.traits["lettered"] > _CODE_SHARE * _numbers(evidence)


def _unit(column: Profile, evidence: Evidence) -> str | None:
    traits, units = evidence.traits, evidence.units["number"]
    if (traits["duration"] or traits["clock"]) and evidence.counts["date"] > _numbers(evidence):
        return DURATION
    # A bare amount is in its column's currency, but 15 beside 12% may be 15 or 0.15.
    units = units | {""} if not units or ("%" in units and traits["bare"]) else units
    return min(units) if len(units) == 1 else None


def _in_doubt(column: Profile, fault: str) -> Profile:
    detail = (
        f"In column {quote(column.name)}, {fault}, and nothing in the table settles which. A model "
        f"reads it by its own convention, but training cannot. {_ADVICE[column.type]} It goes "
        "with an upload, or with a concat of this one dataset."
    )
    return replace(column, type="categorical", doubt=Notice(DOUBTS[column.type], detail))
