"""Gymnasium's and TextArena's real environments, and a user's own."""

import json
import random
import re
import sys
from statistics import fmean

import numpy as np
import pytest
from numpy.random import default_rng

from support import downloaded_or_skip
from zoo.api import Host, InputError, Task, Verdict
from zoo.conformance.checks import Inconclusive
from zoo.conformance.tasks import CHECKS, TaskTrial
from zoo.harness import registry
from zoo_plugins.environments.foreign import EnvironmentFailed
from zoo_plugins.suites.countdown_tiny import MODEL

FEW = ":problems=6:held_out=4"
LAKE = "gym:env=FrozenLake-v1:actions=['left','down','right','up']"
NOUGHTS, POKER = "textarena:env=TicTacToe-v0:players=2", "textarena:env=KuhnPoker-v0:players=2"
OWN = """
import random, time
import numpy as np

class Dice:
    def __init__(self, fault=""):
        self.fault, self.steps = fault, 0

    def reset(self, seed):
        self.seed = seed
        if self.fault == "reset":
            raise KeyError("no map")
        return f"{seed % 7 + random.randint(1, 9)} + 2 :", {"suffix": "1"}

    def step(self, action):
        if self.fault == "hang":
            time.sleep(60)
        if self.fault == "raise" or (self.fault == "late" and self.seed < 100):
            raise KeyError("no such action")
        return f"{random.randint(1, 30)} {np.random.randint(1, 30)}", 0.5, False, False, {}

def first_listed(seen):
    return seen.rpartition("Available Moves: '")[2][:3]
"""


@pytest.fixture
def own(tmp_path):
    (path := tmp_path / "own.py").write_text(OWN)
    return path


def begun(text, place=0, luck=0, hook="environment"):
    task = registry.create(Task, text + FEW)
    environment = getattr(task, hook)(task.load().train[place])
    environment.host = Host(default_rng(luck), lambda text: Verdict(False), environment.max_turns)
    return environment, environment.reset()


def test_splits_are_disjoint_ranges_of_seeds_and_a_fixed_start_is_said_not_to_be_held_out():
    splits = registry.create(Task, LAKE + FEW).load()
    seeds = [[own.data["seed"] for own in part] for part in (splits.train, splits.validation, splits.test)]
    assert seeds == [[*range(6)], [*range(10**6, 10**6 + 4)], [*range(2 * 10**6, 2 * 10**6 + 4)]]
    assert "100% of the test seeds start as a training seed does" in splits.notes[0]
    assert not registry.create(Task, "gym:env=CartPole-v1" + FEW).load().notes


def test_a_walk_over_gymnasiums_lake_is_drawn_rewarded_and_judged():
    lake, prompt = begun(LAKE + ":kwargs={is_slippery=false}:description='Reach G.'")
    assert prompt.startswith("Reach G.\n\n[S]FFF\nFHFH\nFFFH\nHFFG\nObservation: 0\n\nThe actions are: left, down")
    assert not lake.step("left or right").valid
    path = ["Down", "down", "right", "down", "right", "right"]
    steps = [lake.step(f"Not up. <answer>{move}</answer>") for move in path]
    assert "\n[F]HFH\n" in steps[0].observation and [step.rewards["reward"] for step in steps] == [0] * 5 + [1]
    assert steps[-1].done and lake.outcome("").correct


def test_the_episodes_of_one_problem_and_its_forks_have_their_own_luck():
    lake, _ = begun(LAKE)
    forks = [lake.clone() for _ in range(60)]
    for luck, fork in enumerate(forks):
        fork.host = Host(default_rng(luck), lake.host.verify, 16)
    cells = [fork.step("down").observation.rpartition(" ")[2] for fork in forks]
    assert set(cells) == {"0", "1", "4"} and lake.state_key().endswith("Observation: 0")


def test_a_policy_that_never_acts_does_not_pass_where_every_action_costs():
    cliff, _ = begun("gym:env=CliffWalking-v1:success=-13")
    assert not cliff.step("I would rather not.").valid and not cliff.outcome("").correct
    cliff, _ = begun("gym:env=CliffWalking-v1:success=-13")
    assert [cliff.step(action).done for action in "0" + "1" * 11 + "2"][-1] and cliff.outcome("").correct


@pytest.mark.filterwarnings("ignore:.*Casting input")
@pytest.mark.parametrize(
    ("reply", "valid"), [("[1.5]", 1), ("[9]", 0), ("[1, 1]", 0), ("left", 0), ("{}", 0), ("[" * 9999, 0)], ids=range(6)
)
def test_any_other_action_space_takes_json(reply, valid):
    assert begun("gym:env=Pendulum-v1")[0].step(f"<answer>{reply}</answer>").valid == valid


def test_global_generators_neither_move_an_episode_nor_are_moved_by_it(own):
    def play(outside):
        random.seed(outside), np.random.seed(outside)
        dice, prompt = begun(f"gym:env={own}@Dice")
        seen = [prompt, dice.step("a").observation, dice.step("b").observation]
        assert (random.random(), np.random.rand()) == (
            random.Random(outside).random(),
            np.random.RandomState(outside).rand(),
        )
        return seen, dice.outcome("").correct

    assert play(1) == play(2) and play(1)[1] and play(1)[0][0].endswith(":\n1") and len(set(play(1)[0])) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gym:env=FrozenLak-v1", "no environment 'FrozenLak-v1'. Did you mean .?FrozenLake-v1"),
        ("gym:env=FrozenLake-v1:actions=['a','b']", r"actions has 2 names, but .* Discrete\(4\)"),
        (
            "gym:env=FrozenLake-v1:kwargs={icy=true}",
            "making of the environment 'FrozenLake-v1' .* raised TypeError.*icy",
        ),
        ("gym:env=absent.py@make", "there is no file 'absent.py'"),
        ("gym:env=not_installed@make", "needs a package that is not installed"),
        ("gym:env=OWN@Dise", "defines no function or class 'Dise'. .*Dice"),
        (
            "gym:env=OWN@Dice:kwargs={fault='reset'}",
            "reset of the environment 'own.py@Dice' on problem seed-0 raised KeyError",
        ),
        ("textarena:env=TicTacTo-v0", "no game 'TicTacTo-v0'. Did you mean .?TicTacToe-v0"),
        ("textarena:env=TicTacToe-v0", "number of players has to be 2"),
        ("textarena:env=ConnectFour-v0:players=2", "lists no available moves .* use opponent="),
        ("textarena:env=TicTacToe-v0:players=2:opponent=best", "opponent must be random, simulator or"),
    ],
)
def test_a_task_that_cannot_work_says_why(own, text, message):
    with pytest.raises(InputError, match=message):
        registry.create(Task, text.replace("OWN", str(own)) + FEW).load()


@pytest.mark.parametrize(
    ("text", "package", "extra"), [(LAKE, "gymnasium", "gym"), (NOUGHTS, "textarena", "textarena")]
)
def test_a_missing_package_names_its_extra(monkeypatch, text, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf"pip install 'rlvr-zoo\[{extra}\]'"):
        registry.create(Task, text).load()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("hang", "did not return within 0.5 seconds"), ("raise", "raised KeyError: 'no such action'")],
)
def test_a_step_that_hangs_or_raises_is_named(own, fault, message):
    dice, _ = begun(f"gym:env={own}@Dice:kwargs={{fault='{fault}'}}:timeout=0.5")
    with pytest.raises(EnvironmentFailed, match=f"step of the environment 'own.py@Dice' on problem seed-0 {message}"):
        dice.step("a")


def test_an_environment_that_raises_in_an_evaluation_gives_a_message_and_a_log(zoo, own, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    task = f"gym:env={own}@Dice:kwargs={{fault='raise'}}{FEW}"
    status, _, error = zoo("eval", "--model", MODEL, "--task", task, "--max-tokens", 4)
    assert status == 2 and "step of the environment 'own.py@Dice'" in error and "Traceback" not in error
    assert "no such action" in next(tmp_path.glob("rlvr-zoo/failure-*.log")).read_text()


@pytest.mark.slow
def test_an_environment_that_raises_in_training_fails_that_run_and_finished_ones_are_kept(zoo, own, tmp_path):
    task = f"gym:env={own}@Dice:kwargs={{fault='late'}}:max_turns=2{FEW}"
    status, _, error = zoo(
        *("bench", "--model", MODEL, "--task", task, "--algos", "grpo", "--seeds", 1, "--jobs", 1),
        *("--budget", "2steps", "--prompts", 4, "--max-tokens", 16, "--out", tmp_path / "board"),
    )
    assert status and "raised KeyError: 'no such action'" in error.rpartition("grpo, seed 0")[2]
    assert json.loads((tmp_path / "board/runs/base-seed0.json").read_text())["error"] is None


def test_the_setup_follows_a_factorys_code_and_not_its_path(own, tmp_path):
    from zoo.harness.setup.setup import _by_content

    def described(path):
        return _by_content(registry.create(Task, f"gym:env={path}@Dice").environment_setup())

    (tmp_path / "same").mkdir(), (tmp_path / "other").mkdir()
    (tmp_path / "same/own.py").write_text(OWN), (tmp_path / "other/own.py").write_text(OWN.replace("0.5", "0.25"))
    assert described(own) == described(tmp_path / "same/own.py") != described(tmp_path / "other/own.py")


def test_a_game_for_one_is_won_by_bisection():
    game, prompt = begun("textarena:env=GuessTheNumber-v0")
    low, high = 1, 20
    assert "between 1 and 20" in prompt and not game.step("no idea").valid
    while not (step := game.step(f"[{(guess := (low + high) // 2)}]")).done:
        low, high = (guess + 1, high) if "higher" in step.observation else (low, guess - 1)
    assert step.rewards == {"reward": 1} and game.outcome("").correct


def test_the_policy_takes_either_side_against_the_users_opponent(own):
    (first, prompt), (_, second) = (begun(f"{NOUGHTS}:opponent={own}@first_listed", place) for place in (0, 1))
    assert "You are Player 0" in prompt and "You are Player 1" in second and "Player 0: [0]" in second
    assert [first.step(move).done for move in ("[2]", "[4]", "[6]")] == [False, False, True] and first.outcome(
        ""
    ).correct


def test_the_random_opponent_plays_on_to_the_end_and_sometimes_wins():
    def won(luck):
        game, seen = begun(NOUGHTS, 0, luck)
        while not (step := game.step(seen.rpartition("Available Moves: '")[2][:3])).done:
            seen = step.observation
        return step.rewards["reward"] > 0

    assert 0.4 < fmean(map(won, range(30))) < 1


def test_a_simulator_as_opponent_is_asked_with_its_own_conversation():
    game, _ = begun(NOUGHTS + ":opponent=simulator", 1)
    ask = game.step("<think>secret plan</think>[4]").ask
    (message,) = ask.prompt
    assert "You are Player 1" in message["content"] and "secret" not in message["content"]
    again = ask.then("I pass").ask
    assert [own["role"] for own in again.prompt] == ["user", "assistant", "user"]
    assert "Player 1: [0]" in again.then("[0]").observation


def test_in_self_play_each_seat_is_told_only_its_own_card():
    game, first = begun(POKER + ":kwargs={max_rounds=1}", hook="self_play")
    step = game.step("<think>I am bluffing</think>[bet]")
    mine, theirs = (set(re.findall(r"Your card is: '(.)'", text)) for text in (first, step.prompt))
    assert step.seat == 1 and "bluffing" not in step.prompt and len(mine) == len(theirs) == 1 and mine != theirs
    assert game.step("[fold]").payoffs == {0: 1, 1: -1}
    assert registry.create(Task, "textarena:env=GuessTheNumber-v0").self_play(game.problem) is None


@pytest.mark.slow
@pytest.mark.parametrize("task", [LAKE, "gym:env=Blackjack-v1", NOUGHTS, POKER, "textarena:env=GuessTheNumber-v0"])
def test_the_task_conforms(task):
    trial = TaskTrial(task + FEW)
    for check in CHECKS:
        try:
            check.run(trial)
        except Inconclusive:
            assert check.name == "gold"


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(("task", "algorithm"), [(LAKE, "grpo"), (NOUGHTS, "spiral")], ids=["gym", "textarena"])
def test_a_real_model_gives_the_same_figures_twice(zoo, tmp_path, task, algorithm):
    model = downloaded_or_skip("HuggingFaceTB/SmolLM2-135M-Instruct")
    setup = ("--model", model, "--task", f"{task}:max_turns=2{FEW}", "--limit", 2, "--samples", 2, "--max-tokens", 12)
    setup += ("--set", "threads=1")
    found = []
    for out in (tmp_path / "a", tmp_path / "b"):
        status, evaluated, error = zoo("eval", *setup, "--transcripts", out / "transcripts.txt", "--json")
        assert status == 0, error
        status, _, error = zoo(
            *("bench", *setup, "--algos", algorithm, "--seeds", 1, "--jobs", 1, "--budget", "1steps", "--prompts", 1),
            *("--group-size", 2, "--set", "updates=1", "--set", "evaluations=1", "--out", out / "board"),
        )
        assert status == 0, error
        rows = json.loads((out / "board/leaderboard.json").read_text())["rows"]
        figures = {name: json.loads(evaluated)[name] for name in ("pass@1", "entropy", "length", "turns")}
        found.append((figures, [(row["metrics"], row["flops"]) for row in rows], (out / "transcripts.txt").read_text()))
    assert found[0] == found[1]
