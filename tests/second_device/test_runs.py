"""Whole runs on the second device, with plugins of every kind, give the CPU's figures."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch

import stand_in
from small_models import ARCHITECTURES, assert_near, build, coupled_loss, gradient, plain_scores, sample
from stand_in import DEVICE, counts
from support import tiny_setup
from zoo.api import InputError
from zoo.engine.llama import forward
from zoo.engine.models.loading import Recipe
from zoo.engine.models.network import Network
from zoo.engine.training.learner import Learner
from zoo.engine.training.scoring import Scorer
from zoo.harness.bench.memory import check_memory
from zoo.harness.bench.works import works_of
from zoo.harness.devices import Slot
from zoo.harness.registry.entrants import Entrant
from zoo.harness.run import Job, Paused, execute
from zoo.results.records import Record
from zoo.results.store import Store
from zoo_plugins.suites import lookup_tiny

SMALL = {"budget": "2steps", "prompts": 2, "group_size": 4, "limit": 2, "samples": 2, "evaluations": 1}
CASES = {
    "a reference": ("countdown-tiny", Entrant("grpo"), {}),
    "the vocabulary's mean": ("countdown-tiny", Entrant("rover"), {}),
    "a critic": ("countdown-tiny", Entrant("ppo"), {}),
    "hidden states": ("countdown-tiny", Entrant("capo"), {}),
    "a temperature per position": ("countdown-tiny", Entrant("ead"), {}),
    "a reward from logits": ("countdown-tiny", Entrant("grpo", None, "self-certainty"), {}),
    "adapters": ("countdown-tiny", Entrant("grpo"), {"lora_rank": 4, "gradient_checkpointing": True}),
    "a stale, rounded sampler": ("countdown-tiny", Entrant("icepop"), {"sampler_lag": 1, "sampler_bits": 6}),
    "an aligned trainer": ("countdown-tiny", Entrant("qerl"), {"sampler_bits": 8, "aligned_trainer": True}),
    "pauses": ("countdown-tiny", Entrant("copris:tick=0.5"), {}),
    "a support": ("countdown-tiny", Entrant("nlpo:at_least=1"), {}),
    "the likeliest tokens": ("countdown-tiny", Entrant("rose:max_rounds=1"), {}),
    "a divergence": ("chain-tiny", Entrant("gkd"), {}),
    "a teacher": ("chain-tiny", Entrant("on-policy-distillation"), {}),
    "solutions": ("chain-tiny", Entrant("luffy"), {}),
    "branches": ("chain-tiny", Entrant("treerl"), {}),
    "a curriculum's model": ("chain-tiny", Entrant("grpo", "pcl", "outcome+cosine-length"), {}),
    "listed tokens": ("chain-tiny", Entrant("direct-opd"), {}),
    "a second trained model": ("pose-tiny", Entrant("r-zero"), {}),
    "a judge and embeddings": ("judge-tiny", Entrant("ruscarl", "dots:pool_batches=4"), {}),
    "an environment": ("frozenlake-tiny", Entrant("gigpo"), {}),
    "a tool": ("lookup-tiny", Entrant("arpo"), {}),
    "seats": ("tictactoe-tiny", Entrant("spiral"), {}),
    "critics of turns": ("tictactoe-tiny", Entrant("archer:critic_steps=1"), {}),
    "a simulator": (
        "lookup-tiny",
        Entrant("grpo", "zerosearch:simulate=true:max_tokens=3"),
        # No episode is paid, so the gradient is rounding noise, which Adam's usual epsilon would make a full step.
        {"simulator": str(lookup_tiny.MODEL), "wordings": {"search": "{query} ?"}, "adam_epsilon": 1e-4},
    ),
}


def run(setup, entrant, device, folder=None, stopping=lambda: False, observers=()):
    with TemporaryDirectory() as spare:
        job = Job(entrant, Record("row", 0, {}, {}), Store(folder or Path(spare)), observers)
        return execute(setup, job, Slot(str(device), 1), lambda report: None, stopping)


@pytest.mark.parametrize("case", CASES)
def test_a_run_gives_the_figures_of_the_cpu(case):
    suite, entrant, settings = CASES[case]
    setup = tiny_setup(suite, **SMALL | settings)
    ours, expected = (run(setup, entrant, device) for device in (DEVICE, "cpu"))
    assert counts["kernels"] and ours.device == "a stand-in" and ours.breakdown == expected.breakdown
    for batch, other in zip([*ours.batches, ours.metrics], [*expected.batches, expected.metrics], strict=True):
        assert batch == pytest.approx(other, rel=2e-2, abs=1e-3)


def test_a_run_in_bfloat16_resumes_exactly_and_tells_an_observer(tmp_path):
    setup, entrant = tiny_setup(**SMALL, precision="bfloat16", sampling_tokens=0), Entrant("grpo")
    with pytest.raises(Paused):
        run(setup, entrant, DEVICE, tmp_path, lambda: True)
    resumed = run(setup, entrant, DEVICE, tmp_path, observers=("tensorboard",))
    assert resumed.batches == run(setup, entrant, DEVICE).batches
    assert 1e-5 < resumed.batches[0]["sampler_gap_mean"] < 0.03
    assert list(tmp_path.rglob("events.out.*")) and list(tmp_path.rglob("model.safetensors"))


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_an_architecture_matches_plain_transformers(kind):
    plain, network = build(kind).eval(), Network(build(kind).to(DEVICE))
    turns = sample(network)
    coupled_loss(expected := plain_scores(plain, turns)).backward()
    assert_near([value for turn in turns for value in turn.logprobs], expected["logprobs"].detach())
    Learner(Scorer(network, 0.7, 4096), 1e-3, 0, 1).backward(turns, expected, coupled_loss)
    wanted = gradient(plain)
    assert (gradient(network.model).cpu() - wanted).norm() < 1e-3 * wanted.norm()


def test_training_pads_its_keys_so_that_no_length_is_64_modulo_128(monkeypatch):
    network, attend, lengths = Network(build().to(DEVICE)), forward.attend, set()
    turns = sample(network)
    monkeypatch.setattr(forward, "attend", lambda q, k, *rest: lengths.add(k.shape[2]) or attend(q, k, *rest))
    Scorer(network, 1, 4096).score(turns)
    assert lengths == {128}


@pytest.mark.parametrize("recipe", [{"lora_rank": 2, "lora_alpha": 4}, {"frozen": True}], ids=str)
def test_frozen_matrices_are_never_on_the_device_in_float32_together_nor_copied_to_sample(
    recipe, tmp_path, monkeypatch
):
    build("qwen2", hidden_size=128, intermediate_size=512, num_hidden_layers=4).save_pretrained(tmp_path)
    move, arrived = torch.Tensor.to, []

    def watched(tensor, *args, **kwargs):
        moved = move(tensor, *args, **kwargs)
        arrived.append(moved.nbytes * (tensor.is_cpu and not moved.is_cpu))
        return moved

    monkeypatch.setattr(torch.Tensor, "to", watched)
    network = Network.load(tmp_path, DEVICE, Recipe(torch.bfloat16, **recipe))
    assert network.decodes_directly and network.takes_cache and network.takes_trees
    assert sum(arrived) < 2.1 * sum(weight.numel() for weight in network.model.parameters())
    cat, largest = torch.cat, []
    monkeypatch.setattr(
        torch, "cat", lambda *given, **by: largest.append((joined := cat(*given, **by)).numel()) or joined
    )
    assert sample(network) and max(largest) < 128 * 512


def test_a_bench_whose_weights_cannot_fit_is_refused_and_a_tight_one_is_warned_of(monkeypatch, capsys):
    works, slots = works_of(tiny_setup(), {"base": None, "grpo": Entrant("grpo")}, 8, 1), [Slot(str(DEVICE), 1)]
    held = 16 * works["grpo"].model.parameters  # Weights, two moments and a reference.
    monkeypatch.setattr(stand_in.module, "total_memory", 2 * held - 1)
    check_memory(works, slots)
    assert not capsys.readouterr().err
    with pytest.raises(InputError, match=r"grpo will not fit.*a lower --jobs.*lora_rank=32"):
        check_memory(works, 2 * slots)
    monkeypatch.setattr(stand_in.module, "total_memory", held + 1)
    check_memory(works, slots)
    assert "grpo may not fit" in capsys.readouterr().err
