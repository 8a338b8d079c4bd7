"""The methods for agents in real runs on the embedded models."""

from statistics import fmean

import pytest

from support import assert_close, tiny_setup, tiny_training
from zoo.api import Request
from zoo.harness.evaluation.evaluator import Evaluator
from zoo.harness.registry.entrants import Entrant
from zoo.harness.setup.compatibility import what_is_missing
from zoo_plugins.suites.lookup_tiny import MODEL

RELAY = {"suite": "frozenlake-tiny", "task": "relay:terse=true", "context_tokens": 60}


def collected(text, suite="lookup-tiny", **settings):
    training = tiny_training(text, suite=suite, **settings)
    return training, training.plugins.algorithm.collect()


@pytest.mark.parametrize(
    ("name", "suite", "settings", "message"),
    [
        ("spiral", "frozenlake-tiny", {}, "needs a game for several players"),
        ("mars", "countdown-tiny", {}, "needs a multi-turn task"),
        ("score", "lookup-tiny", {}, "use --task self-correct:task=YOURS"),
        ("pag", "recheck-tiny", {"task": "self-correct:task=pair:options={terse=true}"}, "check=true"),
        ("magrpo:rounds=7", "frozenlake-tiny", {}, "lower rounds"),
    ],
)
def test_a_task_that_cannot_engage_a_method_is_refused_with_the_remedy(name, suite, settings, message):
    assert message in what_is_missing(tiny_setup(suite, **settings), Entrant(name).build())


def test_refuel_trains_on_one_turn_of_two_episodes_that_share_all_before_it():
    _, pairs = collected("refuel", prompts=8)
    for pair in pairs:
        first, second = pair.rollouts
        assert len(first.turns) == len(second.turns) == 1 and first.turns[0].context == second.turns[0].context
        assert [row.reward for row in pair.rollouts] == [row.parent.correct for row in pair.rollouts]
    assert len({pair.rollouts[0].parent.turns.index(pair.rollouts[0].turns[0]) for pair in pairs}) > 1


def test_at_grpo_samples_each_turn_from_the_best_reply_before_it_and_discards_nothing():
    training, groups = collected("at-grpo", "tictactoe-tiny", prompts=8)
    best = {}
    for group in groups:
        assert len(group.rollouts) == 8 and len({row.turns[0].context for row in group.rollouts}) == 1
        for row in group.rollouts:
            assert row.parent.turns[:-1] == best.get(group.problem.id, [])
            assert row.reward == row.steps[0].rewards["best_move"] + row.correct
        best[group.problem.id] = max(group.rollouts, key=lambda row: row.reward).parent.turns
    assert len(groups) > 8 and training.meter.state_dict()["pending"]["tokens"] == 8 * len(groups)


def test_magrpo_branches_at_a_joint_action_of_both_seats():
    _, groups = collected("magrpo", prompts=1, **RELAY)
    root, *children = groups
    assert [[turn.seat for turn in row.turns] for row in root.rollouts if row.ending == "turn cap"] == [[0, 1]] * len(
        children
    )
    for row, own in zip((row for row in root.rollouts if row.ending == "turn cap"), children, strict=True):
        assert len(own.rollouts) == 4 and all(child.parent.turns[:2] == row.turns for child in own.rollouts)
        assert_close(row.reward, 0.9 * fmean(child.correct for child in own.rollouts))
    assert children


def test_aepo_fills_each_group_exactly_with_fresh_episodes_and_forks():
    _, groups = collected("aepo")
    assert [len(group.rollouts) for group in groups] == [8] * 4
    assert any(row.inherited for group in groups for row in group.rollouts)


def test_archers_critics_learn_the_return_and_their_slow_copies_follow():
    training = tiny_training(
        "archer:rest=0.99:critic_steps=20:tau=0.5:critic_lr=10", suite="tictactoe-tiny", lr=3e-4, prompts=8
    )
    training.step()
    harness, buffer = training.plugins.algorithm.harness, training.plugins.algorithm.state["buffer"]
    last = [(row.turns[0], paid) for row, paid, following in buffer if following is None]
    spans = [(turn.context, (*turn.tokens, 0)) for turn, _ in last]
    found = {
        name: [own[-1] for own in harness.model(name).values(spans)] for name in training.plugins.algorithm.models()
    }
    for values in found.values():
        won, lost = (fmean(q for q, (_, paid) in zip(values, last, strict=True) if paid == end) for end in (1, 0))
        assert won > lost + 0.2
    assert found["critic_1"] != found["critic_2"] and not training.counts["updates"]
    assert {"critic 1", "slow critic 2", "critic's replies"} <= training.meter.breakdown.keys()


def test_sweet_rls_critic_reads_the_gold_answer_and_its_actor_never_does():
    training, pairs = collected("sweet-rl", prompts=8)
    harness = training.plugins.algorithm.harness
    assert pairs and "informed critic" in training.meter.breakdown
    for row in (row for pair in pairs for row in pair.rollouts):
        opening = harness.context(row.problem)
        assert row.turns[0].context[: len(opening)] == opening
        informed = training.plugins.algorithm._informed(row, row.turns[0]).context
        assert informed == harness.encode(row.problem.answer) + row.turns[0].context


def test_sweet_rls_critic_learns_to_tell_the_episodes_that_it_is_fitted_to():
    training = tiny_training("sweet-rl", suite="lookup-tiny")
    algorithm = training.plugins.algorithm
    groups = algorithm.harness.draw(4)
    for _ in range(12):
        algorithm.fit_critic(groups)
    first, *_, last = training.loop.journal.statistics["critic_loss"]
    assert first == pytest.approx(0.693, abs=1e-3) and last < 0.6


def test_a_reply_after_stored_ids_ends_as_the_tasks_do_and_is_not_acted_on():
    training, groups = collected("grpo")
    harness, row = training.plugins.algorithm.harness, max(groups[0].rollouts, key=lambda row: len(row.turns))
    (fresh,) = harness.rollout([Request(row.problem, context=row.turns[1].context, temperature=0, group_size=1)])
    ((turn,),) = (reply.turns for reply in fresh.rollouts)
    assert turn.context == row.turns[1].context and turn.text.endswith(("</search>", "</answer>"))
    assert not turn.step.tool_calls and not fresh.rollouts[0].correct


def searches(groups):
    return [(row.problem, step) for group in groups for row in group.rollouts for step in row.steps if step.tool_calls]


def finds_its_own(problem, step):
    return step.observation.removeprefix(" <information> ") in (*problem.data["passages"], "nothing")


def test_zerosearch_gives_other_problems_results_in_training_alone():
    training = tiny_training("grpo", curriculum="zerosearch:start=1:end=1", suite="lookup-tiny")
    training.step()
    assert all(finds_its_own(*found) for found in searches(training.latest_groups))
    training.step()
    assert fmean(finds_its_own(*found) for found in searches(training.latest_groups)) < 0.2
    setup = tiny_setup("lookup-tiny")
    evaluated = Evaluator(training.loop.policy, setup.suite, setup.evaluation_problems, 0, setup.evaluation_task)
    assert all(finds_its_own(*found) for found in searches(evaluated.evaluate().sampled))


def test_zerosearch_can_have_the_simulator_write_the_results():
    settings = {"suite": "lookup-tiny", "simulator": str(MODEL), "wordings": {"search": "{query} {answer} ?"}}
    training = tiny_training("grpo", curriculum="zerosearch:simulate=true:max_tokens=3", **settings)
    training.step()
    found = searches(training.latest_groups)
    assert found and training.meter.breakdown["simulator"] > 0
    assert all(step.observation.startswith(" <information> ") for _, step in found)
    assert fmean(finds_its_own(*own) for own in found) < 0.2
    entrant = Entrant("grpo", "zerosearch:simulate=true")
    assert "--set simulator=MODEL" in what_is_missing(tiny_setup("lookup-tiny"), entrant.build())


@pytest.mark.parametrize("name", ["ufo", "multi-attempt"])
def test_retries_take_the_place_of_the_revision_in_training(name):
    training = tiny_training(name, suite="recheck-tiny")
    training.step()
    rows = [row for group in training.latest_groups for row in group.rollouts]
    assert max(len(row.turns) for row in rows) > 3 and all("correct" in row.steps[-1].rewards for row in rows)
