"""Sampling for episodes: replies alternate with observations, and each row's cache lasts from turn to turn.

Rounding depends on which rows share a pass, so that never depends on timing. Rows are dealt into lanes beforehand, and
the rows of a lane begin each turn together. A row's tool starts as its reply ends, and while one lane waits for its
tools, another samples.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import islice
from math import ceil
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from zoo.api import Turn
from zoo.engine.llama.decode import Decoder
from zoo.engine.llama.shared_cache import DirectReader
from zoo.engine.models.network import Network
from zoo.engine.sampling.bursts import BurstDecoder, slot_tokens
from zoo.engine.sampling.cache_size import fitting_tokens
from zoo.engine.sampling.draws import Drawing, settings_of, turn_of
from zoo.engine.sampling.readers import CachedReader, Reader, ReaderFactory, decodes_in_bursts, reader_factory
from zoo.engine.sampling.rows import NON_FINITE, Prompt, Row
from zoo.engine.training.scoring import head_rows

_LANES_WHILE_WAITING = 2
"""More would overlap more waiting, but each lane decodes a smaller batch."""

Pending = list[Future[Any]]


class Dialogue(Protocol):
    """The other side of one episode."""

    prompt: Prompt
    """What to sample next. Within one call of `play`, its ids only grow at the end."""
    longest: int
    """The most tokens that the episode can come to hold."""
    blocking: bool
    top: int
    rng: np.random.Generator

    def stops(self, reply: list[int]) -> bool:
        """Whether the reply's last token completes a stop string."""

    def hear(self, turn: Turn) -> Future[Any] | None:
        """Start to answer a reply. Returns what to wait for, if anything."""

    def advance(self) -> bool:
        """Move `prompt` on to the next turn. False if there is none, or if it has to wait for another `play`."""


class _Replier(Protocol):
    def replies(self, rows: Sequence[Row], pinned: Sequence[int]) -> Iterator[tuple[int, Turn]]:
        """Each row's place and turn, as it ends. `pinned` are the rows' places in their lane's first turn."""


class DialogueSampler:
    def __init__(self, network: Network, stop_ids: Collection[int], batch_tokens: int) -> None:
        self._network, self._stop_ids, self._batch_tokens = network, frozenset(stop_ids), batch_tokens

    @torch.no_grad()
    def play(self, dialogues: Sequence[Dialogue]) -> None:
        network, longest = self._network.unsharded(), max(dialogue.longest for dialogue in dialogues)
        at_once = _LANES_WHILE_WAITING if any(dialogue.blocking for dialogue in dialogues) else 1
        tokens = (self._batch_tokens or fitting_tokens(network)) // at_once
        open_lane: Callable[[int, int], _Replier]
        if decodes_in_bursts(network, longest):
            decoder, longest = Decoder(network.model, network.dtype), slot_tokens(longest)
            open_lane = partial(BurstDecoder, decoder, stop_ids=self._stop_ids)
        else:
            open_lane = partial(_Reader, network, tokens, reader_factory(network), self._stop_ids)
        size = min(tokens // longest, head_rows(network))
        size = ceil(len(dialogues) / max(at_once, ceil(len(dialogues) / max(size, 1))))
        unstarted = (_lane(dialogues[start : start + size], open_lane) for start in range(0, len(dialogues), size))
        lanes: dict[Iterator[Pending], Pending] = {lane: [] for lane in islice(unstarted, at_once)}
        while lanes:
            lanes = {lane: [call for call in calls if not call.done()] for lane, calls in lanes.items()}
            if (ready := next((lane for lane, calls in lanes.items() if not calls), None)) is None:
                wait([call for calls in lanes.values() for call in calls], return_when=FIRST_COMPLETED)
            elif (calls := next(ready, None)) is not None:
                lanes[ready] = calls
            else:
                del lanes[ready]
                lanes |= {lane: [] for lane in islice(unstarted, 1)}


def _lane(dialogues: Sequence[Dialogue], open_lane: Callable[[int, int], _Replier]) -> Iterator[Pending]:
    replier = open_lane(len(dialogues), max(dialogue.longest for dialogue in dialogues))
    going = dict(enumerate(dialogues))
    while going:
        replying = list(going.values())
        rows = [Row(own.prompt, own.rng.random(own.prompt.max_tokens), own.stops, own.top) for own in replying]
        calls = [replying[place].hear(turn) for place, turn in replier.replies(rows, list(going))]
        yield [call for call in calls if call]
        going = {place: dialogue for place, dialogue in going.items() if dialogue.advance()}


class _Reader:
    """Decodes a step at a time, and keeps a row's cache while the row waits for its next turn."""

    def __init__(
        self,
        network: Network,
        tokens: int,
        open_reader: ReaderFactory,
        stop_ids: Collection[int],
        rows: int,
        longest: int,
    ) -> None:
        self._network, self._tokens, self._open_reader, self._longest = network, tokens, open_reader, longest
        self._stop_ids, self._rows = stop_ids, rows
        self._pinned: Sequence[int] = range(rows)
        self._reader: Reader | None = None
        self._replying: list[int] = []

    def replies(self, rows: Sequence[Row], pinned: Sequence[int]) -> Iterator[tuple[int, Turn]]:
        places = {row: place for place, row in enumerate(self._pinned)}
        self._pinned, drawing, device = pinned, Drawing.of(rows), self._network.device
        self._begin_turn([places[row] for row in pinned], [row.prompt for row in rows])
        settings = torch.from_numpy(settings_of(rows, max(row.prompt.max_tokens for row in rows))).to(device)
        replies: list[list[int]] = [[] for _ in rows]
        measured: list[list[list[float]]] = [[] for _ in rows]
        alive = list(range(len(rows)))
        for step in settings:
            chosen, statistics = drawing.draw(self._logits(), step[torch.tensor(alive, device=device)])
            if not statistics[:, 0].isfinite().all():
                raise FloatingPointError(NON_FINITE)
            going = []
            for index, token, values in zip(alive, chosen.tolist(), statistics.tolist(), strict=True):
                row, reply = rows[index], replies[index]
                reply.append(token)
                measured[index].append(values)
                stopped = token in self._stop_ids or bool(row.stops and row.stops(reply))
                if not stopped and len(reply) < row.prompt.max_tokens:
                    going.append(index)
                else:
                    yield index, turn_of(row, reply, list(zip(*measured[index], strict=True)), stopped)
            if not (alive := going):
                break
            self._advance(alive, [replies[index][-1] for index in alive])

    def _logits(self) -> Tensor:
        assert self._reader is not None
        return self._reader.logits()

    def _begin_turn(self, kept: Sequence[int], prompts: Sequence[Prompt]) -> None:
        """`kept` are the last turn's rows that go on, and `prompts` their whole contexts."""
        network, contexts = self._network, [prompt.ids for prompt in prompts]
        self._rows, self._replying = len(prompts), list(range(len(prompts)))
        if reader := self._patient():
            read = reader.lengths()
            unread = [ids[read[row] :] for row, ids in zip(kept, contexts, strict=True)]
            # The model's own cache masks a waiting row's columns, and a window counts those gaps too. Past it, or past
            # the cache's size, reading afresh closes them.
            room = min(network.window, self._tokens // len(prompts)) - max(prompt.max_tokens for prompt in prompts)
            if isinstance(reader, DirectReader) or reader.mask.shape[1] + max(map(len, unread)) <= room:
                if len(kept) < len(read):
                    reader.keep(torch.tensor(kept, device=network.device))
                reader.append(unread)
                return
        reader = self._reader = None  # Frees the old cache first.
        self._reader = self._open_reader(contexts, self._longest)

    def _advance(self, rows: list[int], tokens: list[int]) -> None:
        assert self._reader is not None
        if len(rows) < self._rows and (reader := self._patient()):
            given = dict(zip(rows, tokens, strict=True))
            reader.append([(given[row],) if row in given else () for row in range(self._rows)])
            return
        place, device = {row: index for index, row in enumerate(self._replying)}, self._network.device
        self._replying, kept = rows, torch.tensor([place[row] for row in rows], device=device)
        self._reader.advance(kept, torch.tensor(tokens, device=device))

    def _patient(self) -> DirectReader | CachedReader | None:
        """The reader, if rows can wait in it. Gaps need a model that goes by masks and positions alone, as trees do."""
        reader = self._reader
        if isinstance(reader, DirectReader) or (isinstance(reader, CachedReader) and self._network.takes_trees):
            return reader
        return None
