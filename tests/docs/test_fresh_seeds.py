"""The check of a published board against further seeds."""

import pytest

from fresh_seeds import agreement
from made_up_runs import row, stored

PUBLISHED = {"base": 0.4, "low": 0.2, "middle": 0.6, "high": 0.8}


@pytest.mark.parametrize(
    ("moved", "opposite", "apart", "correlation"),
    [
        ({}, 0, 0, "1.00"),
        # Spearman's 1 - 6 * sum(d^2) / (n^3 - n), over the three trained rows.
        ({"middle": 0.9}, 0, 2, "0.50"),
        ({"high": 0.05}, 1, 4, "-0.50"),
    ],
)
def test_it_counts_reversed_verdicts_and_ranks_that_moved(tmp_path, moved, opposite, apart, correlation):
    runs = [
        run
        for name, score in PUBLISHED.items()
        for run in row(name, [mean + noise for mean in (score, moved.get(name, score)) for noise in (-0.001, 0, 0.001)])
    ]
    *_, counts, last = agreement(stored(tmp_path, *runs), ["low", "middle", "high"], range(3), range(3, 6)).split("\n")
    assert counts == f"{opposite} opposite verdicts, and {apart} ranges of ranks that do not meet."
    assert last == f"Rank correlation: {correlation}"
