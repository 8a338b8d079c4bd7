"""Pick the two of six digits that have a given sum, which is easier to check than to do."""

import random
from collections import Counter
from itertools import combinations

from zoo.api import About, Problem, Splits, Task, option

DIGITS = range(10)
_SHOWN = 6
_TEST_SETS, _VALIDATION_SETS = 42, 28


class Pair(Task):
    name = "pair"
    about = About("Find the only two of six digits that have a given sum.")

    terse: bool = option(False, "Write bare numbers, for the embedded model.")

    def load(self) -> Splits:
        """No set of digits occurs in two splits."""
        rng, sets = random.Random(0), list(combinations(DIGITS, _SHOWN))
        rng.shuffle(sets)
        held_out = _TEST_SETS + _VALIDATION_SETS
        train, validation, test = (
            [problem for digits in part for problem in self._problems(digits)]
            for part in (sets[held_out:], sets[_TEST_SETS:held_out], sets[:_TEST_SETS])
        )
        return Splits(train, validation, test, verifier="exact", order_matters=True)

    def _problems(self, digits: tuple[int, ...]) -> list[Problem]:
        ways = Counter(map(sum, combinations(digits, 2)))
        listed = " ".join(map(str, digits))
        return [
            Problem(
                id=f"{listed.replace(' ', '')}={sum(pair)}",
                prompt=f"{listed} = {sum(pair)}"
                if self.terse
                else f"Which two of the digits {listed} add up to {sum(pair)}? Write the smaller, a space, the larger.",
                answer=f"{pair[0]} {pair[1]}",
                data={"digits": list(digits)},
            )
            for pair in combinations(digits, 2)
            if ways[sum(pair)] == 1
        ]
