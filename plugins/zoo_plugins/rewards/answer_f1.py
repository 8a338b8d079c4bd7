from collections import Counter

from zoo.api import About, Group, Read, Reward, option
from zoo_plugins.answers.golds import accepted_answers
from zoo_plugins.tools.search import words

_ARTICLES = {"a", "an", "the"}
_ALL_OR_NOTHING = (["yes"], ["no"])


class AnswerF1(Reward):
    name = "answer-f1"
    about = About(
        "The overlap in words between the extracted answer and the gold answer, or its nearest alias.",
        family="correctness and format",
        rule="r = 2·shared words / (the answer's words + the gold answer's), without case, punctuation or articles",
        paper="arXiv 2503.05592 and 2505.16410",
        evidence="authors' code",
        departures=(
            "A response is badly formed if the verifier finds no answer in it. Tool-Star has invalid=-1, and "
            "R1-Searcher takes 2 off.",
            "Punctuation parts words, and accents are dropped. As in Tool-Star, yes and no must match whole.",
        ),
        logs={"partial_share": "Share of responses with an F1 between 0 and 1."},
    )

    invalid: float = option(0.0, "What a response with no answer earns.")

    def reads(self) -> set[Read]:
        return {"correctness"}

    def score(self, group: Group) -> list[float]:
        golds = accepted_answers(group.problem)
        answers = [rollout.verdict.answer for rollout in group.rollouts]
        scores = [max((f1(answer, gold) for gold in golds), default=0.0) if answer else None for answer in answers]
        self.harness.log("partial_share", sum(0 < (score or 0) < 1 for score in scores) / len(scores))
        return [self.invalid if score is None else score for score in scores]


def f1(answer: str, gold: str) -> float:
    given, wanted = ([word for word in words(text) if word not in _ARTICLES] or words(text) for text in (answer, gold))
    if given in _ALL_OR_NOTHING or wanted in _ALL_OR_NOTHING or not (given and wanted):
        return float(given == wanted and (bool(given) or answer == gold))
    return 2 * (Counter(given) & Counter(wanted)).total() / (len(given) + len(wanted))
