"""Any algorithm, curriculum and reward train together, or are refused before an update with what they lack."""

from itertools import cycle

import pytest

from support import tiny_policy, tiny_setup
from zoo.api import Algorithm, Curriculum, InputError, Reward
from zoo.harness import registry
from zoo.harness.registry.entrants import Entrant
from zoo.harness.setup.compatibility import what_is_missing
from zoo.harness.training.training import Training

NEED_A_CLASSIFIER = {"reward-model", "segment-reward"}


def built_in(base, for_episodes=False):
    entries = registry.installed(base.kind).items()
    names = [name for name, entry in entries if entry.package == "rlvr-zoo" and name not in NEED_A_CLASSIFIER]
    return [name for name in names if ("environment" in registry.create(base, name).reads()) == for_episodes]


ALGORITHMS, CURRICULA, REWARDS = map(built_in, (Algorithm, Curriculum, Reward))
LACKING = {
    "the label-free": "chord gpg gtpo multi-attempt off-policy-sequence-mask r3 reinforce-plus-plus "
    "semantic-soft-bootstrapping",
    "none of the rubrics": "clpo",
    "needs a label-free reward": "copris kl-cov multi-agent-evolve pipeline-rl rover",
    "needs the verifier 'sql'": "cppo high-entropy-mask online-dpo relex sft",
    "with no gap": "decoupled-ppo icepop sequence-rejection",
    "needs a teacher model": "gkd",
    "its vocabulary lacks": "ufo",
}
"""Why some combinations cannot run on this suite, each by its algorithm."""
REFUSED = {algorithm: cause for cause, names in LACKING.items() for algorithm in names.split()}


def combination(index):
    """The whole product is too large, so each algorithm meets a curriculum and a reward in rotation."""
    reward = REWARDS[index % len(REWARDS)]
    alone = reward == "outcome" or registry.find("reward", reward).plugin.label_free
    curriculum = CURRICULA[index % len(CURRICULA)]
    return Entrant(ALGORITHMS[index], curriculum, reward if alone else f"outcome+{reward}")


def refusal(entrant, suite=None):
    plugins = entrant.build()
    suite = suite or ("judge-tiny" if plugins.reads() & {"roles", "judge", "rubrics"} else "chain-tiny")
    setup = tiny_setup(suite, prompts=2, group_size=4, budget="3steps")
    if missing := what_is_missing(setup, plugins):
        return missing
    training = Training(setup, plugins, tiny_policy(setup), seed=0)
    try:
        training.step()
    except InputError as error:
        assert not training.counts["updates"]
        return str(error)
    while training.step():
        pass
    assert (training.meter.spent["steps"] == 3 or training.is_finished) and training.meter.spent["flops"] > 0
    return None


@pytest.mark.slow
@pytest.mark.parametrize("entrant", list(map(combination, range(len(ALGORITHMS)))), ids=lambda entrant: entrant.name)
def test_a_combination_trains_unless_it_is_known_to_lack_something(entrant):
    message = refusal(entrant)
    assert (message is not None) == (entrant.algorithm in REFUSED), message
    if message:
        assert REFUSED[entrant.algorithm] in message
        assert any(f"'{part}'" in message for part in entrant.name.replace("+", " / ").split(" / "))


SUITES = {"spiral": "tictactoe-tiny", "mars": "tictactoe-tiny", "score": "recheck-tiny", "pag": "recheck-tiny"}
FOR_EPISODES = list(
    zip(
        built_in(Algorithm, for_episodes=True),
        cycle([*built_in(Curriculum, for_episodes=True), "uniform", "vcrl"]),
        cycle([*built_in(Reward, for_episodes=True), "answer-f1"]),
    )
)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "curriculum", "reward"), FOR_EPISODES)
def test_a_combination_for_episodes_trains_on_them_and_is_refused_without(algorithm, curriculum, reward):
    entrant = Entrant(algorithm, curriculum, f"outcome+{reward}")
    assert refusal(entrant, SUITES.get(algorithm, "lookup-tiny")) is None
    assert f"'{algorithm}'" in refusal(entrant)
