"""The families that catalogues group methods by."""

FAMILIES = {
    "baselines": "Start here. They differ in what a reward is compared with, and in how token losses are averaged.",
    "trust regions": "When a batch gets many updates, so that ratios move far and the clip decides what is learnt.",
    "regularisers": "When a long run drifts from the starting model, or forgets what it could do.",
    "regression and preferences": "For a loss with no ratio or clip: imitation, regression or pairs.",
    "entropy and exploration": "When entropy collapses, or pass@k falls as pass@1 rises.",
    "token credit": "When responses are long, and a few tokens decide them.",
    "sampling and reuse": "When sampling takes most of the budget, or most groups give no signal.",
    "guidance": "When the policy seldom succeeds, and you have worked solutions or a teacher.",
    "multi-turn": "For tools and environments, where credit has to reach a turn.",
    "self-correction": "When the policy should find and mend its own mistakes, with no word from the verifier.",
    "games and teams": "When one policy takes several seats, as opponents or as partners.",
    "off-policy corrections": "When the sampler lags behind the trainer, or computes in another precision.",
    "partial rollouts": "When a few long responses hold up each batch. Under a FLOP budget they show only their cost.",
    "offline": "When you can sample only once, or to see how much of the gain needs fresh samples.",
    "self-play": "When there are few problems or none, and the policy can pose its own.",
    "extrapolation": "To end a run early, and predict the rest of it.",
    "schedules": "When problems have levels or domains, and you can say in what order to meet them.",
    "adaptive selection": "To spend rollouts on the problems that the policy can learn from now.",
    "made problems": "When the given problems run out, or have all become easy.",
    "correctness and format": "What a response should earn for being right and well formed.",
    "judges": "When no verifier can check an answer, and a model, a rubric or a reference has to.",
    "length": "To trade accuracy for shorter responses, or to keep them under the cap.",
    "label-free": "When there are no gold answers.",
    "controls": "To see how much of a gain needs no information.",
}
"""When to reach for each."""
OTHER = "other"
