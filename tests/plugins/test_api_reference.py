"""docs/api.md lists every public name and member, and none that is gone."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from barsmith.policy.columns import ACCOUNT_FEATURES, ACTION_COLUMNS

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
MODULES = ["barsmith", "barsmith.learn", "barsmith.policy", "barsmith.sim", "barsmith.testing"]
INTERNAL = {"Sizing": {"is_level"}}


def sections(text, level):
    """The text under each heading of this level. The key "" holds what comes before the first."""
    first, *rest = re.split(rf"^{'#' * level} `?(.*?)`?\n", text, flags=re.MULTILINE)
    return {"": first} | dict(zip(rest[::2], rest[1::2], strict=True))


def listed(text):
    """The names in the first column of a table."""
    cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`(\w+)[^`]*`", cell)}


def members(kind):
    assigned = re.findall(r"^ +((?:self\.\w+(?:, )?)+)(?::.*?)? = ", inspect.getsource(kind), re.MULTILINE)
    names = {*vars(kind), *inspect.get_annotations(kind), *re.findall(r"self\.(\w+)", " ".join(assigned))}
    return {name for name in names if not name.startswith("_")} - INTERNAL.get(kind.__name__, set())


@pytest.mark.parametrize("name", MODULES)
def test_it_lists_every_public_name_and_the_members_of_its_classes(name):
    module, parts = import_module(name), sections(sections(PAGE, 2)[name], 3)
    classes = {title for title in parts if title.isidentifier()}
    assert listed(parts[""]) | classes == set(module.__all__)
    for title in classes:
        assert listed(parts[title]) == members(getattr(module, title)), title


def test_it_lists_the_columns_of_an_action_and_of_the_account():
    parts = sections(PAGE, 3)
    assert listed(parts["Named columns"]) <= set(dir(import_module("barsmith.policy.columns")))
    assert listed(parts["An action"]) == set(ACTION_COLUMNS)
    assert listed(parts["The account"]) == set(ACCOUNT_FEATURES)
