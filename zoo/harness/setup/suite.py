"""A suite: every setting that the entrants of one leaderboard share."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationInfo, field_validator, model_validator

from zoo.api import InputError, Suite, option
from zoo.api.files import read_text
from zoo.engine.sampling.backends import BACKENDS, TORCH, USUAL_CACHE_TOKENS
from zoo.harness import registry
from zoo.harness.registry.specs import parse_value, parse_values, validate

DEFAULT_SUITE = "countdown-tiny"
CUSTOM = "custom"
"""The name of a suite whose model or task comes from the command line."""
_OF_THE_TASK = ("eval_task", "columns")
"""These describe a suite's own problems, so they go when its task is replaced."""
_OF_THE_MODEL = ("caveat", "base_temperatures")
_TABLES = ("chat_template_kwargs", "columns", "wordings")


class Decoding(NamedTuple):
    """That of evaluation."""

    temperature: float
    top_p: float
    max_tokens: int


class SuiteSettings(BaseModel):
    """The defaults suit a pretrained model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str = option(..., "A Hugging Face id or a folder.")
    teacher: str | None = option(None, "A stronger model with the same tokenizer, for methods that read one.")
    judge: str | None = option(None, "Any language model, for the rewards that ask a judge.")
    simulator: str | None = option(None, "Any language model, for the environments that ask one.")
    task: str = option("countdown", "A task plugin or a problem file.")
    eval_task: str | tuple[str, ...] | None = option(
        None, "The test problems, if not `task`'s. A list gives several sets."
    )
    columns: dict[str, str] = option({}, "Which column of a problem file holds which field.")
    verifier: str | None = option(None, "By default, the one that the task suggests.")
    template: str | None = option(None, "Text around `{prompt}`. By default the verifier's instruction follows it.")
    hint_template: str = option("{prompt}\n\nHint: {hint}", "How a method's hint joins a training prompt.")
    wordings: dict[str, str] = option({}, "Prompts of roles and judges, by name, in place of the plugins' own.")
    chat: bool = option(True, "Use the model's chat template, if it has one.")
    chat_template_kwargs: dict[str, Any] = option({}, "Arguments of the chat template, such as `enable_thinking`.")
    stop: tuple[str, ...] = option((), "Strings that end a response, in training and in evaluation.")
    caveat: str | None = option(None, "A sentence for the leaderboard, on what its model can and cannot tell.")
    budget: str = option("1e16flops", "What each run may spend.")
    prompts: int = option(16, "Prompts per training batch.", ge=1)
    group_size: int = option(8, "Responses per prompt.", ge=1)
    updates: int = option(2, "Optimiser updates per batch. With 1, most objectives coincide.", ge=1)
    lr: float = option(1e-6, "AdamW's learning rate, at the peak of its schedule.", gt=0)
    lr_schedule: Literal["constant", "linear", "cosine"] = option("constant", "After any warm-up, how it decays to 0.")
    lr_warmup: float = option(0.0, "The fraction of training over which it first rises from 0.", ge=0, lt=1)
    adam_beta1: float = option(0.9, "AdamW's decay of the first moment.", ge=0, lt=1)
    adam_beta2: float = option(0.999, "AdamW's decay of the second moment.", ge=0, lt=1)
    adam_epsilon: float = option(1e-8, "AdamW's epsilon.", gt=0)
    weight_decay: float = option(0.0, "AdamW's weight decay.", ge=0)
    max_grad_norm: float = option(1.0, "Gradients are clipped to this norm.", gt=0)
    temperature: float = option(1.0, "For training and, unless `eval_temperature` is set, evaluation.", gt=0)
    max_tokens: int = option(512, "Max new tokens of a response, or of each reply in an episode.", ge=1)
    observation_tokens: int = option(512, "In an episode, the length cap of an observation.", ge=1)
    context_tokens: int | None = option(None, "In an episode, a cap on all its tokens, below the model's.", ge=2)
    samples: int = option(8, "Evaluation samples per problem.", ge=1)
    limit: int = option(256, "At most this many evaluation problems.", ge=1)
    eval_temperature: float | None = option(None, "For evaluation alone.", gt=0)
    eval_top_p: float = option(1.0, "Nucleus sampling, for evaluation alone.", gt=0, le=1)
    eval_max_tokens: int | None = option(None, "Max new tokens, for evaluation alone.", ge=1)
    eval_split: Literal["test", "validation"] = option("test", "Use `validation` while choosing settings.")
    evaluations: int = option(4, "Evaluations per run, at equal shares of the budget.", ge=1)
    base_temperatures: tuple[PositiveFloat, ...] = option(
        (), "Also evaluate the untrained model at these temperatures, to tell learning from sharpening."
    )
    backend: Literal["torch", "vllm"] = option("torch", "What samples the responses.")
    importance_cap: float | None = option(
        None,
        "Weigh each token by its trainer's over its sampler's probability, up to this cap. "
        "By default 2 with vLLM, unless its sampler is made stale or rounded; `off` turns it off.",
        ge=1,
    )
    sampler_lag: int = option(0, "The sampler has the weights of this many batches before.", ge=0)
    sampler_refresh: int = option(1, "The sampler takes new weights once in this many batches.", ge=1)
    sampler_bits: int = option(0, "Round the sampler's linear layers to this many bits; 0 does not.", ge=0, le=16)
    aligned_trainer: bool = option(False, "The trainer's passes, and evaluation, use the same rounded weights.")
    train_limit: int | None = option(None, "Train on at most this many problems, so that they recur.", ge=1)
    precision: Literal["float32", "bfloat16"] = option(
        "float32", "Of the compute; with `--model` on a GPU, bfloat16 by default. Trained weights stay float32."
    )
    lora_rank: int = option(0, "Train LoRA adapters of this rank on every linear layer; 0 trains all weights.", ge=0)
    lora_alpha: float = option(32.0, "The adapters are scaled by this over their rank.", gt=0)
    save_models: bool = option(True, "Keep each run's trained model in the result folder.")
    save_rollouts: int = option(2, "Training groups to keep from every batch, in `rollouts/`.", ge=0)
    rollouts_mb: float = option(50.0, "The most that a run's saved rollouts may take.", gt=0)
    save_optimizer: bool | None = option(
        None,
        "Keep the whole final state of a run that could go on to a larger budget. "
        "By default, with `save_models` and up to 200M trained parameters.",
    )
    checkpoint_seconds: float = option(300.0, "Least time between a run's checkpoints; 0 is every batch.", ge=0)
    gradient_checkpointing: bool = option(False, "Save memory by computing each layer twice.")
    threads: int = option(0, "CPU threads per run; 0 gives a run all of its device's share.", ge=0)
    micro_batch_tokens: int = option(4096, "Tokens per pass in training. It halves when a GPU runs out.", ge=1)
    sampling_tokens: int = option(
        USUAL_CACHE_TOKENS,
        "Tokens in the KV cache. 0, the default with `--model` on a GPU, sizes it from free memory.",
        ge=0,
    )

    @property
    def eval_tasks(self) -> tuple[str, ...]:
        return (self.eval_task,) if isinstance(self.eval_task, str) else self.eval_task or ()

    @property
    def is_stale(self) -> bool:
        return self.sampler_lag > 0 or self.sampler_refresh > 1

    @property
    def has_gap(self) -> bool:
        """Between the sampler's log-probs and the old policy's, as plugins see them."""
        is_inexact = not BACKENDS[self.backend].is_the_trainer or self.precision != "float32"
        is_rounded = bool(self.sampler_bits) and not self.aligned_trainer
        return (self.is_stale or is_rounded or is_inexact) and not self.importance_cap

    @property
    def decoding(self) -> Decoding:
        return Decoding(
            self.eval_temperature or self.temperature, self.eval_top_p, self.eval_max_tokens or self.max_tokens
        )

    @model_validator(mode="before")
    @classmethod
    def _takes_the_back_ends_cap(cls, values: Any) -> Any:
        if values.get("importance_cap") in ("off", "none"):
            return values | {"importance_cap": None}
        backend = BACKENDS.get(str(values.get("backend")), TORCH)
        # A gap that is asked for is the methods' to correct.
        is_studied = values.get("sampler_lag") or values.get("sampler_bits") or values.get("sampler_refresh", 1) != 1
        return {"importance_cap": None if is_studied else backend.importance_cap} | values

    @model_validator(mode="after")
    def _can_round(self) -> Self:
        if self.sampler_bits == 1:
            raise ValueError("sampler_bits must be at least 2, or 0")
        if self.aligned_trainer and not self.sampler_bits:
            raise ValueError("aligned_trainer has no effect without sampler_bits")
        if self.sampler_bits and self.lora_rank:
            raise ValueError("sampler_bits rounds trained weights, so it does not go with lora_rank")
        return self

    @field_validator("stop", mode="before")
    @classmethod
    def _lists_strings(cls, stop: Any) -> Any:
        strings = [stop] if isinstance(stop, str) else stop
        if isinstance(strings, list | tuple) and "" in strings:
            raise ValueError("an empty string would end every response at once")
        return strings

    @field_validator("chat_template_kwargs")
    @classmethod
    def _has_real_booleans(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        """To a template, the text "False" is true."""
        booleans = {"true": True, "false": False}
        return {key: booleans.get(str(value).lower(), value) for key, value in arguments.items()}

    @field_validator("template", "hint_template")
    @classmethod
    def _holds_its_slots(cls, template: str | None, field: ValidationInfo) -> str | None:
        for slot in ("{prompt}", "{hint}") if field.field_name == "hint_template" else ("{prompt}",):
            if template is not None and slot not in template:
                raise ValueError(f"it must contain {slot}")
        return template


def resolve_suite(suite: str | None, flags: Mapping[str, Any], typed: Mapping[str, str]) -> tuple[str, SuiteSettings]:
    """The suite's name and settings. `flags` are parsed overrides, and `typed` are those of `--set`."""
    if twice := flags.keys() & typed.keys():
        raise InputError(f"'{min(twice)}' is given both by its flag and by --set")
    entries = {key: text for key, text in typed.items() if "." in key and key.partition(".")[0] in _TABLES}
    overrides = {**flags, **_parse({key: text for key, text in typed.items() if key not in entries})}
    name, values = (CUSTOM, {}) if suite is None and "model" in overrides else _load(suite or DEFAULT_SUITE)
    values = _overridden(values, overrides)
    for key, text in entries.items():
        table, _, entry = key.partition(".")
        if isinstance(known := values.get(table, {}), dict):
            values[table] = known | {entry: parse_value(text) if table == "chat_template_kwargs" else text}
    settings = validate(SuiteSettings, values, f"suite '{name}'")
    return CUSTOM if {"model", "task"} & overrides.keys() else name, settings


def changed(suite: SuiteSettings, typed: Mapping[str, str]) -> SuiteSettings:
    return validate(SuiteSettings, suite.model_dump() | _parse(typed), "its settings")


def _parse(typed: Mapping[str, str]) -> dict[str, Any]:
    values = parse_values(SuiteSettings, typed)
    if "stop" in typed and not isinstance(values["stop"], list) and typed["stop"][:1] not in ("'", '"'):
        # A shell leaves these escapes as they are typed.
        values["stop"] = typed["stop"].replace("\\n", "\n").replace("\\t", "\t")
    if "base_temperatures" in typed and not isinstance(values["base_temperatures"], list):
        values["base_temperatures"] = parse_value(f"[{typed['base_temperatures']}]")
    if isinstance(text := values.get("chat_template_kwargs"), str):
        with suppress(ValueError):  # JSON, as vLLM and TRL take it. Anything else is refused as no table.
            values["chat_template_kwargs"] = json.loads(text)
    return values


def _overridden(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    dropped = (_OF_THE_TASK if "task" in overrides else ()) + (_OF_THE_MODEL if "model" in overrides else ())
    return {key: value for key, value in values.items() if key not in dropped} | dict(overrides)


def _load(suite: str) -> tuple[str, dict[str, Any]]:
    path = Path(suite).expanduser()
    if path.suffix.lower() != ".toml":
        plugin = registry.create(Suite, suite)
        return plugin.name, plugin.settings()
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    for key in ("model", "teacher", "judge", "simulator", "task", "eval_task"):
        if key in values:
            values[key] = _beside(path, values[key])
    inherited = registry.create(Suite, str(values.pop("base"))).settings() if "base" in values else {}
    return path.stem, _overridden(inherited, values)


def _beside(file: Path, source: Any) -> Any:
    """A path in a suite file is relative to that file. Options may follow it."""
    if isinstance(source, list):
        return [_beside(file, item) for item in source]
    if not isinstance(source, str):
        return source
    for head in (source, source.partition(":")[0]):
        if head and (head == source or "." in head) and (file.parent / head).exists():
            return str((file.parent / head).absolute()) + source.removeprefix(head)
    return source
