"""The multi-turn algorithms' rules, on episodes made by hand."""

from dataclasses import replace
from statistics import fmean, pstdev, stdev
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from made_up_episodes import INVALID, VALID, credit, episode, episodes, walk
from support import PROBLEM, assert_close, batch_of, group_of, plugin, ragged, token_gradients
from zoo.api import Curriculum, Group, InputError, Problem, Step
from zoo.harness.training.updates import with_advantages
from zoo_plugins.algorithms.igpo import GAINS
from zoo_plugins.algorithms.multi_attempt import failure


def test_gigpo_penalises_a_detour_that_grpo_cannot_see():
    batch = episodes([walk(1, "01"), walk(1, "0201")])
    assert credit("grpo", batch) == [[0, 0], [0, 0, 0, 0]]
    assert_close(credit("gigpo", batch), [[0.577, 0], [-1.155, 0, 0.577, 0]], 1e-3)
    assert_close(credit("gigpo:divide_by_std=false", batch), [[0.031, 0], [-0.062, 0, 0.031, 0]], 1e-3)


def test_gigpo_compares_states_within_a_group_only():
    batch = episodes([walk(1, "a"), walk(1, "b")], [walk(0, "a"), walk(0, "b")])
    assert credit("gigpo", batch) == [[0]] * 4


def test_gigpo_counts_each_episode_once_unless_asked_to_count_turns():
    batch = episodes([walk(1, "abc"), walk(0, "d")])
    assert_close(credit("gigpo", batch), [[0.7071] * 3, [-0.7071]])
    assert_close(credit("gigpo:unit=turn", batch), [[0.5] * 3, [-1.5]])


def test_gigpo_does_not_pass_a_penalty_back():
    batch = episodes([episode(0, [VALID, INVALID], "ab"), walk(0, "ab")])
    centred = "gigpo:divide_by_std=false:invalid_penalty=0.1"
    assert_close(credit(centred, batch), [[-0.05, -0.1], [0.05, 0.1]])
    assert_close(credit(f"{centred}:unit=turn", batch), [[0.025, -0.125], [0.025, 0.075]])


def test_starpo_s_keeps_only_the_most_varied_quarter():
    groups = [group_of(rewards) for rewards in ([1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0])]
    assert plugin("starpo-s").most_varied(groups) == [groups[2]]
    assert plugin("starpo-s:keep=0.5").most_varied(groups) == groups[1:3]
    assert plugin("starpo-s").most_varied([groups[3], groups[0]]) == [groups[3]]
    assert plugin("starpo-s").most_varied([]) == []


def test_starpo_s_clips_higher_and_adds_an_entropy_bonus():
    batch = batch_of(group_of([1, 0]), advantages=[[1.0], [1.0]])
    loss, gradients = token_gradients(plugin("starpo-s"), batch, [[1.25], [1.3]], entropy=[[2.0], [2.0]])
    assert_close(gradients, [[1.25 / 2], [0]])
    assert_close(loss, -(1.25 + 1.28) / 2 - 0.002)
    assert plugin("starpo-s").reads() == {"critic", "entropy"}


def test_starpo_s_without_a_critic_has_grpos_advantages():
    assert_close(credit("starpo-s:critic=false", batch_of(group_of([1, 0, 0, 0]))), [[1.5], [-0.5], [-0.5], [-0.5]])
    assert "critic" not in plugin("starpo-s:critic=false").reads()
    with pytest.raises(InputError, match="lam has no effect"):
        plugin("starpo-s:critic=false:lam=0.5")


def searched(reward, found):
    return episode(reward, [Step("it is 1" if found else "it is 12", tool_calls=1), VALID])


def test_mt_grpo_gives_the_tool_reward_to_the_first_turn_alone():
    batch = episodes([searched(1, True), searched(1, False), searched(0, True), searched(0, False)])
    assert_close([plugin("mt-grpo").tool_reward(row) for row in batch.rollouts], [0.7, 0.2, 0.7, 0.2])
    assert_close(credit("mt-grpo", batch), [[1.732, 0.866], [0, 0.866], [0, -0.866], [-1.732, -0.866]], 1e-3)


def test_mt_grpo_standardises_the_sum_for_an_episode_with_no_tool_call():
    batch = episodes([searched(1, True), searched(0, False), episode(0, [VALID, VALID])])
    sums = [1.7, 0.2, 0.0]
    assert_close(credit("mt-grpo", batch)[2], [-fmean(sums) / stdev(sums)] * 2, 1e-3)


def test_mt_grpo_rewards():
    method = plugin("mt-grpo")
    told = Step("1", tool_calls=4, failed_calls=1, rewards={"gold_in_result": 0.0})
    assert_close(method.tool_reward(episode(0, [told, VALID])), 0.15)
    assert_close(method.outcome_bonus(episode(0, [INVALID, VALID], text="1 or 2")), 0.5 + 0.2)
    assert_close(method.outcome_bonus(episode(0, [told], text="1")), 0.4)


def gaining(gains, reward):
    made = episode(reward, [VALID] * (len(gains) + 1))
    made.notes[GAINS] = gains
    return made


def test_igpo_tells_wrong_episodes_apart():
    batch = episodes([gaining([0.4], 0), gaining([-0.05], 0)])
    assert credit("grpo", batch) == [[0, 0], [0, 0]]
    assert_close(credit("igpo", batch), [[1.239, -0.482], [-1.239, -0.482]], 1e-3)
    assert_close(credit("igpo:separate_pools=true", batch), [[1, 0], [-1, 0]])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(-8, 8).map(lambda n: n / 8), min_size=1, max_size=4), min_size=2, max_size=4))
def test_igpo_standardises_and_then_accumulates(rewards):
    pool = [value for own in rewards for value in own]
    scores = [[(value - fmean(pool)) / (pstdev(pool) or 1) for value in own] for own in rewards]
    expected = [[sum(0.5**k * z for k, z in enumerate(own[t:])) for t in range(len(own))] for own in scores]
    batch = episodes([gaining(own[:-1], own[-1]) for own in rewards], [gaining([3.0], 5), gaining([], 0)])
    assert_close(credit("igpo:gamma=0.5", batch)[:-2], expected, 1e-3)


def test_simple_tir_keeps_a_void_episode_in_the_baseline_and_out_of_the_loss():
    method, rows = plugin("simple-tir"), [walk(1, "a"), walk(0, "a"), walk(0, "a"), episode(0, [VALID, INVALID])]
    (trained,) = method.minibatches(with_advantages(method, episodes(rows)))
    assert trained.rollouts == rows[:3]
    assert_close(token_gradients(method, trained)[1], [[1.5 / 3], [-0.5 / 3], [-0.5 / 3]])


def test_simple_tir_leaves_an_overlong_episode_out_of_both():
    method, rows = plugin("simple-tir"), [walk(1, "a"), walk(0, "a"), walk(0, "a"), walk(0, "a")]
    rows[3].ending = "context cap"
    (trained,) = method.minibatches(with_advantages(method, episodes(rows)))
    assert_close(ragged(trained.advantages, trained), [[1.155], [-0.577], [-0.577]], 1e-3)
    assert method.minibatches(with_advantages(method, episodes([episode(0, [INVALID]), rows[3]]))) == []


def test_simple_tir_keeps_pass_rates_from_a_tenth_to_nine_tenths():
    kept = [plugin("simple-tir").informative(group_of([1] * n + [0] * (20 - n))) for n in (1, 2, 18, 19)]
    assert kept == [False, True, True, False]


def test_arpo_forks_more_often_where_entropy_rose():
    method, made = plugin("arpo:window=2"), walk(0, "abcde")
    method.harness.model = lambda: SimpleNamespace(vocabulary_size=100)
    # H is over the first two positions, in units of log 100.
    made.turns = [
        replace(turn, top_entropies=(4.60517 * h / 2, 4.60517 * h / 2, 9.0))
        for turn, h in zip(made.turns, (0.5, 1.0, 0.0, 9.0, 0.0), strict=True)
    ]
    assert_close([method.fork_chance(made, kept) for kept in (1, 2, 3, 4)], [0.5, 0.6, 0.4, 1.0])


def answering(correct, *answers):
    return episode(correct, [Step(action=answer, valid=answer is not None) for answer in answers])


def test_ufo_rewards_early_and_varied_answers():
    rows = [
        answering(1, "a"),
        answering(1, "a", "b", "c"),
        answering(1, "a + b", "A+B", "c"),
        answering(0, *"aaaaa"),
        answering(0, None, None),
    ]
    plugin("ufo").shape([Group(PROBLEM, rows, 4)])
    assert_close([row.reward for row in rows], [1, 0.25, 0.083, -0.4, 0], 1e-3)


def test_multi_attempt_does_not_discount_a_late_success():
    rows = [answering(1, "a"), answering(1, "a", None, "c"), answering(0, "a", None), answering(0, None)]
    assert [row.reward + failure(row) for row in rows] == [1, 1, -0.5, -1]


def test_multi_attempt_has_its_kl_term_in_the_loss_alone():
    method = plugin("multi-attempt")
    batch = batch_of(group_of([1]), reference=[[-2.0]], advantages=[[0.0]])
    assert_close(token_gradients(method, batch)[0], 0.01 * 0.367879, 1e-7)  # e^-1 - 1 + 1
    assert not method.kl_penalties(batch).any()


def in_domain(domain, rewards, lengths):
    group = group_of(rewards, lengths)
    for rollout in group.rollouts:
        rollout.problem = Problem(domain, "a question", "1", domain=domain)
    return group


def test_task_advantage_norm_standardises_each_tasks_tokens():
    batch = batch_of(in_domain("a", [1, 0], [1, 3]), in_domain("b", [1, 0], [3, 1]), in_domain("c", [1, 1], [1, 2]))
    assert_close(credit("task-advantage-norm", batch), [[1.5], [-0.5] * 3, [0.5] * 3, [-1.5], [0], [0, 0]])
    assert_close(credit("task-advantage-norm:sample_std=false", batch)[:2], [[1.732], [-0.577] * 3], 1e-3)


def test_task_advantage_norm_pools_a_tasks_groups_and_takes_credit_by_turn():
    batch = episodes([walk(1, "01"), walk(1, "0201")], [walk(1, "0"), walk(0, "0")])
    values = [value for row in credit("task-advantage-norm:base=gigpo", batch) for value in row]
    assert_close([fmean(values), stdev(values)], [0, 1])
    assert values[0] > values[1] > values[2]


@pytest.mark.parametrize(("update", "cap"), [(1, 10), (100, 10), (101, 20), (200, 20), (201, 30), (301, 30)])
def test_scaling_inter_rl_raises_the_cap_in_stages(update, cap):
    assert plugin("scaling-inter-rl", Curriculum, progress=(update - 1) / 300, max_turns=30).turn_cap() == cap


@pytest.mark.parametrize("caps", ["[1, 0.5]", "[0, 1]", "[0.5, 2]", "[]"])
def test_scaling_inter_rl_refuses_caps_that_are_no_rising_shares(caps):
    with pytest.raises(InputError, match="caps"):
        plugin(f"scaling-inter-rl:caps={caps}", Curriculum)
