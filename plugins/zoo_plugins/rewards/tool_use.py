import re

from zoo.api import About, Group, Read, Reward, Rollout, option


class ToolUse(Reward):
    name = "tool-use"
    about = About(
        "Pays for calling a tool, or for calling each of several, and charges for many calls.",
        family="correctness and format",
        rule="r = bonus·[any call] + variety·[right, and every tool was used] − cost·min(calls / cap, 1)",
        paper="arXiv 2606.27974, 2503.05592 and 2505.16410",
        evidence="authors' code",
        departures=(
            "The defaults are ProMSA's cost. R1-Searcher's first stage is cost=0:bonus=0.5, and Tool-Star's term is "
            "cost=0:variety=0.1.",
            "variety needs a right answer, where Tool-Star needs an F1 above 0.",
        ),
        logs={"calling_share": "Share of episodes with a tool call."},
    )
    mechanisms = ("calling_share",)

    bonus: float = option(0.0, "For an episode with any call.", ge=0)
    variety: float = option(0.0, "For a right one that has used all of `tools`.", ge=0)
    tools: tuple[str, ...] = option(("search", "python"), "Their names, as a call writes them.", min_length=1)
    cost: float = option(0.5, "Of `cap` calls or more. Fewer cost their share.", ge=0)
    cap: int = option(7, "The calls at which the cost is whole.", ge=1)

    def reads(self) -> set[Read]:
        return {"environment", "correctness"} if self.variety else {"environment"}

    def score(self, group: Group) -> list[float]:
        return [self._term(episode) for episode in group.rollouts]

    def _term(self, episode: Rollout) -> float:
        calls = sum(step.tool_calls for step in episode.steps)
        self.harness.log("calling_share", calls > 0)
        written = "\n".join(turn.text for turn in episode.turns if turn.step and turn.step.tool_calls)
        # A call names its tool in a tag or as a quoted name, whatever the chat template.
        uses_all = all(re.search(rf"[<\"=]{re.escape(tool)}[>\"]", written) for tool in self.tools)
        varied = self.variety * (uses_all and episode.correct)
        return self.bonus * (calls > 0) + varied - self.cost * min(calls / self.cap, 1)
