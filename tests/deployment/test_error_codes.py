"""The codes that the source raises, the list of them, and the manual agree."""

import ast
import re

import annealed.errors  # noqa: F401  (defines the service's refusals)
from annealed.error_codes import ERROR_CODES
from annealed_engine.columns.reading import DOUBTS
from annealed_engine.errors import CannotExport, Refusal
from tests.journey import REPOSITORY

OF_THE_FRAMEWORK = {"bad_request", "method_not_allowed", "not_found"}


def names_of(kind):
    return {kind.__name__}.union(*map(names_of, kind.__subclasses__()))


def literals(node):
    if isinstance(node, ast.IfExp):
        return literals(node.body) | literals(node.orelse)
    if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "DOUBTS":
        return set(DOUBTS.values())
    return {node.value} if isinstance(node, ast.Constant) else set()


def raised_codes():
    refusals = names_of(Refusal) - names_of(CannotExport)
    codes = {*OF_THE_FRAMEWORK, CannotExport("It has one code, and is given none.").code}
    for path in [*REPOSITORY.glob("engine/**/*.py"), *REPOSITORY.glob("service/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            is_call = isinstance(node, ast.Call) and node.args
            if is_call and ast.unparse(node.func).rpartition(".")[2] in refusals:
                codes |= literals(node.args[0])
    return codes


def test_the_list_holds_the_codes_that_are_raised():
    raised, listed = raised_codes(), set(ERROR_CODES)
    where = "service/annealed/error_codes.py and docs/errors.md"
    assert not raised - listed, f"Add {sorted(raised - listed)} to {where}."
    assert not listed - raised, f"Nothing raises {sorted(listed - raised)}: remove from {where}."


def test_the_manual_explains_each_code():
    rows = re.findall(r"^\| (`.*?`) \|", (REPOSITORY / "docs/errors.md").read_text(), re.M)
    explained, listed = set(re.findall(r"`(\w+)`", "".join(rows))), set(ERROR_CODES)
    assert not listed - explained, f"Add {sorted(listed - explained)} to a row of docs/errors.md."
    assert not explained - listed, f"Remove {sorted(explained - listed)} from docs/errors.md."
