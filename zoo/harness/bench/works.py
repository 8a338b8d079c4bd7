"""What each row of a bench asks of a device, from the models' configurations alone."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from math import ceil
from pathlib import Path

from zoo.engine.models.flops import Shape, classifier_parameters
from zoo.harness.bench.estimate import SHORTEST_SHARE, Response, Work
from zoo.harness.registry.entrants import Entrant
from zoo.harness.rollouts.episodes import has_environments
from zoo.harness.setup.models import plan_models
from zoo.harness.setup.setup import Setup
from zoo.harness.training.sampler_weights import past_copies


def works_of(setup: Setup, entrants: Mapping[str, Entrant | None], prompt: int, devices: int) -> dict[str, Work]:
    shape = cache(Shape.of_folder)
    untrained = _untrained_work(setup, shape(setup.model), prompt, devices)
    return {
        name: _work(setup, untrained, entrant, shape) if entrant else untrained for name, entrant in entrants.items()
    }


def _untrained_work(setup: Setup, model: Shape, prompt: int, devices: int) -> Work:
    suite = setup.suite
    longest = Response(suite.max_tokens)
    if has_environments(setup.splits.source):
        generated, observed = setup.max_turns * suite.max_tokens, (setup.max_turns - 1) * suite.observation_tokens
        room = setup.codec().episode_room((0,) * prompt, generated + observed)
        longest = Response(min(generated, room), max(0, room - generated))
    shortest = Response(*(ceil(SHORTEST_SHARE * tokens) for tokens in longest))
    asked = Shape.of_folder(setup.simulator).parameters if setup.simulator else 0
    problems = len(setup.evaluation_problems)
    return Work(suite, model, prompt, shortest, longest, problems, frozen_parameters=asked, devices=devices)


def _work(setup: Setup, untrained: Work, entrant: Entrant, shape: Callable[[Path], Shape]) -> Work:
    plugins = entrant.build()
    models = plan_models(setup, plugins).values()
    settings, reads = setup.settings(plugins.algorithm, plugins.settings), plugins.reads()
    kept = sum(plugin.weight_copies() for plugin in (plugins.algorithm, plugins.curriculum, *plugins.rewards))
    return replace(
        untrained,
        prompts=settings.prompts,
        group_size=settings.group_size,
        samples=plugins.samples,
        reads=reads,
        teacher=shape(setup.teacher) if setup.teacher and "teacher" in reads else None,
        trained_copies=sum(plan.lr is not None for plan in models),
        frozen_copies=sum(plan.lr is None and plan.folder is None for plan in models),
        past_copies=past_copies(setup.suite) + kept,
        frozen_parameters=untrained.frozen_parameters
        + sum(shape(plan.folder).parameters for plan in models if plan.folder and not plan.scalar),
        classifier_parameters=sum(classifier_parameters(plan.folder) for plan in models if plan.folder and plan.scalar),
    )
