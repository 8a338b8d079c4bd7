"""An episode of anything with Gymnasium's interface, in text."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.api import InputError, Problem, Step, Verdict
from zoo_plugins.answers import marks
from zoo_plugins.environments.foreign import Foreign, new_seed

_HIGHLIGHT = re.compile(r"(?:\x1b\[[\d;]+m)+(.*?)(?:\x1b\[0m)+")
_MOST_LISTED = 50


@dataclass(frozen=True)
class Rules:
    name: str
    make: Callable[[], Any]
    description: str
    actions: Sequence[str]
    max_turns: int
    success: float
    timeout: float


class GymEpisode(Foreign):
    """Each action's reward is the turn reward `reward`. A reply with no action uses up its turn."""

    def __init__(self, problem: Problem, rules: Rules, addition: str) -> None:
        super().__init__(problem, f"the environment '{rules.name}'", rules.timeout)
        self.max_turns, self._rules, self._addition = rules.max_turns, rules, addition
        self._seen, self._total, self._has_ended = "", 0.0, False

    def reset(self) -> str:
        seed = self.problem.data["seed"]
        self._env = self._call("making", self._rules.make, seed)
        self._seen = self._call("reset", lambda: self._shown(*self._env.reset(seed=seed)), seed)
        self._space: Any = getattr(self._env, "action_space", None)
        self._names = _action_names(self._space, self._rules.actions)
        self.stop_strings = () if _takes_text(self._space) else ("</answer>",)
        parts = (self._rules.description, self._seen, self._how_to_act(), self._addition.strip())
        return "\n\n".join(filter(None, parts))

    def step(self, reply: str) -> Step:
        if (read := self._action(self.host.answer_part(reply))) is None:
            return Step(f"That was no action. {self._how_to_act()}", valid=False)
        (name, action), seed = read, new_seed(self.host.rng)

        def act() -> tuple[str, float, bool]:
            # Or else all the episodes of a problem, and all forks, would share their luck.
            if hasattr(core := getattr(self._env, "unwrapped", self._env), "np_random"):
                core.np_random = np.random.default_rng(seed)
            observation, reward, terminated, truncated, info = self._env.step(action)
            return self._shown(observation, info), float(reward), bool(terminated or truncated)

        self._seen, reward, self._has_ended = self._call("step", act, seed)
        self._total += reward
        return Step(self._seen, self._has_ended, {"reward": reward}, action=name)

    def state_key(self) -> str:
        return self._seen

    def outcome(self, reply: str) -> Verdict:
        if hasattr(self._env, "close"):
            self._call("close", self._env.close, 0)
        # Where every action costs something, a policy that never acts would otherwise have the best return.
        counts = self._has_ended or self._total > 0
        return Verdict(counts and self._total >= self._rules.success, detail=f"return {self._total:g}")

    def _shown(self, observation: Any, info: Any) -> str:
        if isinstance(observation, str):
            return "\n".join(filter(None, (observation, info.get("suffix"))))
        text = f"Observation: {json.dumps(observation, default=lambda value: np.asarray(value).tolist())}"
        if getattr(self._env, "render_mode", None) != "ansi":
            return text
        drawing = _HIGHLIGHT.sub(r"[\1]", self._env.render()).strip("\n")
        return f"{drawing}\n{text}"

    def _how_to_act(self) -> str:
        if _takes_text(self._space):
            return ""
        if not self._names:
            return f"Give one action from {self._space} as JSON, between <answer> and </answer>."
        first, last = self._names[0], self._names[-1]
        listed = ", ".join(self._names) if len(self._names) <= _MOST_LISTED else f"{first} to {last}"
        return f"The actions are: {listed}. Name one, like this: <answer>{first}</answer>"

    def _action(self, text: str) -> tuple[str, Any] | None:
        """As the policy wrote it, and as the environment takes it."""
        if _takes_text(self._space):
            return text, text
        text = (text if (tagged := marks.tagged(text)) is None else tagged).strip()
        if not self._names:
            try:
                (action,) = self._space.from_jsonable([json.loads(text)])
                return (text, action) if self._space.contains(action) else None
            except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
                return None
        named = [name for name in self._names if name.casefold() == text.casefold()] or [
            name for name in self._names if re.search(rf"(?<![\w-]){re.escape(name)}(?!\w)", text, re.IGNORECASE)
        ]
        return (named[0], _first(self._space) + self._names.index(named[0])) if len(named) == 1 else None


def _takes_text(space: Any) -> bool:
    return space is None or type(space).__name__ == "Text"


def _first(space: Any) -> int:
    return int(getattr(space, "start", 0))


def _action_names(space: Any, given: Sequence[str]) -> list[str]:
    """Of a discrete space. Any other has none."""
    count = int(space.n) if type(space).__name__ == "Discrete" else 0
    if given and len(given) != count:
        raise InputError(f"actions has {len(given)} names, but the environment's action space is {space}")
    return list(given) or [str(_first(space) + number) for number in range(count)]
