"""Resolve a suite into all that a run needs, and into the description by which runs are judged comparable."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from zoo.api import About, Algorithm, Attempt, InputError, Plugin, Problem, Settings, Splits, Task, Verdict, Verifier
from zoo.engine.models.adapters import require_peft
from zoo.engine.models.files import locate
from zoo.engine.models.flops import active_experts_of
from zoo.engine.sampling.backends import BACKENDS, Backend
from zoo.engine.text.codec import Codec
from zoo.harness import registry
from zoo.harness.identity.code import code_digest
from zoo.harness.identity.digests import model_digest, problems_digest
from zoo.harness.identity.first_release import added_options
from zoo.harness.identity.options import OUTPUT_HINT, changed_file, contents_digest, described_options, without_defaults
from zoo.harness.identity.sharing import shared_spec, shared_value
from zoo.harness.registry.files import source_digest
from zoo.harness.rollouts.episodes import has_environments, turn_cap
from zoo.harness.setup.budget import Budget
from zoo.harness.setup.problems import choose_evaluated, load_evaluation_problems
from zoo.harness.setup.suite import CUSTOM, SuiteSettings

PROTOCOL = 1
"""Raise it when a change to the loop, the charges or the evaluation can move a result."""

MODELS = ("model", "teacher", "judge", "simulator")
"""The settings that name one."""
_DESCRIBED_BY_CONTENT = {*MODELS, "task", "eval_task", "columns", "verifier", "template", "budget", "limit"}
_SPEED_ONLY = {"threads", "micro_batch_tokens", "sampling_tokens", "gradient_checkpointing"}
"""These change nothing but rounding, unless time is the budget."""
_EPISODES_ONLY = {"observation_tokens", "context_tokens"}
_NO_EFFECT = {
    "save_models",
    "checkpoint_seconds",
    "caveat",
    "base_temperatures",
    "save_rollouts",
    "rollouts_mb",
    "save_optimizer",
}
_DESCRIBED_APART = _DESCRIBED_BY_CONTENT | _SPEED_ONLY | _EPISODES_ONLY | _NO_EFFECT
_ALWAYS_STATED = {
    *("hint_template", "chat", "prompts", "group_size", "updates", "lr", "weight_decay", "max_grad_norm"),
    *("temperature", "max_tokens", "samples", "eval_split", "evaluations", "backend", "importance_cap"),
    *("precision", "lora_rank", "lora_alpha"),
}
"""Those of format 1. Any other setting is left out at its default, so that adding one outdates nothing."""


class _NoVerifier(Verifier):
    name = "environment"
    about = About("Stands in where a task's environments give their own verdicts.")

    @property
    def deadline(self) -> None:
        return None

    def verify(self, attempt: Attempt) -> Verdict:
        return Verdict(False, status="error", detail="the environment asked for a verifier, and none is named")

    def gold_text(self, problem: Problem) -> None:
        return None


@dataclass(frozen=True)
class Setup:
    name: str
    suite: SuiteSettings
    model: Path
    template: str
    verifier_spec: str | None
    budget: Budget
    splits: Splits
    evaluation_task: Task | None = None
    """Whose environments the evaluation problems are played in."""
    sets: Mapping[str, "Setup"] = field(default_factory=dict)
    """The evaluation sets by name, where there are several or one has settings of its own."""
    long_rope: bool = False
    """Whether the model has LongRoPE, and a sequence can pass its original context."""

    @classmethod
    def resolve(cls, name: str, suite: SuiteSettings, splits: Splits) -> "Setup":
        tested_elsewhere = suite.eval_tasks and suite.eval_split == "test"
        task = _test_task(suite.eval_tasks[0], suite) if tested_elsewhere else splits.source
        self_judged = has_environments(splits.source) and has_environments(task)
        if not (verifier_spec := suite.verifier or splits.verifier) and not self_judged:
            raise InputError(f"name a verifier with --verifier: {', '.join(registry.installed(Verifier.kind))}")
        verifier = _verifier(verifier_spec)
        verifier.check_ready()
        if suite.lora_rank:
            require_peft()
        template = suite.template or f"{{prompt}}\n\n{verifier.instruction}".strip()
        setup = cls(name, suite, locate(suite.model), template, verifier_spec, Budget.parse(suite.budget), splits, task)
        if not setup.evaluation_problems:
            raise InputError(f"the task has no {suite.eval_split} problems")
        return setup

    @cached_property
    def evaluation_problems(self) -> Sequence[Problem]:
        if self.sets:
            return [problem for own in self.sets.values() for problem in own.evaluation_problems]
        return choose_evaluated(self.splits, self.suite.eval_split, self.suite.limit)

    @property
    def trained_splits(self) -> Splits:
        """With the training problems that `train_limit` leaves."""
        limit = self.suite.train_limit
        return replace(self.splits, train=choose_evaluated(self.splits, "train", limit)) if limit else self.splits

    @property
    def evaluated(self) -> Mapping[str, "Setup"]:
        return self.sets or {"": self}

    def with_model(self, folder: Path) -> "Setup":
        """To evaluate other weights, which are whole and need no adapters."""
        suite = self.suite.model_copy(update={"lora_rank": 0})
        return replace(
            self, suite=suite, model=folder, sets={name: own.with_model(folder) for name, own in self.sets.items()}
        )

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.suite.backend]

    @cached_property
    def teacher(self) -> Path | None:
        return locate(self.suite.teacher) if self.suite.teacher else None

    @cached_property
    def judge(self) -> Path | None:
        return locate(self.suite.judge) if self.suite.judge else None

    @cached_property
    def simulator(self) -> Path | None:
        return locate(self.suite.simulator) if self.suite.simulator else None

    @cached_property
    def max_turns(self) -> int:
        """The turn cap of the training problems."""
        return turn_cap(self.splits.source, self.splits.train)

    @cached_property
    def seats(self) -> int:
        task = self.splits.source
        environment = task.environment(self.splits.train[0]) if task and self.splits.train else None
        return environment.seats if environment else 1

    def settings(self, algorithm: Algorithm, own: Mapping[str, Any] = {}) -> Settings:
        """`own` are those that the row's name sets."""
        suite, multiples = self.suite, algorithm.multiples()
        shared = Settings(
            prompts=max(1, round(suite.prompts * multiples.get("prompts", 1))),
            group_size=max(1, round(suite.group_size * multiples.get("group_size", 1))),
            updates=suite.updates,
            max_tokens=suite.max_tokens,
            temperature=suite.temperature * multiples.get("temperature", 1),
            lr=algorithm.lr or suite.lr * multiples.get("lr", 1),
            max_turns=self.max_turns,
            verifier=self.verifier().name,
            gap=suite.has_gap,
            task=self.splits.source.name if self.splits.source else "",
            seats=self.seats,
        )
        return replace(shared, **own)

    def codec(self) -> Codec:
        suite = self.suite
        return Codec(
            self.model,
            self.template,
            suite.chat,
            suite.observation_tokens,
            suite.context_tokens,
            suite.stop,
            suite.chat_template_kwargs,
            self.long_rope,
        )

    def verifier(self) -> Verifier:
        return _verifier(self.verifier_spec)

    def describe(self, device_kind: str) -> dict[str, Any]:
        """Equal for runs that may be ranked together. It holds no path and no seed."""
        described = {
            "protocol": PROTOCOL,
            "budget": {"unit": self.budget.unit, "limit": self.budget.limit},
            "model": model_digest(self.model),
            "teacher": self.teacher and model_digest(self.teacher),
            "template": self.template,
            "verifier": self._described_verifier(),
            "training_problems": problems_digest(self.splits.train),
            "validation_problems": problems_digest(self.splits.validation),
            "evaluation_problems": problems_digest(self.evaluation_problems),
            **self.suite.model_dump(mode="json", include=_ALWAYS_STATED),
            **self.suite.model_dump(mode="json", exclude=_DESCRIBED_APART, exclude_defaults=True),
        }
        for key, task in (
            ("training_environment", self.splits.source),
            ("evaluation_environment", self.evaluation_task),
        ):
            if task is not None and has_environments(task):
                described[key] = _identity(task) | _by_content(task.environment_setup())
        described |= {key: model_digest(folder) for key in ("judge", "simulator") if (folder := getattr(self, key))}
        if self.splits.source is not None:
            described["training_task"] = _identity(self.splits.source)
        # A method may make episodes of a single-turn task, so these count wherever they are set.
        episodic = has_environments(self.splits.source) or has_environments(self.evaluation_task)
        described |= self.suite.model_dump(include=_EPISODES_ONLY, exclude_defaults=not episodic)
        if self.sets:
            described.pop("evaluation_environment", None)
            described["evaluation_sets"] = {name: own._described_as_a_set() for name, own in self.sets.items()}
        if self.budget.unit == "flops" and (experts := active_experts_of(self.model)):
            described["experts_charged"] = experts  # Release 0.1 charged them all, and its setups lack this.
        if self.long_rope:
            described["long_rope"] = True
        if self.budget.timed:
            speed = self.suite.model_dump(include=_SPEED_ONLY)
            described |= {"device": device_kind, **speed}
        return described

    def _described_verifier(self) -> dict[str, Any]:
        verifier = self.verifier()
        options = without_defaults(verifier, described_options(verifier), among=added_options(verifier))
        return {"name": verifier.name, "version": verifier.version, **options}

    def _described_as_a_set(self) -> dict[str, Any]:
        described = {
            "problems": problems_digest(self.evaluation_problems),
            "verifier": self._described_verifier(),
            "template": self.template,
            "samples": self.suite.samples,
            **self.suite.decoding._asdict(),
        }
        task = self.evaluation_task
        if task is not None and has_environments(task):
            described["environment"] = _identity(task) | _by_content(task.environment_setup())
        return described

    def code(self) -> dict[str, str]:
        """Versions decide what is ranked together. A stored run is reused only while this, too, is unchanged."""
        return {f"{each.kind} '{each.name}'": code_digest(type(each)) for each in self.plugins()}

    def plugins(self) -> list[Plugin]:
        """Those that act during a run."""
        plugins = (self.verifier() if self.verifier_spec else None, self.splits.source, self.evaluation_task)
        of_sets = (plugin for own in self.sets.values() for plugin in own.plugins())
        return [plugin for plugin in (*plugins, *of_sets) if plugin is not None]

    def changed_since(self, described: Mapping[str, Any], code: Mapping[str, str]) -> str | None:
        """What a run would load that differs from an earlier `describe` and `code`."""
        for key in MODELS:
            if described.get(key) and described[key] != model_digest(getattr(self, key)):
                return f"the {key}"
        now = self.code()
        if edited := next((name for name in code if code[name] != now.get(name)), None):
            return f"the {edited}"
        if option := changed_file(described.get("verifier", {}), described_options(self.verifier())):
            return f"the file in the verifier's option '{option}' ({OUTPUT_HINT})"
        return None

    def labels(self) -> dict[str, str]:
        """Names for a reader. They play no part in comparing setups."""
        sources = {"model": self.suite.model, "task": self.suite.task}
        short = {
            key: Path(text).resolve().name if os.path.exists(text) else shared_spec(text)  # noqa: PTH110
            for key, text in sources.items()
        }
        title = f"{short['model']} on {short['task']}" if self.name == CUSTOM else self.name
        return {"title": title, "suite": self.name, **short}


def _verifier(spec: str | None) -> Verifier:
    return registry.create(Verifier, spec) if spec else _NoVerifier()


def _identity(task: Task) -> dict[str, Any]:
    """A task from a file has no releases, so its source stands for its version."""
    return {"name": task.name, "version": source_digest(type(task).__module__) or task.version}


def _test_task(eval_task: str, suite: SuiteSettings) -> Task | None:
    """Splits keep the training task alone. Only a plugin can have environments, so a file is not read again."""
    name = eval_task.partition(":")[0].strip()
    if name not in registry.known(Task.kind) and ".py@" not in name:
        return None
    if (plugin := registry.find(Task.kind, name).plugin).environment is Task.environment:  # type: ignore[attr-defined]
        return None
    return load_evaluation_problems(eval_task, suite.columns if "columns" in plugin.model_fields else {}).source


def _by_content(value: Any, name: str = "") -> Any:
    """JSON values, with a digest in place of each path, and with no secret."""
    if isinstance(value, Path):
        return contents_digest(value)
    if isinstance(value, Mapping):
        return {str(key): _by_content(item, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_by_content(item, name) for item in value]
    return shared_value(to_jsonable_python(value), name)
