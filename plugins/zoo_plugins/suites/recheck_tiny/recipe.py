"""Rebuild the suite's model: `python -m zoo_plugins.suites.recheck_tiny.recipe [FOLDER]`."""

import random
import sys
from itertools import combinations
from pathlib import Path

from zoo.api import Problem
from zoo_plugins.suites.pretraining.episodes import encode_episodes
from zoo_plugins.suites.pretraining.tiny_llama import Example, Recipe, pretrain
from zoo_plugins.suites.recheck_tiny import ASK, MODEL, REVISE
from zoo_plugins.tasks.pair import Pair

_ATTEMPTS = range(1, 6)
_RETRIES = (
    ("", "Incorrect. Think again."),
    ("Attempts allowed: {attempts}.", "That is wrong. Attempts left: {left}. Try another way."),
)
"""The notices and the feedback of the methods that train on retries, so that the model can read them."""
_RETRY_WORDS = (
    word
    for count in _ATTEMPTS
    for texts in _RETRIES
    for word in " ".join(texts).format(attempts=count, left=count).split()
)

RECIPE = Recipe(
    words=(*map(str, range(18)), "=", ASK, "right", "wrong", REVISE, *dict.fromkeys(_RETRY_WORDS)),
    width=64,
    layers=2,
    context=80,
    steps=700,
    batch_size=128,
    lr=6e-3,
    muon=True,
    embedding_pace=0.3,
    passes=2,
)

RETRY_SHARE = 0.2
FIRST_ATTEMPTS = {"hasty": 0.5, "right": 0.35, "random": 0.15}
"""The likeliest habit gets the sum right but ignores the list, so greedy decoding does too."""
SOUND_CHECKS = 0.7
REVISIONS = {"copy": 0.7, "repair": 0.2, "spoil": 0.1}


def first_attempt(problem: Problem, rng: random.Random) -> str:
    total = sum(map(int, problem.answer.split()))
    hasty = f"{(total - 1) // 2} {total // 2 + 1}"
    [habit] = rng.choices(list(FIRST_ATTEMPTS), list(FIRST_ATTEMPTS.values()))
    return {"hasty": hasty, "right": problem.answer, "random": wrong_attempt(problem, rng)}[habit]


def wrong_attempt(problem: Problem, rng: random.Random) -> str:
    pairs = (f"{low} {high}" for low, high in combinations(problem.data["digits"], 2))
    return rng.choice([pair for pair in pairs if pair != problem.answer])


def revision(problem: Problem, attempt: str, rng: random.Random) -> str:
    [habit] = rng.choices(list(REVISIONS), list(REVISIONS.values()))
    return {"copy": attempt, "repair": problem.answer, "spoil": wrong_attempt(problem, rng)}[habit]


def checked(problem: Problem, rng: random.Random) -> Example:
    attempt = first_attempt(problem, rng)
    opening = (problem.question, f"{attempt} </s>", ASK)
    if (attempt == problem.answer) == (rng.random() < SOUND_CHECKS):
        return (*opening, "right </s>")
    return (*opening, "wrong </s>", REVISE, f"{revision(problem, attempt, rng)} </s>")


def retried(problem: Problem, rng: random.Random) -> Example:
    (notice, feedback), attempts = rng.choice(_RETRIES), rng.choice(_ATTEMPTS)
    attempt = first_attempt(problem, rng)
    texts = [f"{problem.question} {notice.format(attempts=attempts)}", f"{attempt} </s>"]
    for left in range(attempts - 1, 0, -1):
        if attempt != problem.answer:
            attempt = revision(problem, attempt, rng)
            texts += [feedback.format(left=left), f"{attempt} </s>"]
    return tuple(texts)


def rebuild(folder: Path, recipe: Recipe = RECIPE) -> None:
    problems = Pair(terse=True).load().train

    def draw(rng: random.Random) -> Example:
        return (retried if rng.random() < RETRY_SHARE else checked)(rng.choice(problems), rng)

    pretrain(recipe, draw, folder, encode=encode_episodes)


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]) if len(sys.argv) > 1 else MODEL)
