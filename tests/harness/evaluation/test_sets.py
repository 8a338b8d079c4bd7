"""Evaluation's own decoding, and several sets."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from support import run_here, tiny_policy, tiny_setup
from zoo.api import InputError
from zoo.engine.sampling.draws import Drawing
from zoo.engine.sampling.rows import Prompt
from zoo.harness.evaluation.evaluator import Evaluator, by_kind
from zoo.harness.evaluation.metrics import metric_names
from zoo.harness.registry.entrants import Entrant
from zoo.harness.setup.loading import load_for_evaluation, load_setup
from zoo.harness.setup.suite import resolve_suite


@pytest.mark.parametrize(("top_p", "kept"), [(0.4, [1]), (0.6, [1, 3]), (0.85, [0, 1, 3]), (1, [0, 1, 2, 3])])
def test_top_p_keeps_the_fewest_likeliest_tokens_that_reach_it(top_p, kept):
    chances, rows = np.array([0.15, 0.5, 0.05, 0.3]), 2000
    uniforms = (torch.arange(rows, dtype=torch.float64)[:, None] + 0.5) / rows
    logits = torch.tensor(chances).float().log().expand(rows, 4)
    settings = torch.cat([uniforms, torch.tensor([1, top_p, 0]).expand(rows, 3)], 1)
    tokens, _ = Drawing(tempered=False, greedy=False, nucleus=True, top=0).draw(logits, settings)
    expected = np.isin(range(4), kept) * chances / chances[kept].sum()
    assert (tokens.bincount(minlength=4) / rows).tolist() == pytest.approx(expected, abs=1e-3)


def test_sampled_frequencies_are_those_of_the_tempered_and_then_truncated_distribution():
    from transformers import TopPLogitsWarper

    setup = tiny_setup()
    policy = tiny_policy(setup)
    (ids,) = policy.codec.prompts(setup.splits.train[-1:])
    ids += policy.codec.encode(["("])[0]
    (turns,) = policy.sampler.sample([Prompt(ids, 3000, 1, 1.5, 0.8)], np.random.default_rng(0))
    logits = policy.network.model(torch.tensor([ids])).logits[:, -1].detach() / 1.5
    expected = TopPLogitsWarper(0.8)(None, logits)[0].double().softmax(0)
    counts, possible = Counter(turn.tokens[0] for turn in turns), expected.nonzero()[:, 0].tolist()
    assert set(counts) == set(possible) and len(possible) > 1
    assert chisquare([counts[token] for token in possible], 3000 * expected[possible].numpy()).pvalue > 0.01


def evaluated(suite="countdown-tiny", **settings):
    setup = tiny_setup(suite, **settings)
    found = Evaluator(tiny_policy(setup), setup.suite, setup.evaluation_problems, 0, setup.evaluation_task).evaluate()
    assert metric_names(setup) <= found.metrics.keys()
    return found


def test_exact_pass_at_k_follows_temperature_and_length_and_is_not_offered_under_top_p():
    assert evaluated(eval_temperature=0.5).metrics == evaluated(temperature=0.5).metrics != evaluated().metrics
    assert evaluated(eval_max_tokens=8).metrics == evaluated(max_tokens=8).metrics
    nucleus = evaluated(eval_top_p=0.5, samples=6)
    assert not nucleus.exact and [name for name in nucleus.metrics if "@" in name and name[-1] == "6"] == [
        "pass@6",
        "maj@6",
    ]


def test_the_rates_of_change_are_known_beforehand_just_where_an_answer_can_be_revised():
    assert "wrong to right" in metric_names(tiny_setup("recheck-tiny")) & evaluated("recheck-tiny").metrics.keys()
    assert "wrong to right" not in metric_names(tiny_setup("tictactoe-tiny"))


def test_top_p_reaches_episodes():
    assert evaluated("lookup-tiny", eval_top_p=1e-6, samples=2).metrics["diversity"] in (None, 1)


def test_evaluation_settings_and_saved_rollouts_change_no_training():
    def trained(**settings):
        record = run_here(tiny_setup(budget="3steps", evaluations=3, save_models=False, **settings), Entrant("grpo"))
        return record.batches, record.metrics

    plain, silent = trained(save_rollouts=4), trained(save_rollouts=0)
    assert plain == silent
    assert trained(eval_temperature=0.3, eval_top_p=0.7, eval_max_tokens=9, samples=3)[0] == plain[0]


def test_figures_by_domain():
    problem = tiny_setup().splits.train[0]
    problems = [replace(problem, level=None, domain=domain) for domain in ("a", "b", "a", None)]
    assert by_kind(problems, [1, 0.25, 0, 1]) == {"domain a": 0.5, "domain b": 0.25}


@pytest.fixture
def suite_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problems = tiny_setup().splits.train
    for name, own in (("train", problems[:30]), ("easy", problems[28:32]), ("hard", problems[40:46])):
        rows = [{"id": n, "prompt": p.prompt, "answer": p.answer, **p.data} for n, p in enumerate(own)]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    small = {"task": "train.jsonl", "budget": "1step", "prompts": 2, "save_models": False, "base_temperatures": ()}
    return lambda *sets: resolve_suite("countdown-tiny", small | {"eval_task": sets}, {})


def test_each_set_has_its_own_settings_and_none_is_trained_on(suite_with):
    suite = suite_with("easy.jsonl", "hard.jsonl:name=long:samples=2:top_p=0.9:max_tokens=3:verifier=exact")
    setup, notes = load_setup(*suite)
    assert any("2 problems occur in both the training and the test" in note for note in notes)
    record = run_here(setup, None)
    metrics = record.metrics
    assert metric_names(setup) <= metrics.keys() and {"easy/pass@256", "long/pass@2"} <= metrics.keys()
    assert "pass@4" not in metrics and metrics["long/length"] <= 3 < metrics["easy/length"]
    assert metrics["pass@1"] == pytest.approx((metrics["easy/pass@1"] + metrics["long/pass@1"]) / 2)
    assert Counter((own["set"], own["samples"]) for own in record.problems) == {("easy", 8): 4, ("long", 2): 6}
    assert setup.describe("")["evaluation_sets"]["long"]["verifier"]["name"] == "exact"
    assert run_here(load_for_evaluation(*suite)[0].sets["easy"], None).metrics["pass@1"] == metrics["easy/pass@1"]


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["easy.jsonl", "./easy.jsonl"], "two evaluation sets are called 'easy'"),
        (["easy.jsonl:samples=0"], "the evaluation set 'easy': .*samples=0"),
        (["easy.jsonl:name=a/b"], "a set's name may hold only"),
        (["easy.jsonl", "hard.jsonl:verifier=maths"], "the evaluation set 'hard': .*Did you mean 'math'"),
        (["easy.jsonl", "missing.jsonl"], "there is no file or folder 'missing.jsonl'"),
    ],
)
def test_bad_sets_are_named(suite_with, sets, message):
    with pytest.raises(InputError, match=message):
        load_setup(*suite_with(*sets))
