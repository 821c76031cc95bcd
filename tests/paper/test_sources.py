"""What must be true of the tier notebooks and of the prose's templates."""

import ast
import re

import nbformat
import pytest
from helpers.toy_study import REPOSITORY

from paperlib.paper.build import NOTEBOOKS

BOOKS = {path.stem: nbformat.read(path, 4) for path in (REPOSITORY / "nbs" / "tiers").glob("*.ipynb")}
# The level of the intervals, and the two ends of a scale. Digits within a name, such as M20, are no number.
DEFINITIONS = {"95", "0", "1"}


def code(book):
    return "\n".join(cell.source for cell in book.cells if cell.cell_type == "code")


def templates(source):
    """The strings that are given to `say` or `sentence`, or that hold a field to fill."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and re.search(r"\b(say|sentence)$", ast.unparse(node.func)):
            yield from (each.value for each in ast.walk(node.args[0]) if isinstance(each, ast.Constant))
        if isinstance(node, ast.Assign) and re.match(
            r"\(?(template|opening)\b", ast.unparse(node.targets[0])
        ):
            yield from (each.value for each in ast.walk(node.value) if isinstance(each, ast.Constant))


def typed_numbers(source):
    words = " ".join(map(str, templates(source)))
    return set(re.findall(r"(?<![\w.])\d+(?:[.,]\d+)*", words)) - DEFINITIONS


def test_the_search_finds_a_typed_number():
    assert typed_numbers('part.say("M20 gets 0.94 on 765 items at 1.")') == {"0.94", "765"}


def test_no_number_in_the_prose_is_typed():
    modules = REPOSITORY.glob("paperlib/paper/*.py")
    sources = [path.read_text() for path in modules] + [code(book) for book in BOOKS.values()]
    assert sum(len(list(templates(source))) for source in sources) > 30
    assert set().union(*map(typed_numbers, sources)) == set()


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_tier_notebook_has_parameters_and_exports_nothing(name):
    assert set(BOOKS) == set(NOTEBOOKS)
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in BOOKS[name].cells) == 1
    assert not re.search(r"#\s*\|", code(BOOKS[name]))
