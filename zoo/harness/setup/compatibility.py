"""Whether an algorithm, a curriculum and rewards can work with each other and with a setup."""

from zoo.api import Curriculum, Method, Read, Task
from zoo.api.nouns import has_levels
from zoo.engine.text.codec import Codec
from zoo.harness import registry
from zoo.harness.registry.entrants import Plugins
from zoo.harness.rollouts.episodes import has_environments
from zoo.harness.setup.models import plan_models
from zoo.harness.setup.setup import Setup
from zoo.harness.training.posing import can_parse


def what_is_missing(setup: Setup, plugins: Plugins) -> str | None:
    settings = setup.settings(plugins.algorithm, plugins.settings)
    label_free = next((reward for reward in plugins.rewards if reward.label_free), None)
    for plugin in (plugins.algorithm, plugins.curriculum, *plugins.rewards):
        subject, reads = f"the {plugin.kind} '{plugin.name}'", _reads(setup, plugin)
        try:
            plugin.check(settings)
        except ValueError as error:
            return f"{subject} cannot run: {error}"
        if label_free and reads & {"correctness", "solutions", "executor", "rubrics"}:
            return f"{subject} reads gold answers or correctness, which the label-free '{label_free.label}' rules out"
        if "roles" in reads and (lack := _posed_problems_lack(plugin, plugins)):
            return f"{subject} trains on posed problems, {lack}"
        for read in sorted(reads):
            if lack := _lack(setup, read):
                return f"{subject} needs {lack}"
    if "pauses" in plugins.algorithm.reads() and type(plugins.curriculum).gather is not Curriculum.gather:
        return f"the curriculum '{plugins.curriculum.name}' filters groups at once, and the algorithm pauses them"
    for name, plan in plan_models(setup, plugins).items():
        if plan.folder is None or plan.scalar or plan.chooses:
            continue
        if Codec(plan.folder, "", False).vocabulary != setup.codec().vocabulary:
            return f"it needs a {name} with the model's own tokenizer"
    if fault := setup.backend.temperature_fault(settings.temperature):
        return f"it needs {fault}"
    for member in registry.members(plugins.algorithm).values():
        if not member.samples and setup.budget.unit == "tokens":
            return f"'{member.name}' generates no tokens, so it needs a budget in another unit"
    if silent := next((member for member in registry.family(plugins.algorithm) if not member.samples), None):
        if "correctness" in _reads(setup, plugins.curriculum) or plugins.curriculum.observes:
            return f"the curriculum '{plugins.curriculum.name}' learns from rollouts, and '{silent.name}' makes none"
        if silent is not plugins.algorithm or [r.name for r in plugins.rewards] != list(silent.default_rewards):
            return f"'{silent.name}' makes no rollouts, so it takes no rewards and no add-on"
    return None


def _posed_problems_lack(poser: Method, plugins: Plugins) -> str | None:
    absent = {"solutions"} if "executor" in poser.reads() else {"solutions", "rubrics"}
    for other in (*plugins.rewards, plugins.algorithm, plugins.curriculum):
        if "unlabelled" in poser.reads() and "correctness" in other.reads():
            return f"which have no label: it needs a label-free reward, and nothing like '{other.name}' that reads one"
        if wanted := other.reads() & absent:
            return f"which have none of the {min(wanted)} that '{other.name}' reads"
    return None


def _reads(setup: Setup, plugin: Method) -> set[Read]:
    reads = plugin.reads()
    return reads | {"correctness"} if "difficulty" in reads and not has_levels(setup.splits.train) else reads


def _lack(setup: Setup, read: Read) -> str | None:
    train, source = setup.trained_splits.train, setup.splits.source
    if read == "solutions" and (bare := [problem.id for problem in train if not problem.solution]):
        return f"worked solutions, and {len(bare)} of {len(train)} training problems have none, such as {bare[0]}"
    if read == "domains" and len({problem.domain for problem in train}) < 2:
        return "problems from two or more domains; map a column with --columns domain=COLUMN"
    if read in ("validation", "validation_prompts") and not setup.splits.validation:
        return "validation problems, and the task has none"
    if read == "generator" and (source is None or type(source).generate is Task.generate):
        return "a task that generates problems by level"
    if read == "environment" and not has_environments(source):
        return "a multi-turn task, and this one is single-turn"
    if read == "self_play" and not (source and source.self_play(train[0])):
        return "a game for several players, such as 'tictactoe'"
    if read == "simulator" and not setup.suite.simulator:
        return "a simulator; name one with --set simulator=MODEL"
    if read == "pauses" and has_environments(source):
        return "a single-turn task, as an episode cannot be paused"
    if read == "roles" and has_environments(source):
        return "a single-turn task, as a posed problem has no environment"
    if read == "executor" and not can_parse(source):
        return "a task that can read and answer posed problems, such as 'short-chain'"
    if read == "judge" and not setup.suite.judge:
        return "a judge; name one with --set judge=MODEL, or with its option endpoint"
    if read == "rubrics" and (bare := [problem.id for problem in train if not problem.data.get("rubric")]):
        return (
            f"rubrics, and {len(bare)} of {len(train)} training problems have none, such as {bare[0]}; "
            "map a column with --columns rubric=COLUMN"
        )
    if read == "weights" and setup.suite.lora_rank:
        return "the policy's whole weights, so lora_rank must be 0"
    if read == "sampler_logits" and not setup.backend.is_the_trainer:
        return (
            "the sampler's logits (for statistics of the whole vocabulary, a support, or a temperature per position), "
            f"which {setup.backend.title} does not give; use --backend torch"
        )
    if read == "teacher" and not setup.teacher:
        return "a teacher model; name one with --set teacher=MODEL"
    return None
