"""The versions that pip may pick work together, and the manual names the same ones."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
ADMITTED = {"python": SpecifierSet(PROJECT["requires-python"])} | {
    each.name: each.specifier
    for each in map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["metatrader"])
}


@pytest.mark.parametrize(
    ("package", "good", "bad"),
    [
        ("python", "3.14.2", "3.15.0"),  # no onnxruntime-gpu and no MetaTrader5
        ("MetaTrader5", "5.0.4682", "5.0.4424"),  # NumPy 1
        ("onnxruntime-gpu", "1.27.0", "1.26.0"),  # CUDA 12
    ],
)
def test_builds_that_cannot_work_are_not_admitted(package, good, bad):
    assert good in ADMITTED[package] and bad not in ADMITTED[package]


def test_the_readme_names_the_pythons_that_can_install():
    minors = [minor for minor in range(30) if f"3.{minor}" in ADMITTED["python"]]
    assert f"Python 3.{minors[0]} to 3.{minors[-1]}" in (ROOT / "README.md").read_text("utf-8")


def test_the_gpu_instructions_end_with_a_cuda_torch_that_barsmith_admits():
    """pip would replace a torch out of range with the CPU build, and keep a CPU build that is in range."""
    page = (ROOT / "docs/limits.md").read_text("utf-8")
    [command] = re.findall(r"^python -m pip install .*torch.*", page, re.MULTILINE)
    assert Requirement(re.search(r'"(torch.*?)"', command)[1]).specifier == ADMITTED["torch"]
    assert "--force-reinstall" in command and re.search(r"--index-url \S+/cu13\d$", command)
