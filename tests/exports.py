"""Run exports as their users would, from rows by column name to labels and probabilities."""

import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

STRICT = (
    "-std=c99 -pedantic-errors -Wall -Wextra -Werror -Wconversion -Wdouble-promotion -Wshadow "
    "-Wfloat-equal -Wvla -Wcast-qual -Wstrict-prototypes -Os -fno-inline -fstack-usage"
)
CORTEX = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16"
EMULATOR = "qemu-system-arm -M mps2-an386 -nographic -semihosting -kernel"
# Every function of the header, so that the object's size is that of the header.
WRAPPER = r"""
#include "model.h"
#include "model.h"

const int feature_count = MY_MODEL_FEATURE_COUNT, class_count = MY_MODEL_CLASS_COUNT;
const char *feature_name(int index) { return my_model_feature_name(index); }
const char *class_name(int index) { return my_model_class_name(index); }
int predict(const REAL *row, float *shares) { return my_model_predict(row, shares); }
"""
CATEGORY = "REAL category(int index, const char *text) { return my_model_category(index, text); }"
# A cell is `n` and a number, or `c`, a category and a zero.
CALLER = r"""
#include <stdio.h>

extern const int feature_count, class_count;
const char *feature_name(int index), *class_name(int index);
int predict(const REAL *row, float *shares);
REAL category(int index, const char *text) __attribute__((weak));

int main(void)
{
    static REAL row[10000];
    static float shares[1000];
    static char text[10000];
    FILE *in = fopen("rows", "rb"), *out = fopen("answers", "wb");
    for (int i = 0, kind; (kind = getc(in)) != EOF; i = (i + 1) % feature_count) {
        if (kind == 'n' && fread(row + i, sizeof *row, 1, in) != 1) return 1;
        for (char *end = text; kind == 'c' && (*end++ = (char)getc(in));) {}
        if (kind == 'c') row[i] = category(i, text);
        if (i + 1 < feature_count) continue;
        fprintf(out, "%s%c", class_name(predict(row, shares)), 0);
        for (int j = 0; j < class_count; j++) fprintf(out, "%.9g%c", (double)shares[j], 0);
    }
    for (int i = 0; i < feature_count; i++) fprintf(out, "%s%c", feature_name(i), 0);
    return fclose(out);
}

#ifdef __ARM_ARCH_7EM__
void _start(void);
static void reset(void)
{
    *(volatile unsigned *)0xE000ED88 |= 15u << 20; /* Turn the floating-point unit on. */
    _start();
}
__attribute__((section(".vectors"))) void *vectors[] = {(void *)0x20010000, reset};
#endif
"""


def run_onnx(model, rows):
    """A date in a row is in seconds."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names, inputs = (
        json.loads(session.get_modelmeta().custom_metadata_map["features"]),
        session.get_inputs(),
    )
    if all(each.type == "tensor(double)" for each in inputs):
        feed = {"features": _matrix(rows, names)}
    else:
        feed = {
            each.name: _matrix(rows, [name])
            if each.type == "tensor(double)"
            else np.array([row[name] or "" for row in rows], object).reshape(-1, 1)
            for each, name in zip(inputs, names, strict=True)
        }
    labels, probabilities = session.run(["label", "probabilities"], feed)
    return labels.tolist(), probabilities


def run_c(header, rows, folder, on_cortex=False):
    """Also holds the header to strict C99, and to the stack that it states.

    A date in a row is in seconds, and a string is a category.
    """
    compiler = CORTEX.split() if on_cortex else ["gcc"]
    for program in [compiler[0], *EMULATOR.split()[:on_cortex]]:
        if shutil.which(program) is None:
            pytest.skip(f"{program} is not installed")
    prefix, real = re.search(r"int (\w+)_predict\(\s*const (\w+)", header).groups()
    wrapper = WRAPPER + CATEGORY * (f"{prefix}_category" in header)
    (folder / "model.h").write_text(header, "ascii")
    (folder / "main.c").write_text(CALLER)
    (folder / "model.c").write_text(
        wrapper.replace("my_model", prefix).replace("MY_MODEL", prefix.upper()) + "\n"
    )

    def build(*arguments):
        subprocess.run([*compiler, f"-DREAL={real}", *arguments], cwd=folder, check=True)

    strict = STRICT.replace("-fno-inline", "") if on_cortex else STRICT
    build(*strict.split(), "-c", "model.c")
    board = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"] * on_cortex
    build(*board, "main.c", "model.o", "-o", "main", "-lm")
    stacks = re.findall(r"predict\S*\t(\d+)", (folder / "model.su").read_text())
    assert sum(map(int, stacks)) <= stated_bytes(header, "STACK")

    def call(sent):
        (folder / "rows").write_bytes(sent)
        command = [*EMULATOR.split() * on_cortex, folder / "main"]
        subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, check=True, timeout=300)
        return (folder / "answers").read_bytes().decode().split("\0")[:-1]

    names = call(b"")
    fields = call(b"".join(_cells(row, names, real) for row in rows))[: -len(names)]
    answers = np.array(fields, object).reshape(len(rows), -1)
    return answers[:, 0].tolist(), answers[:, 1:].astype(float)


def _cells(row, names, real):
    cells = []
    for name in dict.fromkeys(names):
        if isinstance(value := row[name], str):
            cells.append(b"c" + value.encode() + b"\0")
            continue
        number = np.nan if value is None else value
        with np.errstate(over="ignore"):
            numbers = np.array(divmod(number, 86_400) if names.count(name) > 1 else [number])
            cells += [b"n" + each.tobytes() for each in numbers.astype(real[0])]
    return b"".join(cells)


def cortex_sizes(folder):
    """Of the header that `run_c` last compiled: its code, its constants and what it writes to."""
    listed = subprocess.check_output(["arm-none-eabi-size", "-A", folder / "model.o"], text=True)
    sections = re.findall(r"^\.(\w+)\S* +(\d+)", listed, re.MULTILINE)
    return tuple(
        sum(int(size) for name, size in sections if name in wanted)
        for wanted in (["text"], ["rodata"], ["data", "bss"])
    )


def stated_bytes(header, what):
    return int(re.search(rf"_{what}_BYTES (\d+)", header)[1])


def _matrix(rows, names):
    return np.array([[row[name] for name in names] for row in rows], float).reshape(-1, len(names))
