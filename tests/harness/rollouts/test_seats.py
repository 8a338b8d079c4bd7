"""Episodes with several seats, new contexts and a simulator, on the embedded Countdown model."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from harness.rollouts.parts import Dice, Game, game_setup, game_training
from support import assert_close, tiny_policy
from zoo.api import Ask, Environment, InputError, Request, Step, Verdict
from zoo.engine.models.flops import flops_of_folder
from zoo.engine.training.packing import Continuation
from zoo.harness.evaluation.transcripts import parts_of
from zoo.harness.registry.entrants import Entrant
from zoo.harness.training.training import Training
from zoo.harness.training.updates import turns
from zoo_plugins.suites.countdown_tiny import MODEL

SECRETS = ("37 38 37 38", "39 36 39 36")


class Cards(Environment):
    """Each seat is shown its secret before each reply. Seat 0 pays seat 1 at every turn, and wins 10 at the end."""

    max_turns, seats = 5, 2
    stop_strings = tuple("0123456789)")
    taken = 0

    def reset(self):
        return f"{SECRETS[0]} {self.problem.prompt}"

    def step(self, reply):
        self.taken += 1
        seat = self.taken % 2
        step = Step(SECRETS[seat], self.taken == 5, seat=seat, payoffs={0: 9.0 if self.taken == 5 else -1.0, 1: 1.0})
        return replace(step, prompt=f"{SECRETS[1]} {self.problem.prompt}") if self.taken == 1 else step

    def outcome(self, reply):
        return Verdict(True)


class TwoSided(Game):
    def self_play(self, problem):
        return self.rules(problem)


def played(rules, count=2, request=None, **settings):
    setup = game_setup(TwoSided(rules=rules), **settings)
    policy = tiny_policy(setup)
    requests = [Request(problem, **request or {}) for problem in setup.splits.train[:count]]
    return policy, policy.sample(requests, np.random.default_rng(0), 3, 16, 1.0, setup.splits.source)


def holds(ids, part):
    return any(ids[start : start + len(part)] == part for start in range(len(ids)))


@pytest.mark.parametrize("self_play", [False, True])
def test_a_seat_neither_reads_nor_is_trained_on_anothers_private_tokens(self_play):
    setup = game_setup(TwoSided(rules=Cards))
    training = Training(setup, Entrant("grpo").build(), tiny_policy(setup), 0)
    harness = training.plugins.algorithm.harness
    groups = harness.rollout([Request(problem, self_play=self_play) for problem in harness.problems[:2]])
    batch, secrets = training.loop.credit(groups), [harness.encode(secret) for secret in SECRETS]
    assert {len({turn.seat for turn in row.turns}) for row in batch.rollouts} == {1 if self_play else 2}
    for row in batch.rollouts:
        for seat in {turn.seat for turn in row.turns}:
            expected = (*harness.context(row.problem)[:1], *secrets[seat], *harness.context(row.problem)[1:])
            for turn in (turn for turn in row.turns if turn.seat == seat):
                assert turn.context == expected and not holds(turn.context, secrets[1 - seat])
                expected += turn.tokens + secrets[seat]
    # The trainer's log-probs are those of each context read by itself, and are the sampler's.
    alone = [value for turn in turns(batch) for value in harness.logprobs([(turn.context, turn.tokens)], "test")[0]]
    assert_close(batch.old.logprobs[batch.mask], alone)
    assert_close(batch.sampler[batch.mask], alone)


def test_a_payoff_reaches_its_seat_whoever_moved():
    _, sampled = played(Cards, 1, {"self_play": True})
    rows = sampled.groups[0].rollouts
    assert [[step.rewards["payoff"] for step in row.steps] for row in rows] == [[-2, -2, 9], [3, 2]] * 3
    assert all(row.correct and turn.provenance for row in rows for turn in row.turns)


def test_a_transcript_shows_what_each_seat_read():
    policy, sampled = played(Cards, 1)
    parts = list(parts_of(sampled.groups[0].rollouts[0], policy.codec))
    assert [label for label, _ in parts[:5]] == [
        *("prompt, seat 0", "reply 1, seat 0", "prompt, seat 1", "reply 2, seat 1", "observation 2, seat 0")
    ]
    assert parts[4][1] == SECRETS[0]


class Echo(Dice):
    def step(self, reply):
        return Step(prompt="1 </s> <s> 2 :", done=super().step(reply).done)


def test_a_new_prompt_replaces_the_context_and_holds_no_control_token():
    policy, sampled = played(Echo)
    later = {turn.context for group in sampled.groups for row in group.rollouts for turn in row.turns[1:]}
    assert list(map(policy.codec.text, later)) == ["<s> 1 2 :"]


def test_a_seat_with_no_context_is_an_error_that_names_the_remedy():
    class Rude(Dice):
        def step(self, reply):
            return Step("1", seat=1)

    with pytest.raises(ValueError, match=r"seat 1, which has no context yet: give it a Step\.prompt"):
        played(Rude)


@pytest.mark.parametrize("rules", [Cards, Dice])
def test_an_episode_that_goes_on_a_turn_at_a_time_is_one_that_was_never_stopped(rules):
    class Loaded(rules):
        def step(self, reply):
            self.host = replace(self.host, rng=np.random.default_rng(1))
            return super().step(reply)

    harness = game_training(rules=Loaded).plugins.algorithm.harness
    greedy = Request(harness.problems[0], group_size=1, temperature=0)
    ((whole,),) = (group.rollouts for group in harness.rollout([greedy]))
    row = harness.rollout([replace(greedy, max_turns=1, forkable=True)])[0].rollouts[0]
    while len(row.turns) < row.max_turns:
        row = harness.rollout([replace(greedy, fork=(row, len(row.turns)), max_turns=len(row.turns) + 1)])[0].rollouts[
            0
        ]
    assert [(own.context, own.tokens, own.step) for own in row.turns] == [
        (own.context, own.tokens, own.step) for own in whole.turns
    ]
    assert (row.ending, row.verdict) == (whole.ending, whole.verdict)
    with pytest.raises(ValueError, match="cannot be forked after turn"):
        harness.rollout([replace(greedy, fork=(row, len(row.turns)))])


def test_a_stopped_episodes_environment_lives_no_longer_than_its_rollout():
    alive = weakref.WeakSet()

    class Counted(Dice):
        def clone(self):
            alive.add(twin := super().clone())
            return twin

    policy, sampled = played(Counted, request={"forkable": True, "max_turns": 1})
    assert alive
    del sampled
    gc.collect()
    assert policy and not alive


class Consulting(Environment):
    """Asks the simulator the problem, then the same again, and shows both answers."""

    max_turns = 2

    def step(self, reply):
        def again(first):
            return Step(ask=Ask(self.problem.prompt, 2, 0, lambda second: Step(f"{first} : {second}")))

        return Step(ask=Ask(self.problem.prompt, 3, then=again))

    def outcome(self, reply):
        return Verdict(False)


def test_the_simulator_answers_repeatably_and_is_charged_for_what_it_read_and_wrote():
    (policy, sampled), (_, again) = (played(Consulting, 1, simulator=str(MODEL)) for _ in range(2))
    rows, context = sampled.groups[0].rollouts, policy.codec.prompts([sampled.groups[0].problem])[0]
    assert [row.turns for row in rows] == [row.turns for row in again.groups[0].rollouts]
    answers = [step.observation.split(" : ") for row in rows for step in row.steps]
    assert len({first for first, _ in answers}) > 1 == len({second for _, second in answers})
    assert all(policy.codec.text(row.turns[1].context).endswith(row.steps[0].observation) for row in rows)
    rounds = [[Continuation(context, (0,) * tokens)] * 3 for tokens in (3, 2, 3, 2)]
    assert sampled.simulator_flops == sum(map(flops_of_folder(MODEL).forward, rounds))


def test_training_pays_for_the_simulator_which_never_changes_and_identifies_the_setup():
    training = game_training(rules=Consulting, simulator=str(MODEL))
    training.step()
    assert 0 < training.meter.breakdown["simulator"] < training.meter.spent["flops"]
    described = game_setup(simulator=str(MODEL)).describe("cpu")
    assert described["simulator"] == described["model"] and "simulator" not in game_setup().describe("cpu")


def test_asking_with_no_simulator_names_the_setting():
    with pytest.raises(InputError, match="--set simulator=MODEL"):
        played(Consulting)


def test_a_question_that_fills_the_simulators_context_ends_the_episode():
    class Verbose(Consulting):
        def step(self, reply):
            return Step(ask=Ask("1 " * 5000))

    _, sampled = played(Verbose, 1, simulator=str(MODEL))
    assert {(row.ending, row.steps[0].ask) for row in sampled.groups[0].rollouts} == {("context cap", None)}
