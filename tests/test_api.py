"""`paperlib.NAME` is the object that its module defines, imported when first used."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import paperlib

PACKAGE = Path(paperlib.__file__).parent
HEAVY = {"torch", "pandas", "numpy", "matplotlib", "google.genai", "openai"}


def loaded_by(code):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    return HEAVY & set(output.splitlines()[-1].split())


@pytest.mark.parametrize(
    "code", ["import paperlib; dir(paperlib)", "from paperlib.cli.main import main; main(['--help'])"]
)
def test_importing_and_asking_for_help_load_nothing_heavy(code):
    assert loaded_by(code) == set()


def test_no_name_needs_torch_or_a_judges_sdk_to_be_imported():
    assert loaded_by("from paperlib import *") == {"pandas", "numpy", "matplotlib"}


def test_the_protocols_are_at_the_top_level():
    assert {"evaluate", "summarise", "eit", "bws_auto", "esd_split", "judge"} <= set(dir(paperlib))


def test_type_checkers_see_the_same_names_at_their_real_homes():
    tree = ast.parse((PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    (typed,) = (node.body for node in tree.body if isinstance(node, ast.If))
    homes = {alias.asname: node.module for node in typed for alias in node.names}
    assert sorted(homes) == dir(paperlib) == paperlib.__all__
    for name, home in homes.items():
        assert getattr(paperlib, name) is getattr(import_module(home), name)
        assert getattr(paperlib, name).__module__ == home


def test_no_module_hides_a_name():
    assert not {path.stem for path in PACKAGE.iterdir()} & set(dir(paperlib))


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="evalute"):
        _ = paperlib.evalute
