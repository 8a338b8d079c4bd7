"""Which run a row is: its plugins or its checkpoint, as a record names them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zoo.api import InputError
from zoo.engine.models.files import locate
from zoo.harness.identity.digests import model_digest
from zoo.harness.identity.first_release import first_fingerprint, is_as_first_released
from zoo.harness.identity.sharing import shared_spec
from zoo.harness.registry.entrants import Entrant
from zoo.harness.run import Job
from zoo.harness.setup import preflight
from zoo.harness.setup.setup import Setup
from zoo.results.records import Record

_EXTRA_INFORMATION = {"solutions", "teacher", "rubrics", "executor", "validation_prompts"}
_TOLD_BY_THE_SETUP = {"gap", "task", "seats"}


def checkpoint_name(model: str, others: Sequence[str]) -> str:
    """A folder keeps as many parts as tell it from the others."""
    path = Path(model).expanduser()
    paths = [str(Path(other).expanduser().resolve()) for other in others]
    return f"checkpoint {shared_spec(str(path.resolve()), paths) if path.exists() else model}"


def checkpoint_jobs(models: Sequence[str], setup: Setup, untrained: Sequence[Job]) -> list[Job]:
    jobs, names = [], [checkpoint_name(model, models) for model in models]
    for model, name in zip(models, names, strict=True):
        try:
            if names.count(name) > 1:
                raise InputError(f"another is called '{name}' too")
            folder = locate(model)
            preflight.check_prompts(setup.with_model(folder), trains=False)
        except InputError as error:
            raise InputError(f"--checkpoint {model}: {error}") from None
        flags = [*untrained[0].record.flags, f"--checkpoint={shared_spec(model, opening='./')}"]
        record = replace(untrained[0].record, name=name, external=True, fingerprint=model_digest(folder), flags=flags)
        jobs += [replace(job, record=replace(record, seed=job.record.seed), model=folder) for job in untrained]
    return jobs


def setup_is_as_first_released(setup: Setup) -> bool:
    return all(is_as_first_released(plugin, model_digest(setup.model)) for plugin in setup.plugins())


def identify(base: Record, entrant: Entrant, setup: Setup, stored: set[tuple[str, str]]) -> Record:
    """A row that release 0.1 began keeps that fingerprint, for as long as its results would be the same."""
    plugins = entrant.build()
    fingerprint = plugins.fingerprint(base.setup_code)
    if stored and (entrant.name, fingerprint) not in stored and setup_is_as_first_released(setup):
        first = first_fingerprint(plugins.all(), base.setup["model"])
        if first and (entrant.name, first) in stored:
            fingerprint = first
    settings = setup.settings(plugins.algorithm, plugins.settings)
    return replace(
        base,
        name=entrant.name,
        flags=[*base.flags, *(f"--{flag}={text}" for flag, text in entrant.shared().items())],
        fingerprint=fingerprint,
        plugins=plugins.describe(),
        settings={name: value for name, value in vars(settings).items() if name not in _TOLD_BY_THE_SETUP},
        extra_information=sorted(read.replace("_", " ") for read in plugins.reads() & _EXTRA_INFORMATION),
        multiples={key: factor for key, factor in plugins.algorithm.multiples().items() if factor != 1},
        sweep=dict(entrant.sweep),
        **entrant.effort,
    )
