"""A classifier as one C99 header that needs no heap and nothing beyond math.h."""

import re
import string
from collections.abc import Sequence

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.names import quote
from annealed_engine.errors import CannotExport
from annealed_engine.export.c_body import Body
from annealed_engine.export.program import describe

# What C99 obliges a compiler to take.
_LONGEST_STRING = 4095
_LONGEST_PREFIX = 40
_POINTER_BYTES = 8
# Loop counters, temporaries, saved registers and padding.
_FRAME_BYTES = 256
# A question mark could start a trigraph, and an asterisk end a comment pasted around the line.
_PLAIN = frozenset(f"{string.ascii_letters}{string.digits} _-+.,:;()[]<>=/%&#@!'".encode())

_HEADER = """\
/* A classifier of the kind {kind}, exported by annealed. C99; link with -lm.
 *
 *     double features[{PREFIX}_FEATURE_COUNT] = {{...}};
 *     float probabilities[{PREFIX}_CLASS_COUNT];
 *     const char *label = {prefix}_class_name({prefix}_predict(features, probabilities));
 */
#ifndef {PREFIX}_CLASSIFIER_H
#define {PREFIX}_CLASSIFIER_H

#include <math.h>

#ifdef __FAST_MATH__
#error "-ffast-math would hide missing values and change the probabilities"
#endif
typedef char {prefix}_needs_64_bit_double[sizeof(double) >= 8 ? 1 : -1];

#define {PREFIX}_FEATURE_COUNT {feature_count}
#define {PREFIX}_CLASS_COUNT {class_count}
/* Read-only data, in bytes: the parameters and the names. */
#define {PREFIX}_CONSTANT_BYTES {constant_bytes}
/* Stack for one prediction, in bytes, apart from what the functions of math.h take. */
#define {PREFIX}_STACK_BYTES {stack_bytes}

/* The column that goes at each index of the features, in UTF-8. */
static inline const char *{prefix}_feature_name(int index)
{{
    static const char *const names[{PREFIX}_FEATURE_COUNT] = {{
{feature_names}
    }};
    return names[index];
}}

/* The label of each class, in UTF-8. */
static inline const char *{prefix}_class_name(int index)
{{
    static const char *const names[{PREFIX}_CLASS_COUNT] = {{
{class_names}
    }};
    return names[index];
}}

/* Takes one row in its own units, with NAN for a missing value. Fills in the calibrated
 * probabilities and returns the class decided, which need not be the most probable. */
static inline int {prefix}_predict(
    const double features[{PREFIX}_FEATURE_COUNT], float probabilities[{PREFIX}_CLASS_COUNT])
{{
{body}
}}

#endif
"""


def to_c(classifier: Classifier, name: str) -> str:
    """The header, in ASCII. Its identifiers start with `name`, made fit for C."""
    program = describe(classifier, "C", ["numeric"])
    body, prefix = Body(program), _identifier(name)
    names = [*program.number_names, *classifier.classes]
    name_bytes = sum(len(each.encode()) + 1 + _POINTER_BYTES for each in names)
    return _HEADER.format(
        kind=classifier.kind,
        prefix=prefix,
        PREFIX=prefix.upper(),
        feature_count=len(program.number_names),
        class_count=len(classifier.classes),
        constant_bytes=body.constant_bytes + name_bytes,
        stack_bytes=body.array_bytes + _FRAME_BYTES,
        feature_names=_strings(program.number_names),
        class_names=_strings(classifier.classes),
        body=body.text,
    )


def _identifier(name: str) -> str:
    words = "_".join(re.findall("[a-z0-9]+", name.lower()))[:_LONGEST_PREFIX].rstrip("_")
    return words if words[:1].isalpha() else f"model_{words}".rstrip("_")


def _strings(texts: Sequence[str]) -> str:
    return ",\n".join(f'        "{_escape(text)}"' for text in texts)


def _escape(text: str) -> str:
    encoded = text.encode()
    if len(encoded) > _LONGEST_STRING:
        raise CannotExport(
            "cannot_export",
            f"The name {quote(text)} is longer than the {_LONGEST_STRING:,} bytes of a C99 string.",
        )
    return "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in encoded)
