"""The rules of the methods for agents, on episodes made by hand. Each figure was worked out from the written rule."""

from dataclasses import replace
from math import exp, log
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from made_up_episodes import INVALID, VALID, credit, episode, episodes, walk
from support import PROBLEM, assert_close, batch_of, group_of, plugin, ragged, token_gradients
from zoo.api import Curriculum, Group, Problem, Reward, Step, Verdict
from zoo.api.batch import Scores
from zoo.harness.training.updates import with_advantages
from zoo_plugins.algorithms.archer import advantage
from zoo_plugins.rewards.answer_f1 import f1

CALL = Step(tool_calls=1)


def paid_by_turn(rewards, seat=0, lengths=None):
    """An episode whose turns earn these."""
    row, lengths = episode(0, [VALID] * len(rewards)), lengths or [1] * len(rewards)
    row.turns = [
        replace(turn, seat=seat, tokens=(0,) * size, logprobs=(-1.0,) * size)
        for turn, size in zip(row.turns, lengths, strict=True)
    ]
    placed = [value for paid, size in zip(rewards, lengths, strict=True) for value in [0.0] * (size - 1) + [paid]]
    return replace(row, rewards={"turns": float(sum(rewards))}, token_rewards={"turns": tuple(map(float, placed))})


def test_refuel_regresses_the_gap_in_log_ratios_on_the_gap_in_rewards():
    batch = batch_of(group_of([1, 0]))
    assert_close(token_gradients(plugin("refuel"), batch), (1, [[2], [-2]]))
    assert_close(token_gradients(plugin("refuel"), batch, [[exp(0.75)], [exp(-0.25)]]), (0, [[0], [0]]))


@pytest.mark.parametrize("lengths", [[1, 1, 1], [3, 1, 2]])
def test_steppo_takes_one_value_and_one_discount_for_each_turn_whatever_its_length(lengths):
    values = [
        [value if not place else 9.0 for value, n in zip([0.2, 0.5, 0.4], lengths, strict=True) for place in range(n)]
    ]
    batch = batch_of(Group(PROBLEM, [paid_by_turn([0, 0, 1], lengths=lengths)], 4), old={"critic": values})
    batch = with_advantages(plugin("steppo:gamma=0.99"), batch)
    firsts = [0, lengths[0], lengths[0] + lengths[1]]
    assert_close((batch["value_targets"] - batch.old.values)[0, firsts], [0.780, 0.490, 0.600], 1e-3)
    assert_close(batch.advantages[0, firsts], [1.070, -0.911, -0.160], 1e-3)
    critic = plugin("steppo").critic_loss(replace(batch, current=batch.old))
    assert_close(critic, (0.7801**2 + 0.49**2 + 0.6**2) / 6)


def test_steppo_clips_a_turn_whole_and_weighs_turns_alike():
    batch = batch_of(Group(PROBLEM, [paid_by_turn([0, 1], lengths=[2, 1])], 4), advantages=[[1, 1, 1]])
    assert_close(token_gradients(plugin("steppo:kl=0"), batch, [[2, 0.5, 1]])[1], [[0.25, 0.25, 0.5]])
    assert_close(token_gradients(plugin("steppo:kl=0"), batch, [[1.1, 1, 1]])[1], [[0, 0, 0.5]])


def seeupo_weights(moves):
    """The gradient of the better episode at each update, if the turns' probabilities have moved so by then."""
    algorithm = plugin("seeupo:kl=0")
    batch = with_advantages(algorithm, episodes([walk(1, "abc"), walk(0, "abc")]))
    found = [
        token_gradients(algorithm, part, [own] * 2)[1][0]
        for part, own in zip(algorithm.minibatches(batch), moves, strict=True)
    ]
    return [[2 * value for value in own] for own in found]


def test_seeupo_goes_from_the_last_turn_to_the_first_and_carries_their_ratios_back():
    moved = seeupo_weights([[1, 1, 1], [1, 1, 1.1], [1, 1.15, 1.1]])
    assert_close(moved, [[0, 0, 0.707], [0, 0.778, 0], [0.849, 0, 0]], 1e-3)
    assert_close(seeupo_weights([[1, 1, 1]] * 3), [[0, 0, 0.707], [0, 0.707, 0], [0.707, 0, 0]], 1e-3)


def test_aepo_keeps_the_gradient_above_the_clip_and_scales_advantages_by_entropy():
    batch = batch_of(group_of([1]), advantages=[[1]])
    assert_close(token_gradients(plugin("aepo"), batch, [[1.5]], entropy=[[0.3]]), (-1.2, [[1.2]]))
    batch = batch_of(group_of([1], [3]), advantages=[[3, 3, 3]])
    assert_close(token_gradients(plugin("aepo"), batch, entropy=[[0.1, 0.5, 0.9]])[1], [[0.8, 1, 1.2]])


def with_entropies(*entropies):
    algorithm, row = plugin("aepo"), walk(0, "a" * len(entropies))
    algorithm.harness.model = lambda: SimpleNamespace(vocabulary_size=exp(1))
    row.turns = [replace(turn, top_entropies=(own,)) for turn, own in zip(row.turns, entropies, strict=True)]
    return algorithm, row


@pytest.mark.parametrize(("forked_after", "chance"), [([], 0.5), ([1, 3, 4], 0.444), ([1, 2, 3, 4], 0.375), ([3], 0.5)])
def test_aepo_forks_less_after_each_round_in_a_row_that_forked(forked_after, chance):
    algorithm, row = with_entropies(*[1.0] * 6)
    algorithm.forks(Group(PROBLEM, [row, *(replace(row, inherited=turn) for turn in forked_after)], 4), 5, 0)
    assert_close(algorithm.fork_chance(row, 5), chance, 1e-3)


@pytest.mark.parametrize(("entropies", "fresh"), [((1, 1), 9), ((3, 1), 10), ((1, 2, 4), 6), ((99, 0), 16)])
def test_aepo_starts_more_episodes_afresh_when_the_opening_is_the_unsure_part(entropies, fresh):
    algorithm, probe = with_entropies(*entropies)
    assert algorithm.fresh_episodes(probe, 16) == fresh


@pytest.mark.parametrize(("epoch", "weight"), [(0, 1), (75, 0.827), (76, 0.769), (150, 0.040)])
def test_epos_penalty_weight_follows_its_schedule(epoch, weight):
    assert_close(plugin("epo", progress=epoch / 150).penalty_weight(), weight, 1e-3)


@pytest.mark.parametrize("penalty", [0.1, 5])
def test_epos_corridor_changes_its_loss_but_not_its_gradient(penalty):
    algorithm = plugin(f"epo:penalty={penalty}")
    batch = batch_of(group_of([0], [3]), advantages=[[0, 0, 0]], old={"entropy": [[0.4, 0.5, 0.6]]})
    algorithm.observe(batch)
    entropy = torch.tensor([[0.2, 0.5, 1.2]], requires_grad=True)
    batch = replace(batch, current=Scores({"logprobs": batch.old.logprobs, "entropy": entropy}))
    assert_close(algorithm.penalties(batch), [[0, 0, penalty]])
    assert_close(1000 * (loss := algorithm.loss(batch)), (penalty - 1.9) / 3)
    assert_close(1000 * torch.autograd.grad(loss, entropy)[0], [[-1 / 3] * 3])


@pytest.mark.parametrize(("update", "replay", "bonus"), [(0, 0, 1), (50, 0.5, 0.854), (100, 1, 0.5), (200, 1, 0)])
def test_spear_trades_its_bonus_for_replay(update, replay, bonus):
    algorithm = plugin("spear:warmup=0.5:call_bonus=1", progress=update / 200)
    assert_close(algorithm.replay_weight(), replay)
    assert_close([algorithm.bonus(episode(0, [CALL] * calls)) for calls in (5, 12)], [bonus / 2, bonus], 1e-3)


def test_spear_replays_only_what_beats_the_median_group_and_then_empties_its_buffer():
    algorithm = plugin("spear:capacity=0.125:aggregation=token-mean", progress=0.5)
    algorithm.remember([group_of([0, 0.4]), group_of([0.2, 0.8]), group_of([0.8, 1])])
    (row,) = algorithm.replayed()
    assert row.reward in (0.8, 1) and row.notes == {"baseline": 0.5} and not algorithm.replayed()
    batch = batch_of(group_of([1, 0]), Group(PROBLEM, [row], 4))
    assert_close(token_gradients(algorithm, batch)[1], [[0.25], [-0.25], [0.5 * (row.reward - 0.5)]])


def test_group_turn_po_pools_the_returns_of_all_turns_and_pays_for_likeness():
    # The calls' word counts are (2, 1) and (1, 2), whose cosine is 0.8.
    right = episode(1, [replace(CALL, action="x x"), replace(CALL, action="y"), VALID])
    wrong = episode(0, [INVALID, replace(CALL, action="x y y")])
    assert_close(credit("group-turn-po", episodes([right, wrong])), [[0.468, 0.778, 1.122], [-1.425, -0.943]], 1e-3)
    assert_close(credit("group-turn-po", episodes([episode(0, [CALL])] * 2)), [[0], [0]])


@pytest.mark.parametrize(("text", "gradient"), [("tn-gspo", 1.252 / 1.2), ("tn-gspo:damp_gradient=false", 1.252)])
def test_tn_gspo_damps_the_ratio_of_an_episode_with_many_calls(text, gradient):
    def moved(calls):
        batch = batch_of(Group(PROBLEM, [episode(1, [Step(tool_calls=calls)])], 4), advantages=[[1]])
        return token_gradients(plugin(text), batch, [[exp(0.27)]])

    assert_close(moved(5), (-1.252, [[gradient]]), 1e-3)
    assert_close(moved(0), (-1.28, [[0]]))


@given(st.lists(st.floats(0.5, 2), min_size=4, max_size=4))
def test_tn_gspo_without_calls_is_gspo_with_a_wide_clip(ratios):
    batch, ratios = episodes([walk(1, "abc"), walk(0, "d")]), [ratios[:3], ratios[3:]]
    wide = token_gradients(plugin("gspo:clip_low=0.2:clip_high=0.28"), replace(batch), ratios)
    assert_close(token_gradients(plugin("tn-gspo"), replace(batch), ratios), wide)


def test_archer_takes_the_difference_of_the_minima():
    assert_close(advantage([(0.4, 0.7), (0.45, 0.5)]), 0.1)


def test_sweet_rls_critic_prefers_the_right_episodes_sum_of_turn_means():
    better, worse = paid_by_turn([0, 1], lengths=[2, 1]), paid_by_turn([0, 0, 0])
    batch = episodes([better, worse])
    batch = replace(batch, current=Scores({"logprobs": torch.tensor([[0.1, 0.3, 0.4], [-0.1, 0.1, -0.4]]) - 1}))
    assert_close(plugin("sweet-rl").critic_preferences(batch, [-1.0] * 6), 0.644, 1e-3)
    assert_close(plugin("sweet-rl:score=tokens").critic_preferences(batch, [-1.0] * 6), 0.673, 1e-3)
    assert_close(plugin("sweet-rl").critic_preferences(replace(batch, current=batch.old), [-1.0] * 6), log(2))


def test_sweet_rl_pairs_the_halves_of_a_ranking_and_no_ties():
    group = group_of([0] * 4)
    pairs = plugin("sweet-rl:pairs=20").paired(group, [0.3, 0.0, 0.2, 0.1])
    assert {tuple(row.reward for row in pair.rollouts) for pair in pairs} == {
        (0.3, 0),
        (0.3, 0.1),
        (0.2, 0),
        (0.2, 0.1),
    }
    assert not plugin("sweet-rl").paired(group, [0.0] * 4)
    assert_close(token_gradients(plugin("sweet-rl"), batch_of(pairs[0])), (log(2) + 0.01, [[0.06], [-0.05]]))


def test_supo_standardises_over_episodes_and_masks_an_unfinished_one_afterwards():
    summarised = episode(1, [Step(prompt="a"), Step(prompt="b"), VALID])
    assert_close(credit("supo", episodes([summarised, walk(0, "a")])), [[0.707] * 3, [-0.707]], 1e-3)
    rows = [summarised, walk(0, "a"), replace(walk(0, "a"), ending="turn cap"), walk(0, "a")]
    rows[3].verdict = Verdict(False, status="no answer")
    (part,) = plugin("supo").minibatches(with_advantages(plugin("supo"), episodes(rows)))
    assert_close(ragged(part.advantages, part), [[1.5] * 3, [-0.5]])


def attempts(first, second, judged=None):
    steps = [Step(correct=bool(first)), *[Step(action=judged)] * bool(judged), Step(correct=bool(second))]
    return episode(second, steps)


def test_score_pays_for_progress_in_its_second_stage_and_nothing_flows_back():
    batch = episodes([attempts(0, 0), attempts(0, 1), attempts(1, 0), attempts(1, 1)])
    assert_close(plugin("score", progress=0.5).attempt_rewards(batch), [[0, 0, 1, 1], [0, 11, -10, 1]])
    found = ragged(with_advantages(plugin("score", progress=0.5), batch).advantages, batch)
    assert_close(found, [[-2 / 3, -2 / 3], [-2 / 3, 14], [2 / 3, -14], [2 / 3, 2 / 3]])


def test_scores_first_stage_only_holds_the_first_attempt_still():
    def gradients(progress):
        rows = Group(PROBLEM, [attempts(0, 1), attempts(1, 1)], 4)
        batch = batch_of(rows, reference=[[-1 - log(2)] * 2] * 2, advantages=[[0, 0]] * 2)
        return token_gradients(plugin("score", progress=progress), batch)[1][0]

    assert credit("score", episodes([attempts(0, 1), attempts(1, 0)])) == [[0, 1], [0, -1]]
    # k3 has the slope 1 - 1/2, and each of the two rows weighs a half.
    assert_close([gradients(0.4), gradients(0.5)], [[-0.11 / 4, -0.01 / 4], [-0.01 / 4, -0.01 / 4]], 1e-6)


def test_pag_rewards_each_turn_for_its_own_work():
    rows = [attempts(0, 1, "wrong"), attempts(1, 0, "wrong"), episode(1, [Step(correct=True), Step(action="right")])]
    assert [plugin("pag").turn_rewards(row) for row in rows] == [[0, 1, 2], [1, 0, -1], [1, 1]]
    batch = batch_of(Group(PROBLEM, rows, 4), old={"critic": [[0.0] * 3, [0.0] * 3, [0.0] * 2]})
    batch = with_advantages(plugin("pag"), batch)
    assert ragged(batch["value_targets"], batch) == [[0, 1, 2], [1, 0, -1], [1, 1]]
    # Attempts have the mean 0.6 and the std 1.140, and checks 0.667 and 0.577.
    expected = [[-0.526, 0.577, 1.228], [0.351, -1.155, -1.403], [0.351, 0.577]]
    assert_close(ragged(batch.advantages, batch), expected, 1e-3)


def test_spiral_keeps_a_running_baseline_for_each_seat():
    rows = [paid_by_turn([paid], seat) for _ in range(3) for seat, paid in enumerate([1, -1])]
    algorithm, group = plugin("spiral"), Group(PROBLEM, rows, 4)
    algorithm.note_baselines([group])
    assert_close(algorithm.advantages(batch_of(group)), [1, -1, 0.95, -0.95, 0.9025, -0.9025])


def test_spiral_drops_rows_with_no_advantage():
    batch = with_advantages(plugin("spiral"), episodes([paid_by_turn([0]), paid_by_turn([1])]))
    assert [part.rewards.tolist() for part in plugin("spiral").minibatches(batch)] == [[1]]


@given(st.floats(-5, 5))
def test_mars_sums_first_and_then_centres_within_a_seat(other):
    rows = [*map(paid_by_turn, ([1, -1], [0, 1], [0, 1])), paid_by_turn([other, 1], seat=1)]
    assert_close(credit("mars:valid_bonus=0", episodes(rows))[:3], [[-0.5, -1.5], [0.5, 0.5], [0.5, 0.5]])


def test_the_code_of_mars_centres_on_distinct_returns_and_whitens():
    # Centred rewards are (2, -1, -1)/3 and 0; less the mean of seat 0's distinct values they go as (1, -1, -1) and 0.
    rows = [*map(paid_by_turn, ([1], [0], [0])), paid_by_turn([5], seat=1)]
    assert_close(credit("mars:form=code", episodes(rows)), [[1.306], [-0.783], [-0.783], [0.261]], 1e-3)
    assert_close(credit("mars", episodes([episode(0, [VALID]), episode(0, [INVALID])])), [[5.025], [-5.025]])


def test_magrpo_passes_up_the_mean_of_the_children():
    algorithm, parents = plugin("magrpo"), group_of([0, 0.5])
    for row, children in zip(parents.rollouts, ([1, 0], [0, 0]), strict=True):
        algorithm.back_up(row, group_of(children))
    assert_close([row.reward for row in parents.rollouts], [0.45, 0.5])
    assert_close(token_gradients(algorithm, batch_of(parents))[1], [[-0.5], [0.5]])


def test_at_grpo_goes_on_from_the_first_of_the_best():
    group = group_of([0, 2, 1, 1])
    assert_close(credit("at-grpo", batch_of(group)), [[-1.225], [1.225], [0], [0]], 1e-3)
    assert plugin("at-grpo").continued(group.rollouts) == [group.rollouts[1]]
    assert plugin("at-grpo").continued(group.rollouts[2:]) == [group.rollouts[2]]


def test_zerosearchs_noise_rises_slowly_at_first():
    found = [plugin("zerosearch", Curriculum, progress=share / 4).noise() for share in range(5)]
    assert_close(found, [0, 0.069, 0.167, 0.305, 0.5], 1e-3)


def answered(answer, *calls):
    row = episode(1, [CALL] * len(calls) + [VALID])
    row.turns = [replace(turn, text=text) for turn, text in zip(row.turns, [*calls, ""], strict=True)]
    return replace(row, verdict=Verdict(answer is not None, answer))


def test_answer_f1_takes_the_best_alias():
    problem = Problem("p", "Where?", "Gotham", data={"aliases": ["The New York"]})
    group = Group(problem, [answered("new york city"), answered("Gotham!"), answered("Boston"), answered(None)], 4)
    assert_close(plugin("answer-f1:invalid=-1", Reward).score(group), [0.8, 1, 0, -1])
    assert (f1("yes it is", "yes"), f1("Yes.", "yes"), f1("A", "a"), f1("?", "!")) == (0, 1, 1, 0)


@given(st.text(), st.text(min_size=1))
def test_f1_is_a_symmetric_share_and_whole_for_the_gold_answer(answer, gold):
    assert 0 <= f1(answer, gold) == f1(gold, answer) <= f1(gold, gold) == 1


def test_tool_use_pays_for_variety_and_charges_for_calls():
    rows = [answered("a", "<search>x</search>", '{"name": "python"}'), answered("a", *["<search>python</search>"] * 5)]
    group = Group(PROBLEM, [*rows, answered("a"), answered("a", *["x"] * 9)], 4)
    assert_close(plugin("tool-use", Reward).score(group), [-1 / 7, -0.357, 0, -0.5], 1e-3)
    assert_close(plugin("tool-use:cost=0:variety=0.1:bonus=0.5", Reward).score(group), [0.6, 0.5, 0, 0.5])


def test_turn_rewards_fall_at_the_end_of_their_turns():
    row = paid_by_turn([0, 0], lengths=[2, 1])
    paid = [{"a": 1.0, "b": 2.0}, {"b": -1.0}]
    row.turns = [replace(turn, step=Step(rewards=own)) for turn, own in zip(row.turns, paid, strict=True)]
    assert plugin("turn-rewards:weight=2", Reward).score(Group(PROBLEM, [row], 4)) == [[0, 6, -2]]
    assert plugin("turn-rewards:only=a", Reward).score(Group(PROBLEM, [row], 4)) == [[0, 1, 0]]
