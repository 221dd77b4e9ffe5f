"""A classifier as one C99 header that needs no heap, and no library beyond that of math.h."""

import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from string import Template

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.reading import NO_CATEGORY
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import CannotExport, InvalidSettings
from annealed_engine.export import c_functions
from annealed_engine.export.base import Export, Precision
from annealed_engine.export.c_body import Body
from annealed_engine.export.c_inputs import CodedInputs, Role
from annealed_engine.export.c_tables import Tables, c_type, declare_text
from annealed_engine.export.program import Program, build_program, encoding_program
from annealed_engine.features.encoding import Encoding

_REALS = {"double": np.float64, "single": np.float32}
_LONGEST_PREFIX = 40
"""With any suffix, an identifier keeps within the 63 characters that C99 tells apart."""
_FRAME_BYTES = 256
"""The stack allowed for loop counters, temporaries, saved registers and padding."""
_BOOLEAN_WORDS = len(b"true\0false\0")

_HEADER = """\
/* A classifier of the kind {kind}, exported by annealed. C99; {linking}.
 *
 *     {real} features[{P}_FEATURE_COUNT] = {{...}};
 *     float probabilities[{P}_CLASS_COUNT];
 *     const char *label = {p}_class_name({p}_predict(features, probabilities));
{notes} */
#ifndef {P}_CLASSIFIER_H
#define {P}_CLASSIFIER_H

#include <math.h>
#include <stdint.h>

#ifdef __FAST_MATH__
#error "-ffast-math would hide missing values and change the probabilities"
#endif

#define {P}_FEATURE_COUNT {feature_count}
#define {P}_CLASS_COUNT {class_count}
/* Read-only data, in bytes: the parameters, the names and the categories. */
#define {P}_CONSTANT_BYTES {constant_bytes}
/* Stack for one prediction, in bytes, apart from what the functions of math.h take. */
#define {P}_STACK_BYTES {stack_bytes}
{by_precision}

{functions}

/* Takes one row in its own units, with NAN for a missing value. Fills in the calibrated
 * probabilities and returns the class decided, which need not be the most probable; or -1
 * where the model's stored decision abstains. */
static inline int {p}_predict(
    const {real} features[{P}_FEATURE_COUNT], float probabilities[{P}_CLASS_COUNT])
{{
{body}
}}

#endif
"""
_BY_PRECISION = {
    "double": "typedef char {p}_needs_64_bit_double[sizeof(double) >= 8 ? 1 : -1];",
    "single": """\
/* The constants and the code of every function here, for a Cortex-M4F at -Os. An upper estimate. */
#define {P}_FLASH_BYTES {flash_bytes}
/* The stack, the features and the probabilities. Nothing else is written to. */
#define {P}_RAM_BYTES {ram_bytes}""",
}
_DATE_NOTES = {
    "double": "A date is seconds since 1970, in UTC.",
    "single": "A date takes two features, in UTC: whole days since 1970, then the day's seconds.",
}


class CHeader(Export):
    title = "C header"
    description = "C99 with no heap, for a microcontroller."
    suffixes = (".h", ".c")
    options = ("precision",)
    has_own_size = True

    def write(self, classifier: Classifier, name: str, precision: Precision) -> bytes:
        return to_c(classifier, name, precision).encode()

    def size(self, classifier: Classifier) -> int:
        """The bytes of constants in the header of either precision, whichever has more."""
        sizes = [_build_header(classifier, "double", "").constant_bytes]
        with suppress(CannotExport):
            sizes.append(_build_header(classifier, "single", "").constant_bytes)
        return max(sizes)

    def encoding_bytes(self, schema: Schema, encoding: Encoding, classes: Sequence[str]) -> int:
        inputs = CodedInputs(schema, np.float64)
        return _Header(encoding_program(encoding, inputs), inputs, classes, "").constant_bytes


def to_c(classifier: Classifier, name: str, precision: Precision = "double") -> str:
    """The header, in ASCII. Its identifiers start with `name`, made fit for C."""
    return _build_header(classifier, precision, _identifier(name)).text(classifier.kind, precision)


def _build_header(classifier: Classifier, precision: Precision, prefix: str) -> "_Header":
    if precision not in _REALS:
        detail = f"precision is double or single, not {precision!r}."
        raise InvalidSettings("invalid_request", detail)
    if precision == "single" and classifier.weight_bits is not None:
        classifier = classifier.rounded(classifier.weight_bits)
    inputs = CodedInputs(classifier.schema, _REALS[precision])
    return _Header(build_program(classifier, inputs), inputs, classifier.classes, prefix)


class _Header:
    """The parts of a header, which can be measured without writing its tables out."""

    def __init__(
        self, program: Program, inputs: CodedInputs, classes: Sequence[str], prefix: str
    ) -> None:
        self._inputs, self._prefix = inputs, prefix
        self._body = Body(program, f"{prefix}_" if inputs.real == np.float32 else None)
        self._features, self._classes = _terminated(inputs.number_names), _terminated(classes)
        self.constant_bytes = self._body.tables.nbytes
        self.constant_bytes += sum(map(len, self._features + self._classes)) + 2
        self._functions = [c_functions.MATHEMATICS[name] for name in self._body.own_functions]
        self._functions.append(c_functions.NAMES)
        self._lists = [_spelling_list([(Role.CATEGORY, x) for x in sorted(NO_CATEGORY)], True)]
        self._starts, self._start = Tables(), ""
        self._first = len(inputs.number_names) - len(inputs.categorical)
        if inputs.categorical:
            self._add_categories()

    def text(self, kind: str, precision: Precision) -> str:
        body, inputs = self._body, self._inputs
        stack_bytes = body.array_bytes + _FRAME_BYTES
        code_bytes = body.code_bytes + sum(each.code_bytes for each in self._functions)
        spellings = declare_text("spellings", [piece for each in self._lists for piece in each])
        functions = Template("\n\n".join(each.source for each in self._functions))
        facts = {
            "p": self._prefix,
            "P": self._prefix.upper(),
            "real": c_type(inputs.real),
            "feature_names": _indent(declare_text("names", self._features)),
            "class_names": _indent(declare_text("names", self._classes)),
            "tables": _indent("\n".join([spellings, *self._starts.declarations()])),
            "first": self._first,
            "start": self._start,
            "flash_bytes": self.constant_bytes + code_bytes,
            "ram_bytes": stack_bytes + 4 * (len(self._features) + len(self._classes)),
        }
        notes = [_DATE_NOTES[precision]] * any(c.type == "datetime" for c in inputs.schema.columns)
        if inputs.categorical:
            call = f"{self._prefix}_category(index, text)"
            notes.append(f"From index {self._first} on, a feature is {call}.")
        return _HEADER.format(
            **facts,
            kind=kind,
            linking="link with -lm" if precision == "double" else "it needs no library",
            notes=" *\n" * bool(notes) + "".join(f" * {note}\n" for note in notes),
            feature_count=len(self._features),
            class_count=len(self._classes),
            constant_bytes=self.constant_bytes,
            stack_bytes=stack_bytes,
            by_precision=_BY_PRECISION[precision].format(**facts),
            functions=functions.substitute(facts),
            body=body.text,
        )

    def _add_categories(self) -> None:
        for name, column in self._inputs.categorical.items():
            entries = self._inputs.spellings(name)
            self._lists.append(_spelling_list(entries, column.reading.keeps_case))
        *starts, total = accumulate(sum(map(len, each)) for each in self._lists)
        self._start = self._starts.vector(np.array(starts))(f"index - {self._first}")
        self.constant_bytes += total + 1 + self._starts.nbytes + _BOOLEAN_WORDS
        self._functions.append(c_functions.CATEGORY)


def _spelling_list(entries: Sequence[tuple[Role, str]], keeps_case: bool) -> list[bytes]:
    # No C string can match a spelling with a zero in it, but its code must still be counted.
    words = [(role, text.encode(errors="surrogatepass")) for role, text in entries]
    spelt = [bytes([role]) + (b"\xff" if b"\0" in word else word) + b"\0" for role, word in words]
    return [bytes([keeps_case]), *spelt, b"\0"]


def _terminated(names: Sequence[str]) -> list[bytes]:
    return [name.encode() + b"\0" for name in names]


def _indent(text: str) -> str:
    return textwrap.indent(text, "    ")


def _identifier(name: str) -> str:
    words = "_".join(re.findall("[a-z0-9]+", name.lower()))[:_LONGEST_PREFIX].rstrip("_")
    return words if words[:1].isalpha() else f"model_{words}".rstrip("_")
