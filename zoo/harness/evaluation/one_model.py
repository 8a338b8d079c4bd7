"""Evaluate one model exactly as a bench evaluates its `base` row under seed 0."""

from pathlib import Path

from zoo.api import InputError
from zoo.harness.bench.bench import LOCAL_BOARDS
from zoo.harness.devices import announce, plan_slots
from zoo.harness.evaluation.evaluator import Evaluation
from zoo.harness.evaluation.sets import open_evaluators
from zoo.harness.evaluation.transcripts import check_destination, write_transcripts
from zoo.harness.failures import naming_plugins
from zoo.harness.identity.digests import digest
from zoo.harness.rollouts.episodes import has_environments
from zoo.harness.run import open_policy
from zoo.harness.setup import preflight
from zoo.harness.setup.loading import load_for_evaluation
from zoo.harness.setup.suite import SuiteSettings
from zoo.log import log


def evaluate_model(name: str, suite: SuiteSettings, transcripts: Path | None = None) -> Evaluation:
    """Episodes always leave transcripts, by default among the local leaderboards."""
    setup, notes = load_for_evaluation(name, suite)
    preflight.check_prompts(setup, trains=False)
    preflight.check_backend(setup)
    for note in notes:
        log.info(f"note: {note}")
    if transcripts is None and any(has_environments(own.evaluation_task) for own in setup.evaluated.values()):
        transcripts = LOCAL_BOARDS / f"{name}-{digest(suite.model_dump())[:8]}-transcripts.txt"
    if transcripts:
        check_destination(transcripts)
    slot = plan_slots(suite.threads, jobs=1, timed=False)[0]
    announce([slot], suite.precision)
    with open_policy(setup, slot, frozen=True) as policy, open_evaluators(setup, policy, 0, slot.threads) as evaluators:
        try:
            with naming_plugins(f"evaluation on {name}"):
                evaluation = evaluators.evaluate()
        except FloatingPointError as error:
            raise InputError(str(error)) from None
    if transcripts:
        write_transcripts(transcripts, setup.labels()["title"], evaluation.sampled, policy.codec)
        log.info(f"transcripts are in {transcripts}")
    return evaluation
