import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import barsmith
from barsmith import InputError, open_market
from barsmith.registry.trials import Trial
from barsmith.workflows.search_space import Choices, Range, parse_space

pytest.importorskip("optuna")


def test_a_search_resumes_finds_the_edge_and_never_sees_the_final_period(
    cli, fader, bars, bars_file, trainings
):
    command = ["tune", "fader", "--plugin", fader, "--bars", bars_file, "--name", "best", "--folds", 1]
    command += ["--search", "lag=2,13,20,25", "--trials", 10, "--jobs", 1, "--json"]
    trainings.with_suffix(".stop").touch()
    assert cli(*command).exit_code == 130
    trainings.with_suffix(".stop").unlink()
    run = cli(*command)
    result = json.loads(run.stdout)
    assert "were already trained" in run.stderr
    assert result["best_settings"] == {"lag": "2"} and result["overfitting_probability"] < 0.1
    assert (result["verdict"], result["trials"], len(result["search"])) == ("edge", 1, 10)
    assert any("Thirteen is unlucky" in note for note in result["notes"])

    split = bars.index.get_loc(result["first_time"])
    assert split == 3000 - round(0.2 * (3000 - 64))
    assert max(int(line.split()[1]) for line in trainings.read_text().splitlines()) < split
    assert barsmith.backtest("best", bars, start=bars.index[100], end=bars.index[300]).verdict == "in_sample"
    scored = {trial["lag"] for trial in result["search"] if trial["sharpe"] is not None}
    searched = open_market(bars, start=bars.index[1500], end=bars.index[split])
    assert Trial.of("another", searched).count() == len(scored) + 1
    assert cli("models", "promote", "best").exit_code == 0


def test_a_search_in_which_nothing_trades_has_no_winner(fader, bars):
    options = {"plugins": [fader], "jobs": 1, "folds": 1, "trials": 3, "progress": False}
    result = barsmith.tune("fader", bars, name="best", search={"lag": "3:9"}, settings={"gain": 0}, **options)
    assert result.summary()["best_settings"] == {} and "The search found nothing: 3 of 3" in result.notes[0]
    assert result.model.version.manifest.provenance.recipe["settings"]["lag"] == 2
    assert Trial.of("another", open_market(bars, start=bars.index[1500])).count() == 1


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        ({"lagg": "1:3"}, "did you mean 'lag'"),
        ({"lag": "1:99"}, "cannot be 99"),
        ({"lag": "3:1"}, "LOW:HIGH"),
    ],
)
def test_a_bad_search_is_refused_before_training(fader, bars, trainings, search, cause):
    with pytest.raises(InputError, match=cause):
        barsmith.tune("fader", bars, name="best", plugins=[fader], search=search, jobs=1)
    assert not trainings.read_text()


def test_the_spellings_of_a_search():
    typed = {"a": "1:8", "b": "0:1", "c": "1e-4:1e-2:log", "d": "x, y", "e": "32/64,64", "f": [1, 2]}
    space = parse_space(typed, {"b": 0.5, "e": [32]})
    assert list(space.values()) == [
        Range(1, 8, False),
        Range(0, 1, False),
        Range(1e-4, 1e-2, True),
        Choices(("x", "y")),
        Choices(("32", "64,64")),
        Choices((1, 2)),
    ]
    assert isinstance(space["a"].low, int) and isinstance(space["b"].low, float)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"019:,/.-e² ", "log", "inf", "nan"])).map("".join))
def test_any_text_is_a_search_or_one_sentence(text):
    try:
        dimension = parse_space({"key": text}, {})["key"]
    except InputError as error:
        assert "'key'" in str(error)
    else:
        assert dimension.low < dimension.high if isinstance(dimension, Range) else len(dimension.values) > 1
