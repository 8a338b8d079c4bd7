from dataclasses import replace
from math import log2

import pytest

from support import tiny_setup
from zoo.api import InputError
from zoo.cli.display.trials import warnings
from zoo.harness.registry.entrants import Entrant
from zoo.harness.tuning.ladder import best_rung
from zoo.harness.tuning.search import Search
from zoo.harness.tuning.space import option_points
from zoo.harness.tuning.stored import add_choices, read_tuned, with_tuning
from zoo.results.records import CurvePoint, Record
from zoo.results.store import Store

SMALL = ["--budget", "2steps", "--prompts", 4, "--limit", 8]
SETUP = {"samples": 8}


def searched(entrant, score, cap=8, metric="pass@1", first_accuracy=0.2):
    """`score` takes a trial's rung and values, and gives None for divergence."""
    search, blank = Search.of(entrant, cap, tiny_setup(), metric), Record("trial", 0, {}, {})
    blank = replace(blank, batches=[{"accuracy": first_accuracy}])
    while wanted := search.next_values():
        for values in wanted:
            found = score(round(log2(values.get("lr", 1e-4) / 1e-4)), values)
            failed = replace(blank, error="FloatingPointError", failure="diverged")
            search.tried.append(
                (values, [failed if found is None else replace(blank, curve=[CurvePoint(1, {metric: found})])])
            )
    return search


def tuned_in(folder, entrant, *scores):
    """The scores are at 1, 2 and 1/2 times the suite's learning rate."""
    add_choices(folder, SETUP, {entrant.name: searched(entrant, lambda rung, _: scores[rung], cap=3).choice()})


@pytest.mark.parametrize(("peak", "trials"), [(0, 3), (1, 4), (-1, 4), (4, 7), (-3, 6)])
def test_the_search_widens_until_the_best_rate_has_been_passed(peak, trials):
    search = searched(Entrant("grpo"), lambda rung, _: 0.6 - 0.05 * abs(rung - peak))
    choice = search.choice()
    assert (choice.values, choice.at_edge) == ({"lr": 1e-4 * 2**peak}, []) and not list(warnings([search], None))
    assert (len(choice.trials), choice.cap) == (trials, 8)


def test_it_stops_at_the_cap_and_says_so():
    search = searched(Entrant("grpo"), lambda rung, _: 0.3 + 0.01 * rung, cap=5)
    assert len(search.tried) == 5 and "the best lr, 0.0008, is at the edge" in next(warnings([search], None))


@pytest.mark.parametrize("collapse", [None, 0.1])
def test_it_does_not_pick_the_rate_on_the_brink(collapse):
    search = searched(Entrant("grpo"), lambda rung, _: 0.3 + 0.1 * rung if rung < 3 else collapse)
    assert search.choice().values == {"lr": 2e-4}


def test_one_lucky_run_does_not_beat_a_broad_optimum():
    assert best_rung({-3: 0.2, -2: 0.3, -1: 0.31, 0: 0.3, 1: 0.22, 2: 0.33, 3: 0.2}) == -1


def test_the_defaults_stand_where_all_trials_agree_and_a_cost_is_minimised():
    search = searched(Entrant("grpo"), lambda *_: 0.3)
    assert search.choice().values == {"lr": 1e-4} and "all trials scored the same" in next(warnings([search], None))
    assert searched(Entrant("grpo"), lambda rung, _: 10 + abs(rung - 2), metric="length").choice().values == {
        "lr": 4e-4
    }


@pytest.mark.parametrize("highest", [0.0, None])
def test_the_search_goes_lower_while_every_trial_loses_what_the_model_knew(highest):
    scores = {1: highest, -3: 0.2, -4: 0.3, -5: 0.25}
    assert searched(Entrant("grpo"), lambda rung, _: scores.get(rung, 0.0)).choice().values == {"lr": 1e-4 / 16}


def test_a_model_that_never_solves_a_problem_gets_three_trials():
    assert len(searched(Entrant("grpo"), lambda *_: 0.0, first_accuracy=0).tried) == 3


def test_a_constant_that_decides_whether_a_method_learns_is_found_before_its_rate():
    def score(rung, values):
        return 0.5 - 0.05 * abs(rung - 1) if values["positive"] > 3 else 0.15

    choice = searched(Entrant("w-reinforce"), score).choice()
    assert choice.values["positive"] > 3 and choice.values["lr"] == 2e-4 and len(choice.trials) == 8


def test_declared_options_of_every_plugin_are_searched_unless_the_name_fixes_them():
    entrant = Entrant("capo:base=gspo:base.clip_low=0.1:lr=1e-4", "sec:tau=1", "outcome+kimi-length")
    found = option_points(entrant, 3, tiny_setup())
    assert [values for values, _ in searched(entrant, lambda *_: 0.3, cap=3).tried] == found
    assert found[0].keys() == {"base.clip_high", "curriculum.alpha", "reward.kimi-length.weight"}
    assert all(len({point[key] for point in found}) > 1 for key in found[0])
    plugins = Entrant("capo:base=gspo", "sec", "outcome+kimi-length", found[2]).build()
    built = plugins.algorithm.base.clip_high, plugins.curriculum.alpha, plugins.rewards[1].weight
    assert built == tuple(found[2].values())


def test_a_folders_values_come_before_the_suites_and_hold_only_for_their_setup(tmp_path, capsys):
    (own := tmp_path / "own").mkdir()
    tuned_in(tmp_path, Entrant("grpo"), 0, 1, 0)
    tuned_in(tmp_path, Entrant("rover"), 0, 1, 0)
    tuned_in(own, Entrant("grpo"), 0, 0, 1)
    entrants, shipped = [Entrant(name) for name in ("grpo", "rover", "dapo")], tmp_path / "tuned.json"
    assert [each.build().algorithm.lr for each in with_tuning(entrants, own, SETUP, shipped)] == [5e-5, 2e-4, None]
    assert "dapo will run untuned" in capsys.readouterr().err
    assert with_tuning(entrants, own, {"samples": 4}, shipped) == entrants
    assert "samples: 8 against 4" in capsys.readouterr().err


def test_an_edited_plugin_loses_its_values(tmp_path, capsys):
    (file := tmp_path / "mine.py").write_text("from zoo.api.bases import Clipped\nclass Mine(Clipped): pass\n")
    tuned_in(tmp_path, entrant := Entrant(f"{file}@Mine"), 0, 1, 0)
    assert str(tmp_path) not in (tmp_path / "tuned.json").read_text()
    assert with_tuning([entrant], tmp_path, SETUP)[0].values == {"lr": 2e-4}
    file.write_text(f"{file.read_text()}EDITED = True\n")
    assert with_tuning([entrant], tmp_path, SETUP) == [entrant] and "stale" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not a whole"), ('{"format": 2}', "format 2"), ('{"format": 1}', "bad field")]
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, text, message):
    (tmp_path / "tuned.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_tuned(tmp_path / "tuned.json")


@pytest.mark.slow
def test_trials_see_only_validation_problems_and_the_bench_uses_the_best(tmp_path, zoo):
    tune = ["tune", "--algos", "gspo", "--trials", 5, "--metric", "pass@4", "--out", tmp_path, *SMALL]
    status, output, _ = zoo(*tune)
    trials = Store(tmp_path / "trials").records()
    assert status == 0 and len(trials) == 5 and output.count("chosen") == 1
    validation = [problem.id for problem in tiny_setup().splits.validation[:8]]
    for trial in trials:
        assert [problem["id"] for problem in trial.problems] == validation
        assert trial.seed == 1_000_000 and trial.spent["steps"] == 2
    choice = read_tuned(tmp_path / "tuned.json").entrants["gspo"]
    assert sorted(own.score for own in choice.trials) == sorted(trial.metrics["pass@4"] for trial in trials)
    again = zoo(*tune)
    assert again[1] == output and "pass@1" not in again[2]

    def benched(*flags):
        assert zoo("bench", "--algos", "gspo", "--seeds", 1, "--out", tmp_path, *SMALL, *flags)[0] == 0
        return Store(tmp_path).records()[-1]

    record = benched()
    assert (record.trials, record.tuned_for, record.settings["lr"]) == (5, "pass@4", choice.values["lr"])
    assert record.plugins[0]["options"]["clip_low"] == choice.values["clip_low"]
    record = benched("--untuned")
    assert (record.trials, record.settings["lr"]) == (0, 2e-4)
