"""TOML files as people type and save them."""

import pytest

from barsmith import InputError
from barsmith.core.text_files import read_toml
from barsmith.market.symbols import find_symbol

YEN = 'name = "USDJPY"\ndigits = 3\ncontract_size = 1000\nprofit_currency = "jpy"\nspread = 5\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("folder", ["José", "€", "Müller"])
def test_text_keeps_its_letters(tmp_path, encoding, folder):
    (file := tmp_path / "a.toml").write_text(f"path = 'C:\\{folder}\\trades.csv'\n", encoding, newline="\r\n")
    assert read_toml(file) == {"path": f"C:\\{folder}\\trades.csv"}


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        (r'histories = "C:\temp\trades.csv"', "single quotes"),
        (r"""histories = ['a.csv', "b.csv", "C:\Users\c.csv"]""", "single quotes"),
        ("mode = \u201crisk\u201d", "straight quotes"),
        ("risk =\u00a00.5", "no-break space"),
        ("risk = 0,5", "decimal point"),
        ("size = 100 000", "thousands mark"),
        ("risk = .5", "zero before"),
        ("mode = risk", "in quotes"),
        ("both_sides = True", "lower case"),
    ],
)
def test_a_slip_is_refused_with_its_line_and_cure(tmp_path, line, cure):
    (file := tmp_path / "a.toml").write_text(f"gamma = 0.9\n{line}\n", "utf-8")
    with pytest.raises(InputError, match=f"line 2.*{cure}"):
        read_toml(file)


def test_backslashes_that_are_meant_are_kept(tmp_path):
    (file := tmp_path / "a.toml").write_text(
        r"""paths = ["C:\\temp", "Jos\u00e9", 'C:\b']  # not "C:\temp"."""
    )
    assert read_toml(file) == {"paths": ["C:\\temp", "José", "C:\\b"]}


def test_a_symbol_file_named_by_notepad_with_currencies_in_lower_case(tmp_path):
    (file := tmp_path / "USDJPY.toml.txt").write_text(YEN + 'base_currency = "usd"')
    symbol = find_symbol(str(file))
    assert (symbol.contract_size, symbol.base_currency, symbol.profit_currency) == (1000, "USD", "JPY")


def test_a_fault_in_a_symbol_names_the_file_and_the_setting(tmp_path):
    (file := tmp_path / "yen.toml").write_text(YEN + "comission = 7")
    with pytest.raises(InputError, match=r"yen\.toml: Unknown setting 'comission'; did you mean"):
        find_symbol(str(file))
