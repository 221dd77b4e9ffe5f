"""The functions that a header holds beside its model. `$p` is its prefix, and `$real` its float."""

from typing import NamedTuple

from annealed_engine.export.c_inputs import Role


class Function(NamedTuple):
    """A piece of C, and the bytes that it compiles to for a Cortex-M4F at -Os, rounded up."""

    code_bytes: int
    source: str


# Those of a C library take kilobytes, and some compute in double precision.
MATHEMATICS = {
    "fmin": Function(
        0, "static inline float ${p}_fminf(float a, float b) { return a < b ? a : b; }"
    ),
    "fmax": Function(
        0, "static inline float ${p}_fmaxf(float a, float b) { return a > b ? a : b; }"
    ),
    "exp": Function(
        120,
        """\
/* For x from -40 to 0: a short series, times a power of one half. */
static inline float ${p}_expf(float x)
{
    int halvings = (int)(0.5f - x * 1.442695f);
    const float rest = x + (float)halvings * 0.6931472f;
    float sum = 1, half = 0.5f;
    for (int k = 7; k > 0; k--) sum = 1 + sum * rest / (float)k;
    for (; halvings > 0; halvings >>= 1, half *= half) {
        if (halvings & 1) sum *= half;
    }
    return sum;
}""",
    ),
    "tanh": Function(
        80,
        """\
static inline float ${p}_tanhf(float x)
{
    const float size = x < 0 ? -x : x, e = ${p}_expf(size < 20 ? -2 * size : -40);
    return (x < 0 ? e - 1 : 1 - e) / (1 + e);
}""",
    ),
    "sin": Function(
        100,
        """\
/* For x from 0 to 3 pi. */
static inline float ${p}_sinf(float x)
{
    float sum = 1;
    if (x > 3.1415927f) x -= 6.2831853f;
    for (int k = 18; k > 0; k -= 2) sum = 1 - sum * x * x / (float)(k * (k + 1));
    return sum * x;
}""",
    ),
}

NAMES = Function(
    120,
    """\
static inline const char *${p}_nth_name(const uint8_t *names, int index)
{
    for (; index > 0; names++) index -= *names == 0;
    return (const char *)names;
}

/* The column that goes at each index of the features, in UTF-8. */
static inline const char *${p}_feature_name(int index)
{
$feature_names
    return ${p}_nth_name(names, index);
}

/* The label of each class, in UTF-8; empty for -1. */
static inline const char *${p}_class_name(int index)
{
$class_names
    return ${p}_nth_name(names, index < 0 ? ${P}_CLASS_COUNT : index);
}""",
)

# A list of spellings is a byte that says whether letter case counts, then a role and a string for
# each entry, and then a zero.
CATEGORY = Function(
    760,
    f"""\
/* The length of the white space, of any in Unicode, that the text starts with; or else 0. */
static inline int ${{p}}_space(const char *text)
{{
    long utf8 = 0;
    for (int length = 1; length <= 3 && *text; length++) {{
        utf8 = utf8 << 8 | (uint8_t)*text++;
        if ((utf8 >= 9 && utf8 <= 13) || (utf8 >= 28 && utf8 <= 32) || utf8 == 0xc285
            || utf8 == 0xc2a0 || utf8 == 0xe19a80 || (utf8 >= 0xe28080 && utf8 <= 0xe2808a)
            || utf8 == 0xe280a8 || utf8 == 0xe280a9 || utf8 == 0xe280af || utf8 == 0xe2819f
            || utf8 == 0xe38080) return length;
    }}
    return 0;
}}

/* The length of a word if the text starts with it, or else -1. */
static inline long ${{p}}_starts_with(
    const char *text, long length, const uint8_t *word, int keeps_case)
{{
    long at = 0;
    for (; word[at]; at++) {{
        const int own = at < length ? (uint8_t)text[at] : 0, small = own | 32;
        const int is_alike = !keeps_case && small >= 'a' && small <= 'z' && (own ^ word[at]) == 32;
        if (own != word[at] && !is_alike) return -1;
    }}
    return at;
}}

/* The text's code in a list of spellings: -1 if it has none, and -2 if it is missing. */
static inline long ${{p}}_look_up(const uint8_t *entry, const char *text, long length, long *prefix)
{{
    const int keeps_case = *entry++;
    long code = -1, longest = -1;
    int role = 0;
    *prefix = -1;
    while (*entry) {{
        long matched;
        if (*entry != {Role.ALIAS}) role = *entry;
        code += *entry < {Role.ALIAS};
        matched = ${{p}}_starts_with(
            text, length, entry + 1, keeps_case && role == {Role.CATEGORY});
        if (role != {Role.PREFIX} && matched == length) return role == {Role.MISSING} ? -2 : code;
        if (role == {Role.PREFIX} && matched > longest) {{
            longest = matched;
            *prefix = code;
        }}
        while (*entry++) {{}}
    }}
    return -1;
}}

/* Writes 03 and 3.0 as 3, and true as 1. Returns the length, or 0 for any other text. */
static inline long ${{p}}_loosen(const char *text, long length, char loose[40])
{{
    long at = *text == '+' || *text == '-', size = *text == '-', point = 0;
    const int is_true = ${{p}}_starts_with(text, length, (const uint8_t *)"true", 0) == length;
    if (is_true || ${{p}}_starts_with(text, length, (const uint8_t *)"false", 0) == length) {{
        loose[0] = is_true ? '1' : '0';
        return 1;
    }}
    if (length > 40 || at == length || text[at] < '0' || text[at] > '9') return 0;
    loose[0] = '-';
    while (text[at] == '0' && at + 1 < length && text[at + 1] >= '0' && text[at + 1] <= '9') at++;
    for (; at < length; at++) {{
        const int is_point = !point && (text[at] == '.' || text[at] == ',');
        if (!is_point && (text[at] < '0' || text[at] > '9')) return 0;
        if (is_point) point = size;
        loose[size++] = (char)(is_point ? '.' : text[at]);
    }}
    while (point && size > point && (loose[size - 1] == '0' || loose[size - 1] == '.')) size--;
    return size;
}}

/* What goes at this index of the features for a category, which is given in UTF-8. It is NAN for a
 * missing value, and -1 for a category of which the model knows nothing. */
static inline $real ${{p}}_category(int index, const char *text)
{{
$tables
    char loose[40];
    long length = 0, code, prefix;
    const uint8_t *list;
    if (!text || index < $first || index >= ${{P}}_FEATURE_COUNT) return ($real)NAN;
    list = spellings + $start;
    for (long at = 0; text[at];) {{
        const int space = ${{p}}_space(text + at);
        if (!space) length = ++at;
        else if (at) at += space;
        else text += space;
    }}
    if (${{p}}_look_up(spellings, text, length, &prefix) >= 0) return ($real)NAN;
    code = ${{p}}_look_up(list, text, length, &prefix);
    if (code == -1 && (length = ${{p}}_loosen(text, length, loose)) > 0) {{
        code = ${{p}}_look_up(list, loose, length, &prefix);
    }}
    return code == -2 ? ($real)NAN : ($real)(code < 0 ? prefix : code);
}}""",
)
