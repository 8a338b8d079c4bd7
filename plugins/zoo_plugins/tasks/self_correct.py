"""Any single-turn task, with one chance to revise the answer."""

from typing import Any

from zoo.api import About, Problem, option
from zoo_plugins.environments.self_correct import Revising
from zoo_plugins.tasks.wrapping import Wrapping


class SelfCorrect(Wrapping):
    name = "self-correct"
    about = About("A single-turn task or file as episodes: answer, and then revise with no word of the verdict.")

    check: bool = option(False, "The policy judges its answer first, and revises only if it calls it wrong.")
    revise: str = option(
        "Your answer may or may not hold a mistake. Look for one, and then give your final answer in the same form.",
        "Asks for the second attempt.",
    )
    ask: str = option(
        "Check your answer. End with one word: right or wrong.",
        "Asks for the judgement. The reply's last right, correct, wrong or incorrect counts.",
    )

    def environment(self, problem: Problem) -> Revising:
        return Revising(problem, self.revise, self.ask if self.check else None)

    def environment_setup(self) -> dict[str, Any]:
        """The other options shape only the problems."""
        return self.model_dump(include={"check", "revise", "ask"})
