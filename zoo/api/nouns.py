"""The data that passes between the harness and plugins."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict

from zoo.api.responses import answer_part

if TYPE_CHECKING:
    from torch import Tensor

    from zoo.api.environment import Wrapper
    from zoo.api.kinds import Task


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Problem:
    id: str
    prompt: str | Sequence[Message]
    """Plain text is put into the suite's template. Chat messages are used as they are."""
    answer: str
    """The gold answer, as text."""
    level: float | None = None
    domain: str | None = None
    solution: str | None = None
    """A worked solution."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the verifier needs, such as tests. JSON values only."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Paths of files that the verifier needs, such as a database. Their contents identify the setup, not the paths."""
    row: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    """Every column of the file's row, as it was read. None if the problem is not from a file."""
    role: str | None = None
    """Set by `Harness.role`. A response to it is no answer, so it is not verified."""
    posed: str | None = None
    """Set by `Harness.posed`: the text that it was read from. Its `answer` is a self-made label, or empty."""

    @property
    def question(self) -> str:
        """The prompt, or its last user message."""
        return self.prompt if isinstance(self.prompt, str) else self.prompt[_last_user(self.prompt)]["content"]

    def asking(self, question: str) -> Problem:
        """The same problem, under the same id, with another `question`."""
        if isinstance(self.prompt, str):
            return replace(self, prompt=question)
        messages, index = list(self.prompt), _last_user(self.prompt)
        messages[index] = Message(role=messages[index]["role"], content=question)
        return replace(self, prompt=messages)


def has_levels(problems: Sequence[Problem]) -> bool:
    """Whether most of the problems have a level, and the levels differ."""
    known = [problem.level for problem in problems if problem.level is not None]
    return 2 * len(known) >= len(problems) and len(set(known)) > 1


def _last_user(messages: Sequence[Message]) -> int:
    return max((index for index, message in enumerate(messages) if message["role"] == "user"), default=-1)


@dataclass(frozen=True)
class Splits:
    train: Sequence[Problem]
    validation: Sequence[Problem]
    test: Sequence[Problem]
    verifier: str | None = None
    """The verifier that suits these problems, used when neither the suite nor the user names one.

    A multi-turn task whose environments give their own verdicts needs none.
    """
    source: Task | None = None
    """The task itself, if it can generate or compose problems, or has environments."""
    notes: Sequence[str] = ()
    """Sentences for the user on how the problems were read. The board shows them too, so name no folder."""
    shuffled: bool = False
    """Whether the task fixes a fair order of its own, so that a limit on evaluated problems takes the first ones."""
    order_matters: bool = False
    """Whether the same numbers in another order make another problem, even where the answer is the same."""


@dataclass(frozen=True)
class Attempt:
    """What a verifier judges: the policy's text alone, without the prompt."""

    problem: Problem
    text: str
    reasoning_open: bool = False
    """Whether the prompt ended inside a reasoning block, so that `text` begins in one."""

    @property
    def answer_part(self) -> str:
        """The part of `text` that may hold the answer."""
        return answer_part(self.text, self.reasoning_open)


@dataclass(frozen=True)
class Verdict:
    correct: bool
    answer: str | None = None
    """The answer extracted from the text."""
    status: Literal["ok", "no answer", "timeout", "error"] = "ok"
    detail: str = ""


@dataclass(frozen=True)
class Ask:
    """A question to the suite's `simulator`: a frozen model that plays a user, an opponent or a search engine."""

    prompt: str | Sequence[Message]
    max_tokens: int = 128
    temperature: float = 1.0
    then: Callable[[str], Step] | None = None
    """Makes the turn's step from the answer, and may ask again. With None, the answer becomes the observation."""


@dataclass(frozen=True)
class Step:
    """What an environment makes of one reply."""

    observation: str | tuple[str, ...] = ""
    """What the policy reads next, cut to the suite's `observation_tokens`. Several texts are several messages."""
    done: bool = False
    rewards: Mapping[str, float] = field(default_factory=dict)
    """Named rewards of this turn. They count only where a method reads them: `Rollout.reward` leaves them out."""
    valid: bool = True
    """False if the reply held no action that the environment could read."""
    action: str | None = None
    """The action or answer read from the reply, without any reasoning."""
    tool_calls: int = 0
    failed_calls: int = 0
    """Those of the tool calls that ended in an error or a timeout."""
    role: Literal["user", "tool", "inline"] = "user"
    """Whose message the observation is in a chat template. `inline` continues the policy's own message instead,
    unless a stop token has ended that: then it is the user's."""
    closing: str = ""
    """Follows the observation even where that is cut, as a closing tag must."""
    correct: bool | None = None
    """If the reply was an attempt at the problem, whether it was right. Boards then show what later attempts change."""
    seat: int | None = None
    """Who reads the observation and replies next, if not the seat that has just replied. Seat 0 opens an episode."""
    prompt: str | Sequence[Message] | None = None
    """Opens a new context for that seat, in place of the observation. A seat that has none yet needs one."""
    payoffs: Mapping[int, float] = field(default_factory=dict)
    """In self-play, what this reply earns each seat."""
    ask: Ask | None = None
    """Have the simulator answer before the episode goes on. Those of a batch are sampled together, and charged."""

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.observation,) if isinstance(self.observation, str) else tuple(self.observation)


Ending = Literal["done", "reply cap", "context cap", "turn cap"]


class Unmeasured(tuple[float, ...]):
    """Statistics that the sampler cannot give. It is empty, but reading it is an error, where a sum would give 0."""

    def __iter__(self) -> NoReturn:
        raise LookupError("this back end gives no statistics of logits: is 'sampler_logits' in the plugin's reads()?")

    def __getitem__(self, index: Any) -> Any:
        return self if isinstance(index, slice) else iter(self)

    def __add__(self, other: Any) -> Any:
        return self

    __radd__ = __add__


@dataclass(frozen=True, eq=False)
class Provenance:
    """How one turn was sampled. Each turn has its own."""

    model: str
    """`policy`, or the name of another model."""
    version: int
    """How many times that model's weights had changed."""
    temperature: float | tuple[float, ...]
    altered: bool = False
    """Whether the sampler's weights were rounded or offset, and so not exactly that version."""


@dataclass(frozen=True)
class Support:
    """The tokens that may be sampled at a position: the likeliest under `model`, at the sampling temperature."""

    top_k: int
    top_p: float = 1.0
    """Of those, keep the fewest that hold this much of the probability."""
    at_least: int = 1
    stop_tokens: bool = False
    """Whether the stop tokens are always allowed."""
    model: str = "policy"
    """The sampler itself, or a named model, whose pass is charged."""


@dataclass(frozen=True)
class Turn:
    """One stretch of sampling. The ids are the ones the model read and wrote; they are never re-encoded."""

    context: tuple[int, ...]
    tokens: tuple[int, ...]
    """Includes the stop token, if there was one."""
    logprobs: tuple[float, ...]
    """As the sampler reported them, at the sampling temperature."""
    entropies: tuple[float, ...]
    """Of the full vocabulary at each position, in nats at temperature 1.

    This, `mean_logprobs` and `top_entropies` need the read `sampler_logits`.
    """
    stop: Literal["stop", "length"]
    """`stop` is a stop token, or a stop string of the suite or the environment."""
    mean_logprobs: tuple[float, ...] = ()
    """The unweighted mean log-prob of the vocabulary at each position, at temperature 1."""
    top_entropies: tuple[float, ...] = ()
    """The sum of -p·log p over the `Request.top` likeliest tokens at each position, at temperature 1."""
    step: Step | None = None
    """The environment's answer. Every turn of an episode has one, and a plain completion has none."""
    state: str = ""
    """The environment's state key before this reply."""
    text: str = ""
    """In an episode, the reply as the environment got it."""
    observation_cut: bool = False
    reasoning_open: bool = False
    """In an episode, whether the context ended inside a reasoning block, so that `text` begins in one."""
    support: Tensor | None = field(default=None, compare=False, repr=False)
    """[tokens, ids], filled up with -1: what `Request.support` allowed. All the turn's log-probs are among these."""
    top_tokens: Tensor | None = field(default=None, compare=False, repr=False)
    """[tokens, `Request.top`], in a plain completion: the likeliest tokens at each position."""
    top_probs: Tensor | None = field(default=None, compare=False, repr=False)
    """Their probabilities, at temperature 1."""
    listed: Tensor | None = field(default=None, compare=False, repr=False)
    """[tokens, ids], for a plugin to set: those whose log-probs the read `listed` gives."""
    anchor_context: tuple[int, ...] | None = None
    """For a plugin to set: what the reference and the teacher read in place of `context`."""
    seat: int = 0
    """Whose turn it was. Its `context` holds only what that seat has been shown and has written."""
    provenance: Provenance | None = field(default=None, init=False, compare=False, repr=False)
    """Set by the harness. A turn that a plugin made has none, and `dataclasses.replace` drops it."""


@dataclass(eq=False)
class Rollout:
    problem: Problem
    turns: list[Turn]
    text: str
    """The policy's own text. In an episode, its replies with a line break between them."""
    verdict: Verdict
    rewards: dict[str, float] = field(default_factory=dict)
    """Named terms, which add up to the reward."""
    origin: Literal["policy", "model", "replay", "solution", "withheld"] = "policy"
    """`model` is a named model other than the policy.

    `withheld` is never trained on. It is an empty stand-in for a response to a held-out problem, or has posed one.
    """
    prefix: tuple[int, ...] = ()
    """A given opening of the response. It is part of `text` and of the first turn's context, so it has no loss."""
    parent: Rollout | None = None
    """The sampled rollout that a plugin made this one from."""
    notes: dict[str, Any] = field(default_factory=dict)
    """For a plugin to carry its own values from one hook to the next. A dict under `extra` is saved with it."""
    ending: Ending | None = None
    """Why the episode ended. None for a plain completion."""
    max_turns: int = 1
    """The environment's own turn cap, whatever the request set."""
    inherited: int = 0
    """In a fork, how many of the first turns are the parent's. They are trained on like the rest."""
    reasoning_open: bool = False
    """Whether the prompt ended inside a reasoning block, so that `text` begins in one."""
    carried: int | None = None
    """If it has been resumed, how many tokens it had then."""
    _draws: tuple[float, ...] = field(default=(), repr=False)
    """The random numbers of the tokens that a paused response has room for."""
    token_rewards: Mapping[str, tuple[float, ...]] | None = None
    """The terms that have a value per sampled token. `rewards` holds their sums."""

    @property
    def paused(self) -> bool:
        """Then it has no verdict or reward, and must be resumed before it is trained on."""
        return bool(self._draws)

    @property
    def answer_part(self) -> str:
        """The part of `text` that may hold the answer. In an episode, it lies in the last reply."""
        if self.ending and len(self.turns) > 1:
            return answer_part(self.turns[-1].text, self.turns[-1].reasoning_open)
        return answer_part(self.text, self.reasoning_open)

    @property
    def steps(self) -> list[Step]:
        """One per turn of an episode, and none for a plain completion."""
        return [turn.step for turn in self.turns if turn.step]

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(token for turn in self.turns for token in turn.tokens)

    @property
    def length(self) -> int:
        """Sampled tokens."""
        return sum(len(turn.tokens) for turn in self.turns)

    @property
    def response_length(self) -> int:
        """What the length cap limits: the response with its prefix, or an episode's longest reply."""
        return max(len(turn.tokens) for turn in self.turns) if self.ending else len(self.prefix) + self.length

    @property
    def truncated(self) -> bool:
        """Whether it ran out of tokens. Reaching the turn cap is not that."""
        return self.turns[-1].stop == "length" or self.ending == "context cap"

    @property
    def correct(self) -> bool:
        return self.verdict.correct

    @property
    def reward(self) -> float:
        return sum(self.rewards.values())


@dataclass(eq=False)
class Group:
    """The rollouts of one problem that are compared with each other."""

    problem: Problem
    rollouts: list[Rollout]
    max_tokens: int
    """The length cap under which they were sampled. In episodes it caps each reply."""

    @property
    def paused(self) -> bool:
        return any(rollout.paused for rollout in self.rollouts)

    @property
    def pass_rate(self) -> float:
        """Among the policy's own responses: a worked solution in the group says nothing of the policy."""
        own = [rollout.correct for rollout in self.rollouts if rollout.origin != "solution"]
        return sum(own) / max(len(own), 1)


@dataclass(frozen=True)
class Request:
    """A group to sample. A field left as None takes the run's setting."""

    problem: Problem
    group_size: int | None = None
    max_tokens: int | None = None
    """Includes the prefix. In an episode it caps each reply."""
    temperature: float | tuple[float, ...] | None = None
    """0 decodes greedily. A tuple gives one per position of the response, and its last holds from there on.

    A tuple needs the read `sampler_logits`.
    """
    prefix: tuple[int, ...] = ()
    """Continue from this opening of the response. An episode takes none: use `fork`."""
    max_turns: int | None = None
    """Lowers the environment's turn cap. It has no effect on a plain completion."""
    wrapper: Wrapper | None = None
    """Sample these training episodes in an environment of the plugin's making."""
    forkable: bool = False
    """Keep a clone of the environment after each turn, for as long as the rollout lives."""
    fork: tuple[Rollout, int] | None = None
    """A forkable episode and k, with 0 < k < its turns: keep its first k turns and their observations, and go on.

    If a lowered turn cap ended it, k may also be all its turns, so that a tree can grow a turn at a time.
    Each rollout of the group has it as `parent` and is forkable too. It keeps the parent's wrapper and, unless this
    request sets one, its turn cap.
    """
    top: int = 0
    """Record this many of the likeliest tokens: as `Turn.top_tokens`, or in an episode as `Turn.top_entropies`."""
    pause_after: int | None = None
    """Pause each response that is unfinished after this many new tokens, which may be 0. Needs the read `pauses`."""
    resume: Rollout | None = None
    """Go on with a paused response, as a group of one that keeps its notes and its length cap.

    Reading it again is charged, unless it was paused in this batch.
    """
    support: Support | None = None
    """Sample a plain completion among these tokens only. Needs the read `sampler_logits`."""
    offsets: Mapping[str, Tensor] | None = field(default=None, compare=False, repr=False)
    """Added to the sampler's weights of these names, for this request alone. Needs the read `weights`."""
    self_play: bool = False
    """Play `Task.self_play`. Each seat of each episode is then a rollout, so the group is larger than `group_size`.

    Its turns have the seat's payoffs as the turn reward `payoff`, and it is correct if they add up to more than 0.
    Needs the read `self_play`.
    """
    context: tuple[int, ...] | None = None
    """Sample just one reply after these ids, such as a stored `Turn.context`. No environment or verifier sees it."""
