"""Between text and token ids."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from tokenizers.models import WordLevel
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from zoo.api import InputError, Message, Problem, opens_reasoning
from zoo.engine.models.long_rope import original_context
from zoo.engine.text.chat import ChatTemplate, looks_rendered
from zoo.engine.text.observations import Observations
from zoo.engine.text.stop_strings import StopStrings
from zoo.engine.text.tool_calls import written_call


class Codec:
    def __init__(
        self,
        folder: Path,
        template: str,
        chat: bool,
        observation_tokens: int = 512,
        context_tokens: int | None = None,
        stop: Sequence[str] = (),
        chat_template_kwargs: Mapping[str, Any] = {},
        long_rope: bool = False,
    ) -> None:
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
            has_defaults = (folder / "generation_config.json").exists()
            generation = GenerationConfig.from_pretrained(folder) if has_defaults else None
        except Exception as error:
            raise InputError(f"the model's tokenizer or configuration cannot be loaded: {error}") from None
        self._template = template
        has_template = bool(self._tokenizer.chat_template)
        if chat_template_kwargs and not (chat and has_template):
            cause = "chat=false turns the template off" if has_template else "the model has no chat template"
            raise InputError(f"chat_template_kwargs would have no effect, as {cause}")
        self._chat = ChatTemplate(self._tokenizer, chat_template_kwargs) if chat and has_template else None
        self.stop_strings = StopStrings(self._tokenizer, tuple(stop))
        short_context = None if long_rope else original_context(config)
        self.context_limit: int | None = short_context or getattr(config, "max_position_embeddings", None)
        # The stop ids are all that is taken from the checkpoint's generation settings.
        declared = [getattr(source, "eos_token_id", None) for source in (self._tokenizer, config, generation)]
        self.stop_ids = frozenset(
            token for ids in declared if ids is not None for token in (ids if isinstance(ids, list) else [ids])
        )
        self.episode_limit = min(filter(None, (self.context_limit, context_tokens)), default=None)
        self.observations = Observations(
            self._tokenizer, self._chat, self.word_level, self.stop_ids, observation_tokens
        )
        self.text = lru_cache(4096)(self._text)
        self._rendered_ids = lru_cache(4096)(lambda text: self._with_opening([text])[0])

    @property
    def end_id(self) -> int:
        """The stop token with which a written response ends."""
        return self._tokenizer.eos_token_id if self._tokenizer.eos_token_id is not None else min(self.stop_ids)

    @property
    def vocabulary(self) -> dict[str, int]:
        return self._tokenizer.get_vocab()

    def room_after(self, context: Sequence[int], wanted: int) -> int:
        """As many of the wanted tokens as the model's context has room for."""
        return min(wanted, self.context_limit - len(context)) if self.context_limit else wanted

    def episode_room(self, context: Sequence[int], wanted: int) -> int:
        return min(wanted, self.episode_limit - len(context)) if self.episode_limit else wanted

    @cached_property
    def takes_tools(self) -> bool:
        """Whether the chat template shows the tools that it is given."""
        name, parameters = "a_probing_tool", {"type": "object", "properties": {}, "required": []}
        tool = {"type": "function", "function": {"name": name, "description": "a", "parameters": parameters}}
        try:
            return name in self._render(Problem("", "a", ""), [tool])
        except InputError:
            return False

    @cached_property
    def written_call(self) -> str | None:
        if not (self._chat and self.takes_tools):
            return None
        return written_call(self._chat, [self.text((token,)) for token in sorted(self.stop_ids)])

    @property
    def word_level(self) -> bool:
        """Whether each word is one token, so that a text has just one token sequence."""
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        return backend is not None and isinstance(backend.model, WordLevel) and backend.decoder is None

    def has_unknown_word(self, ids: Sequence[int]) -> bool:
        return self.word_level and self._tokenizer.unk_token_id in ids

    def inert(self, text: str) -> str:
        """The text with its control tokens broken up, so that it cannot end the message that quotes it."""
        text = text.encode(errors="replace").decode()
        return self._controls.sub(lambda found: " " if self.word_level else f"{found[0][0]} {found[0][1:]}", text)

    @cached_property
    def _controls(self) -> re.Pattern[str]:
        names = {*self._tokenizer.get_added_vocab(), *self._tokenizer.all_special_tokens}
        return re.compile("|".join(re.escape(name) for name in sorted(names) if len(name.strip()) > 1) or "(?!)")

    def prompts(self, problems: Sequence[Problem], tools: Sequence[Mapping[str, Any]] = ()) -> list[tuple[int, ...]]:
        if not problems:
            return []
        if tools and not self.takes_tools:
            raise InputError("the task lists its tools through the chat template, and this model's shows none")
        return self._with_opening([self._render(problem, tools) for problem in problems])

    def quoting(self, prompt: str | Sequence[Message], tools: Sequence[Mapping[str, Any]] = ()) -> tuple[int, ...]:
        """The ids of a prompt that may hold what a model wrote, which is text whatever it looks like."""
        if isinstance(prompt, str):
            prompt = [Message(role="user", content=self._template.replace("{prompt}", prompt))]
        messages = [{"role": message["role"], "content": self.inert(message["content"])} for message in prompt]
        if not self._chat:
            return self._rendered_ids("\n\n".join(message["content"] for message in messages))
        try:
            return self._rendered_ids(self._chat.render(messages, tools))
        except Exception as error:
            raise InputError(f"the model's chat template rejects an environment's prompt: {error}") from None

    def _with_opening(self, texts: list[str]) -> list[tuple[int, ...]]:
        # A chat template writes its own BOS, so the tokenizer must not add a second.
        encoded = self._tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        opening = () if self._chat else self._opening()
        return [tuple(ids) if tuple(ids[: len(opening)]) == opening else (*opening, *ids) for ids in encoded]

    def opens_reasoning(self, context: Sequence[int]) -> bool:
        """Whether a response to this context begins inside a reasoning block."""
        return opens_reasoning(self._text(tuple(context)))

    def encode(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        return [tuple(ids) for ids in self._tokenizer(list(texts), add_special_tokens=False).input_ids] if texts else []

    def decode(self, responses: Sequence[Sequence[int]]) -> list[str]:
        """The text of each response, less its stop token. Other special tokens stay: the policy wrote them."""
        bodies = [list(ids[:-1] if ids and ids[-1] in self.stop_ids else ids) for ids in responses]
        return [self._tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in bodies]

    def without_special_tokens(self, ids: Sequence[int]) -> str | None:
        """The response's text, or None if it has no special token but its stop token."""
        body = list(ids[:-1] if ids and ids[-1] in self.stop_ids else ids)
        plain = self._tokenizer.decode(body, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return None if plain == self._text(tuple(body)) else self.stop_strings.cut(plain)

    def _text(self, ids: tuple[int, ...]) -> str:
        """With every special token, the last included."""
        return self._tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)

    def _opening(self) -> tuple[int, ...]:
        bos = self._tokenizer.bos_token_id
        return (bos,) if bos is not None and self._tokenizer("a").input_ids[:1] == [bos] else ()

    def _render(self, problem: Problem, tools: Sequence[Mapping[str, Any]]) -> str:
        if isinstance(problem.prompt, str):
            # The suite's instruction would land in the reply of a prompt that is rendered already.
            template = "{prompt}" if self._is_rendered(problem.prompt) else self._template
            messages = [{"role": "user", "content": template.replace("{prompt}", problem.prompt)}]
        else:
            messages = [{"role": message["role"], "content": message["content"]} for message in problem.prompt]
        if not self._chat:
            return "\n\n".join(message["content"] for message in messages)
        if rendered := next(filter(self._is_rendered, (message["content"] for message in messages)), None):
            if not self._chat.wrote(rendered):
                raise InputError(
                    f"the prompt of problem {problem.id} already holds a chat template, and it is not this model's; "
                    "give the bare question, or use the prompt as it is with --set chat=false"
                )
            if len(messages) > 1 or tools:
                raise InputError(
                    f"the prompt of problem {problem.id} already holds a chat template, so no other message and no "
                    "tool can join it; give the bare question"
                )
            return self._chat.completed(rendered)
        try:
            return self._chat.render(messages, tools)
        except Exception as error:
            raise InputError(f"the model's chat template rejects problem {problem.id}: {error}") from None

    def _is_rendered(self, text: str) -> bool:
        return looks_rendered(text) or (self._chat is not None and self._chat.wrote(text))
