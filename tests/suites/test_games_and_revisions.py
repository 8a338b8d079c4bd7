"""The tasks of `tictactoe-tiny` and `recheck-tiny`, and those that give episodes seats or summaries."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

from made_up_episodes import episode
from support import tiny_splits, tiny_training
from zoo.api import Attempt, Host, InputError, Step, Task, Verifier
from zoo.conformance.checks import Inconclusive
from zoo.conformance.tasks import CHECKS, TaskTrial
from zoo.harness import registry
from zoo.harness.training.journal import episode_statistics
from zoo_plugins.environments.tictactoe import CELLS, best_moves, free_cells, is_over, played, value
from zoo_plugins.suites.recheck_tiny import recipe as recheck
from zoo_plugins.suites.tictactoe_tiny import recipe as tictactoe
from zoo_plugins.tasks.tictactoe import symmetries

GAME, PAIR = "tictactoe:terse=true", "pair:terse=true"


def begun(environment, seed=0):
    def verify(text):
        return registry.create(Verifier, "exact").verify(Attempt(environment.problem, text))

    environment.host = Host(default_rng(seed), verify, environment.max_turns)
    environment.reset()
    return environment


def everything(task):
    splits = tiny_splits(task)
    return [*splits.train, *splits.validation, *splits.test]


def test_the_solver_knows_the_games_published_figures():
    boards, frontier = set(), {"_" * 9}
    while frontier:
        boards |= frontier
        frontier = {played(board, cell) for board in frontier if not is_over(board) for cell in free_cells(board)}
    assert len(boards) == 5478 and value("_" * 9) == 0
    assert best_moves("O________") == [4]  # Only the centre answers a corner.


def test_no_position_is_in_two_splits_even_turned_or_mirrored():
    splits = tiny_splits(GAME)
    classes = [{min(symmetries(own.id)) for own in part} for part in (splits.train, splits.validation, splits.test)]
    assert sum(map(len, classes)) == len(set.union(*classes)) == 144
    assert len(everything(GAME)) == 980 and sum(value(own.id) for own in everything(GAME)) == 682


def test_random_play_gets_the_value_of_about_a_quarter_of_the_positions():
    @cache
    def chance(board, wanted):
        def after(reply):
            if is_over(reply):
                return -value(reply) >= wanted
            return fmean(chance(played(reply, cell), wanted) for cell in best_moves(reply))

        return (
            value(board) >= wanted if is_over(board) else fmean(after(played(board, own)) for own in free_cells(board))
        )

    assert fmean(chance(own.id, value(own.id)) for own in everything(GAME)) == pytest.approx(0.277, abs=1e-3)


@given(st.integers(0, 979), st.integers(0, 99))
def test_an_episode_is_correct_just_if_every_move_was_a_best_one(place, seed):
    game, rng, steps = begun(tiny_splits(GAME).source.environment(everything(GAME)[place]), seed), default_rng(seed), []
    while not steps or not steps[-1].done:
        steps.append(game.step(CELLS[rng.choice(best_moves(game.board) if seed % 2 else free_cells(game.board))]))
    assert len(steps) <= game.max_turns and game.outcome("").correct == all(own.rewards["best_move"] for own in steps)


@given(st.integers(0, 979))
def test_perfect_self_play_pays_the_positions_value_and_sums_to_zero(place):
    problem = everything(GAME)[place]
    game, steps = begun(tiny_splits(GAME).source.self_play(problem)), []
    while not steps or not steps[-1].done:
        steps.append(game.step(CELLS[best_moves(game.board)[-1]]))
    assert steps[-1].payoffs == {0: value(problem.id), 1: -value(problem.id)} and len(steps) <= game.max_turns


@pytest.mark.parametrize(
    ("reply", "valid"),
    [("<answer>C3</answer>", 1), ("Not b2. <answer>c3</answer>", 1), ("a1", 0), ("b3 or c3", 0), ("", 0)],
)
def test_a_reply_must_name_one_free_cell(reply, valid):
    splits = tiny_splits("tictactoe")
    problem = next(own for own in everything("tictactoe") if own.id == "XO_______")
    assert "1 X O _" in problem.question and begun(splits.source.environment(problem)).step(reply).valid == valid
    assert valid or begun(splits.source.self_play(problem)).step(reply).payoffs == {0: -1, 1: 1}


def test_each_pair_problem_has_one_answer_and_no_digits_are_shared_between_splits():
    for problem in everything(PAIR):
        *digits, _, total = problem.question.split()
        assert [" ".join(pair) for pair in combinations(digits, 2) if sum(map(int, pair)) == int(total)] == [
            problem.answer
        ]
    train, test = (
        {tuple(own.data["digits"]) for own in part} for part in (tiny_splits(PAIR).train, tiny_splits(PAIR).test)
    )
    assert train.isdisjoint(test)


def revising(options=""):
    task = registry.create(Task, f"self-correct:task=pair{options}")
    return begun(task.environment(replace(everything(PAIR)[0], answer="1 2")))


def test_the_request_to_revise_is_the_same_after_a_right_and_a_wrong_answer_and_the_last_counts():
    right, wrong = revising(), revising()
    first, second = right.step("1 2"), wrong.step("3 4")
    assert (
        (first.correct, second.correct) == (True, False) and first.observation == second.observation and not first.done
    )
    assert right.step("3 4").done and wrong.step("1 2").done
    assert (right.outcome("").correct, wrong.outcome("").correct) == (False, True)


@pytest.mark.parametrize(
    ("check", "action"),
    [
        ("Right.", "right"),
        ("It looked wrong, but it is correct", "right"),
        ("That is not correct.", "wrong"),
        ("INCORRECT", "wrong"),
        ("brightly", None),
    ],
)
def test_only_the_policys_own_judgement_decides_whether_it_revises(check, action):
    for answer in ("1 2", "3 4"):
        environment = revising(":check=true")
        environment.step(answer)
        step = environment.step(check)
        assert (step.action, step.done, step.valid) == (action, action != "wrong", action is not None)
        assert environment.outcome("").correct == (answer == "1 2")


def test_the_rates_of_change_are_shares_of_all_episodes():
    pairs = [(0, 0), (0, 1), (0, 1), (1, 0), (1, 1)]
    found = episode_statistics([episode(last, [Step(correct=bool(first)), Step()]) for first, last in pairs])
    assert [found[name] for name in ("first attempt", "wrong to right", "right to wrong")] == [0.4, 0.4, 0.2]
    assert "first attempt" not in episode_statistics([episode(1, [Step()])])


def trained_rows(task, suite, algorithm="grpo", **settings):
    training = tiny_training(algorithm, suite=suite, task=task, **settings)
    training.step()
    return training, [row for group in training.latest_groups for row in group.rollouts]


def test_a_long_context_restarts_from_the_prompt_and_the_summary_alone():
    task = "summarised:task=lookup:options={terse=true}:after=14:summaries=1:request='?':resumption='{summary}'"
    training, rows = trained_rows(task, "lookup-tiny", "supo")
    harness, restarted = training.plugins.algorithm.harness, 0
    for row in rows:
        for asked, summary, resumed in zip(row.turns, row.turns[1:], row.turns[2:], strict=False):
            if summary.step.prompt:
                assert len(asked.context + asked.tokens) >= 14 and harness.decode(summary.context).endswith(
                    "</information> ?"
                )
                assert resumed.context == harness.context(row.problem) + harness.encode(summary.text)
                restarted += 1
        assert sum(step.prompt is not None for step in row.steps) <= 1
    assert restarted and training.history[0]["restarts"]


def test_an_episode_that_needs_one_summary_too_many_ends_with_no_answer():
    task = registry.create(Task, "summarised:task=lookup:after=1:summaries=1")
    environment = begun(task.environment(task.load().train[0]))
    environment.host = replace(environment.host, context_length=lambda: 1)
    steps = [environment.step(reply) for reply in ("<search>a</search>", "Nothing yet.", "<search>b</search>")]
    assert steps[1].prompt.endswith("?\n\nYour summary so far: Nothing yet.") and steps[2].done
    assert environment.outcome("").status == "no answer"
    with pytest.raises(InputError, match="needs a multi-turn task with one seat"):
        registry.create(Task, "summarised:task=pair").load()


def test_the_walker_of_a_relay_reads_nothing_but_the_guides_words():
    training, rows = trained_rows("relay:terse=true", "frozenlake-tiny", context_tokens=60)
    vocabulary = training.loop.policy.codec.vocabulary
    for row in rows:
        written = {token for turn in row.turns for token in turn.tokens} | {vocabulary["<s>"]}
        assert all(set(turn.context) <= written for turn in row.turns if turn.seat)
        assert [turn.seat for turn in row.turns] == [number % 2 for number in range(len(row.turns))]
    assert max(len(row.turns) for row in rows) > 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["tictactoe", "pair", "relay", "self-correct:task=pair:check=true", "summarised:task=lookup"]
)
def test_the_task_conforms(task):
    trial = TaskTrial(task)
    for check in CHECKS:
        try:
            check.run(trial)
        except Inconclusive:
            assert task == "pair" or check.name != "episodes"


@pytest.mark.parametrize(("recipe", "task"), [(tictactoe, GAME), (recheck, PAIR)], ids=["tictactoe", "recheck"])
def test_a_recipe_repeats_and_sees_no_held_out_problem(recipe, task, tmp_path, monkeypatch):
    seen, encode = [], recipe.encode_episodes
    monkeypatch.setattr(recipe, "encode_episodes", lambda words, some: seen.extend(some) or encode(words, some))
    for name in "ab":
        recipe.rebuild(tmp_path / name, replace(recipe.RECIPE, steps=3))
    assert (tmp_path / "a/model.safetensors").read_bytes() == (tmp_path / "b/model.safetensors").read_bytes()
    assert (tmp_path / "a/tokenizer.json").read_bytes() == (recipe.MODEL / "tokenizer.json").read_bytes()
    held_out = {own.question for own in (*tiny_splits(task).validation, *tiny_splits(task).test)}
    assert seen and held_out.isdisjoint(example[0].partition(" Attempts")[0].strip() for example in seen)
