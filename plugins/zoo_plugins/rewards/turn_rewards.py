from zoo.api import About, Group, Read, Reward, Rollout, option


class TurnRewards(Reward):
    name = "turn-rewards"
    about = About(
        "What the environment pays at each turn, such as a Gymnasium reward or a seat's payoff.",
        family="correctness and format",
        rule="r = w·Σ Step.rewards, each at the last token of its turn",
        logs={"paid_turns": "Share of turns that earn something."},
    )
    mechanisms = ("paid_turns",)

    weight: float = option(1.0, "The factor on each.")
    only: str = option("", "Count the turn reward of this name alone.")

    def reads(self) -> set[Read]:
        """An environment may pay for what is right."""
        return {"environment", "correctness"}

    def score(self, group: Group) -> list[list[float]]:
        return [self._by_token(episode) for episode in group.rollouts]

    def _by_token(self, episode: Rollout) -> list[float]:
        values = []
        for turn in episode.turns:
            rewards = turn.step.rewards if turn.step else {}
            paid = rewards.get(self.only, 0.0) if self.only else sum(rewards.values())
            self.harness.log("paid_turns", paid != 0)
            values += [0.0] * (len(turn.tokens) - 1) + [self.weight * paid] * bool(turn.tokens)
        return values
