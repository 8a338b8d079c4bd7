"""Gymnasium's environments, and those of any library with its interface, such as GEM."""

from functools import partial
from typing import Any

from zoo.api import About, InputError, Problem, Splits, option, suggest
from zoo_plugins.environments.gym import GymEpisode, Rules
from zoo_plugins.tasks.seeded import Seeded, added_to, by_contents, library, named_callable, version_of


class Gym(Seeded):
    name = "gym"
    about = About("An environment with Gymnasium's interface, played in text. A problem is a reset seed.")

    env: str = option(..., "A Gymnasium id, or what makes the environment, as FILE.py@NAME or MODULE@NAME.")
    description: str = option("", "Opens the prompt: the game's aim and rules.")
    actions: tuple[str, ...] = option((), "A name for each action of a discrete space, in place of its number.")

    def model_post_init(self, context: Any) -> None:
        if len({name.casefold() for name in self.actions if name.strip()}) < len(self.actions):
            raise ValueError("the names in actions must differ, and none may be empty")

    def load(self) -> Splits:
        if "@" in self.env:
            named_callable(self.env)
        elif ":" not in self.env and self.env not in (known := library("gymnasium", "gym").registry):
            raise InputError(f"Gymnasium has no environment '{self.env}'. {suggest(self.env, known)}")
        return super().load()

    def environment(self, problem: Problem) -> GymEpisode:
        make = partial(_made, self.env, self.kwargs)
        name = self.env.rpartition("/")[2] if "@" in self.env else self.env
        rules = Rules(name, make, self.description, self.actions, self.max_turns, self.success, self.timeout)
        return GymEpisode(problem, rules, added_to(problem))

    def environment_setup(self) -> dict[str, Any]:
        return self.model_dump() | {"env": by_contents(self.env), "gymnasium": version_of("gymnasium")}


def _made(env: str, kwargs: dict[str, Any]) -> Any:
    """With its view in text, if it has one."""
    if "@" in env:
        return named_callable(env)(**kwargs)
    make = partial(library("gymnasium", "gym").make, env, disable_env_checker=True)
    made = make(**kwargs)
    if "render_mode" in kwargs or "ansi" not in made.metadata.get("render_modes", ()):
        return made
    made.close()
    return make(**kwargs, render_mode="ansi")
