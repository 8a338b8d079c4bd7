"""From a caller's keywords to what the command line would have been given, and from there to a suite."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from zoo.api import InputError, suggest
from zoo.harness.identity.sharing import as_toml, paths_in, shared_spec
from zoo.harness.registry.other_trainers import our_name
from zoo.harness.registry.specs import parse_pairs, parse_value, split
from zoo.harness.setup.budget import Budget
from zoo.harness.setup.suite import SuiteSettings, resolve_suite

_TEXTS = ("suite", "model", "task", "eval_task", "columns", "verifier", "backend", "budget")
_SIZES = ("prompts", "group_size", "max_tokens", "samples", "limit")
SETUP_FLAGS = (*_TEXTS, *_SIZES, "set")
_SOURCES = ("suite", "model", "teacher", "judge", "simulator", "task", "eval_task", "verifier")
"""These name a file, a folder or a plugin. All other settings are numbers, or text that the model reads."""


@dataclass(frozen=True)
class SetupFlags:
    flags: Mapping[str, Any]
    settings: tuple[str, ...]
    """Those of `--set`, each as `KEY=VALUE`."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any], others: Iterable[str] = ()) -> "SetupFlags":
        """Any suite setting may be a keyword. `others` are the caller's remaining keywords, for suggestions."""
        flags: dict[str, Any] = {}
        settings = pairs("set", keywords.get("set"))
        for key, value in keywords.items():
            if value is None or key == "set":
                continue
            if key in _SIZES:
                flags[key] = count(key, value)
            elif key == "eval_task":
                flags[key] = [text(key, own) for own in listed(value)]
            elif key == "columns":
                flags[key] = (
                    ",".join(f"{a}={b}" for a, b in value.items()) if isinstance(value, Mapping) else text(key, value)
                )
            elif key in _TEXTS:
                flags[key] = text(key, value)
            elif key in SuiteSettings.model_fields:
                settings += pairs("set", {key: value})
            else:
                known = {*SuiteSettings.model_fields, *SETUP_FLAGS, *others}
                raise InputError(f"there is no keyword '{key}'. {our_name(key) or suggest(key, known)}")
        return cls({key: value for key, value in flags.items() if value != []}, tuple(settings))

    def suite(self) -> tuple[str, SuiteSettings]:
        flags = {key: value for key, value in self.flags.items() if key != "suite"}
        if "columns" in flags:
            flags["columns"] = parse_pairs(split(flags["columns"], ","), "--columns")
        typed = {key.replace("-", "_"): value for key, value in parse_pairs(list(self.settings), "--set").items()}
        name, suite = resolve_suite(self.flags.get("suite"), flags, typed)
        Budget.parse(suite.budget)  # Fails now, not after the model has been downloaded.
        return name, suite

    def with_defaults(self, suite: SuiteSettings, defaults: Mapping[str, Any]) -> SuiteSettings:
        """For a `--model`, these take the place of what neither the suite nor the flags state."""
        unstated = {key: value for key, value in defaults.items() if key not in suite.model_fields_set}
        return suite.model_copy(update=unstated) if "model" in self.flags else suite

    def shared(self, devices: int = 1) -> list[str]:
        """As a record stores them: each is `--flag=value`, with no secret and no folder."""
        given = [key for key in (*_TEXTS, *_SIZES) if key in self.flags]
        typed = [("--", key, str(value)) for key in given for value in listed(self.flags[key])]
        typed += [("--set=", key, value) for key, _, value in (own.partition("=") for own in self.settings)]
        typed += [("--", "devices", str(devices))] if devices > 1 else []
        paths = {path for _, _, value in typed for path in paths_in(value)}
        flags = []
        for opening, key, value in typed:
            if key.strip().replace("-", "_") in _SOURCES:
                parsed = parse_value(value.strip()) if opening == "--set=" else value
                # With `./`, a file cannot be taken for a plugin or a hub id of the same name.
                if isinstance(parsed, list):
                    value = as_toml([shared_spec(str(own), paths, opening="./") for own in parsed])
                else:
                    value = shared_spec(parsed if isinstance(parsed, str) else value, paths, opening="./")
            flags.append(f"{opening}{key.replace('_', '-') if opening == '--' else key}={value}")
        return flags


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def count(keyword: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{keyword} must be a whole number above zero, not {value!r:.60}")
    return int(value)


def text(keyword: str, value: Any) -> str:
    if not isinstance(value, str | PathLike):
        raise InputError(f"{keyword} must be text, not {value!r:.60}")
    return str(fspath(value))


def folder(keyword: str, value: Any) -> Path | None:
    return None if value is None else Path(text(keyword, value)).expanduser()


def literal(value: Any) -> str:
    """As it would be typed. A word needs no quotes, unless it would read as something else."""
    value = value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, tuple | range) else value
    value = fspath(value) if isinstance(value, PathLike) else value
    is_a_word = isinstance(value, str) and value.replace("-", "_").isidentifier() and parse_value(value) == value
    return value if is_a_word else as_toml(value)


def pairs(keyword: str, value: Any, write: Any = literal) -> list[str]:
    """`KEY=VALUE` texts, from a mapping or from such texts."""
    if isinstance(value, Mapping):
        return [f"{key}={write(own)}" for key, own in value.items()]
    return [text(keyword, own) for own in listed(value)]
