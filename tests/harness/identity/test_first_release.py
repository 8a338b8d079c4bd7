"""What release 0.1 stored is reused for as long as it would come out the same, and no longer."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import zoo as core
from same_results import present_digests
from zoo.harness.bench.bench import Bench, Launch, Rows
from zoo.harness.identity import first_release
from zoo.harness.identity.first_release import first_fingerprint, table
from zoo.harness.registry.entrants import Entrant, parse_entrants
from zoo.harness.setup.suite import resolve_suite
from zoo.harness.training.checkpoints import checkpointed_share
from zoo.harness.tuning.stored import with_tuning
from zoo.results.board import build_board
from zoo.results.formats.remarks import mixed_versions
from zoo.results.store import Store

STORED = Path(__file__).parents[2] / "stored" / "format-1"
OWN = """from zoo.api import About
from zoo.api.bases import Clipped
from zoo_plugins.algorithms.grpo import Grpo
class Plain(Clipped):
    name, about = "plain", About("")
class Variant(Grpo):
    name, about = "variant", About("")
"""


def test_every_edit_to_a_built_in_has_been_judged():
    assert table()["same results"] == present_digests(), "see tests/same_results.py"


def test_the_fingerprints_that_the_release_stored_are_recognised(tmp_path, monkeypatch):
    """The file holds what that release computed, for every built-in and for plugins in a file and in a package."""
    (tmp_path / "loose.py").write_text(OWN)
    (tmp_path / "packed.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    stored = json.loads((STORED / "fingerprints.json").read_text(encoding="utf-8"))
    packed = __import__("packed")
    found = {f"packed.{each.__name__}": [each()] for each in (packed.Plain, packed.Variant)}
    found |= {row: Entrant(*(part or None for part in row.split("|"))).build().all() for row in stored if "|" in row}
    assert {row: first_fingerprint(plugins, "478aac2807279d58") for row, plugins in found.items()} == stored


def test_a_reward_that_now_reads_reasoning_otherwise_is_rerun_on_a_real_model():
    assert first_fingerprint(Entrant("grpo", None, "format").build().all(), "another model") is None


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """The stored folder, as if its verifier's verdicts had never changed."""
    folder = shutil.copytree(STORED, tmp_path / "copy")
    model = Store(folder / "release").records()[0].setup["model"]
    monkeypatch.setitem(core.results.migrations._SAME_VERDICTS, model, ("countdown", 1, 2))
    suite = resolve_suite(str(folder / "suite.toml"), {}, {})
    return lambda *row: Bench.plan(
        *suite, Rows(parse_entrants(*row, None), 1, tuning=with_tuning), Launch(folder / "release")
    )


def test_its_runs_tuning_and_checkpoints_are_taken_up(plan):
    bench = plan("grpo", None)
    assert bench.jobs[0].record.trials == 2 and len(bench.store.records()) == 2
    assert not bench.store.retire_outdated([job.record for job in bench.jobs])
    bench = plan("ppo", "sec")
    assert checkpointed_share(bench.store, bench.jobs[0].record) == pytest.approx(2 / 3)


def test_a_new_row_beside_its_runs_is_not_taken_for_other_code(plan):
    bench = plan("rloo", None)
    old, planned = bench.store.records(), bench.jobs[0].record
    trained = next(record for record in old if record.name == "grpo")
    new = replace(trained, name="rloo", plugins=planned.plugins, setup_code=planned.setup_code)
    assert {own["name"] for own in new.plugins} & {own["name"] for own in trained.plugins}
    assert mixed_versions(build_board([*old, new])) == []


def test_they_are_not_once_the_verifier_is_edited(plan, monkeypatch):
    digest = first_release.code_digest
    monkeypatch.setattr(first_release, "code_digest", lambda own: "edited" if own.kind == "verifier" else digest(own))
    bench = plan("ppo", "sec")
    assert checkpointed_share(bench.store, bench.jobs[0].record) == 0
    bench._set_aside_outdated()
    assert bench.store.records() == []
