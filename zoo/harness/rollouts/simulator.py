"""The frozen model that environments ask. It has its own tokenizer and chat template, and samples with torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.api import Ask, answer_part
from zoo.engine.models.flops import FlopModel
from zoo.engine.models.network import Network
from zoo.engine.sampling.completions import CompletionSampler
from zoo.engine.sampling.rows import Prompt, Row
from zoo.engine.text.codec import Codec


class Simulator:
    def __init__(self, beside: Network, folder: Path, cache_tokens: int) -> None:
        network, self._codec = beside.sibling(folder), Codec(folder, "{prompt}", chat=True)
        self._sampler = CompletionSampler(network, self._codec.stop_ids, cache_tokens)
        self._flops = FlopModel.of(network.model)

    def answer(self, asks: Sequence[tuple[Ask, np.random.Generator]]) -> tuple[list[str | None], int]:
        """Each answer without its reasoning, or None where the question leaves no room for one; and the FLOPs."""
        codec, rows = self._codec, dict[int, Row]()
        for place, (ask, rng) in enumerate(asks):
            ids = codec.quoting(ask.prompt)
            if (room := codec.room_after(ids, ask.max_tokens)) > 0:
                rows[place] = Row(Prompt(ids, 1, room, ask.temperature), rng.random(room))
        turns = self._sampler.complete(list(rows.values())) if rows else []
        answers: list[str | None] = [None] * len(asks)
        for place, turn, text in zip(rows, turns, codec.decode([turn.tokens for turn in turns]), strict=True):
            answers[place] = answer_part(text, codec.opens_reasoning(turn.context)).strip()
        return answers, self._flops.forward(turns)
