"""Language models."""

from __future__ import annotations

import json
import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypedDict, cast, overload

from . import _native
from ._arguments import Location, checked_text, thread_count, whole_number

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

Messages: TypeAlias = Sequence[Mapping[str, str]]


class SamplingOptions(TypedDict, total=False):
    """The further keywords of generate, stream and chat. Each defaults as on the command line."""

    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    presence_penalty: float
    frequency_penalty: float
    seed: int | None
    """With one, the answer is the same every time."""
    stop: str | Sequence[str] | None
    """The answer ends before any of these."""
    logit_bias: Mapping[int, float] | None
    """What to add to these tokens' logits, from -100 to 100."""
    json_schema: Mapping[str, object] | str | None
    """The answer is JSON that is valid under this schema, unless it is cut short."""
    reasoning_effort: str | None
    """For messages only: "none", "low", "medium" or "high", as far as the model heeds it."""


class Stream(Iterator[str]):
    """An answer's text as it becomes certain. Nothing is computed between two pieces."""

    def __init__(self, stream: _native.Stream, context: int) -> None:
        self._stream = stream
        self._context = context

    def __next__(self) -> str:
        was_running = self.finish_reason is None
        text = self._stream.next()
        if text is None:
            if was_running and self.finish_reason == "context":
                _warn_cut_short(self._context, stacklevel=3)
            raise StopIteration
        return text

    def close(self) -> None:
        """Ends the answer early. Dropping the stream does the same."""
        self._stream.close()

    @property
    def finish_reason(self) -> str | None:
        """One of "end", "stop", "length", "context" and "cancelled"; None until the end."""
        result = self._stream.result()
        return None if result is None else result.finish_reason

    @property
    def reasoning(self) -> str | None:
        """What the model thought in answering messages; None until the end."""
        result = self._stream.result()
        return None if result is None else result.reasoning


class LLM:
    """A loaded language model. Any number of threads may use it at once, as may a forked child.

    Calls release the GIL, and Ctrl-C interrupts them. A prompt that starts as an earlier one did is
    evaluated only from where they differ.
    """

    def __init__(
        self,
        model: Location,
        *,
        threads: int = 0,
        context: int = 0,
        quant: str | None = None,
        kv: str | None = "f16",
        draft: Location | None = "auto",
        weights_cache: Location | None = None,
    ) -> None:
        """Loads a GGUF file, a Hugging Face folder, or "hf:owner/name[/file.gguf]" from the hub.

        The keywords are the command line's options of the same names. With 0, `threads` is one for
        each core that may be used, and `context` is the model's.
        """
        self._model = _native.LanguageModel.load(
            os.fspath(model),
            thread_count(threads),
            whole_number("context", context),
            None if weights_cache is None else os.fspath(weights_cache),
            quant or "",
            kv or "",
            os.fspath(draft or ""),
        )

    @overload
    def generate(  # type: ignore[overload-overlap]  # A str is a sequence of str.
        self,
        prompt: str,
        max_tokens: int | None = None,
        temperature: float | None = None,
        **options: Unpack[SamplingOptions],
    ) -> str: ...

    @overload
    def generate(
        self,
        prompt: Iterable[str],
        max_tokens: int | None = None,
        temperature: float | None = None,
        **options: Unpack[SamplingOptions],
    ) -> list[str]: ...

    def generate(
        self,
        prompt: str | Iterable[str],
        max_tokens: int | None = None,
        temperature: float | None = None,
        **options: Unpack[SamplingOptions],
    ) -> str | list[str]:
        """Continues a text, or each of several in batches, without the chat template.

        With no `max_tokens` it goes on until the model ends or the context is full. A
        `temperature` of 0 takes the likeliest token. The spelling of a special token in a prompt is
        that token, so give text that you do not trust to `chat`.
        """
        texts = [prompt] if isinstance(prompt, str | bytes | Mapping) else list(prompt)
        if any(isinstance(text, Mapping) for text in texts):
            raise TypeError("a prompt must be a str; for messages, use chat")
        settings = self._options(max_tokens, temperature, options)
        answers = self._answer(self._text_prompts(texts, options, settings), settings)
        return answers[0] if isinstance(prompt, str) else answers

    def chat(
        self,
        messages: str | Messages,
        max_tokens: int | None = None,
        temperature: float | None = None,
        **options: Unpack[SamplingOptions],
    ) -> str:
        """Answers a conversation of {"role": ..., "content": ...}, or one message from the user.

        It goes through the model's chat template, and its messages always stay text. Reasoning is
        not part of the answer; a `stream` has it.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        settings = self._options(max_tokens, temperature, options)
        return self._answer([self._chat_prompt(messages, options, settings)], settings)[0]

    def stream(
        self,
        prompt: str | Messages,
        max_tokens: int | None = None,
        temperature: float | None = None,
        **options: Unpack[SamplingOptions],
    ) -> Stream:
        """Gives, piece by piece, what `generate` would for a text or `chat` for messages."""
        settings = self._options(max_tokens, temperature, options)
        if isinstance(prompt, str | bytes):
            [start] = self._text_prompts([prompt], options, settings)
        else:
            start = self._chat_prompt(prompt, options, settings)
        return Stream(_native.Stream(self._model, start, settings), self.context)

    def tokenize(self, text: str, *, special: bool = True) -> list[int]:
        """Adds no BOS. Without `special`, the spellings of special tokens stay text."""
        return self._model.tokenize(checked_text("the text", text), bool(special))

    def detokenize(self, tokens: Iterable[int]) -> str:
        """What the tokens print. Control tokens print nothing."""
        return self._model.token_bytes(list(map(operator.index, tokens))).decode(errors="replace")

    def logits(
        self, prompt: str | Iterable[int], *, last_only: bool = False
    ) -> NDArray[np.float32]:
        """The logits after each token, as [tokens, vocabulary], or the last row alone.

        A text starts with BOS if the model wants one. Token ids are taken as they are.
        """
        if isinstance(prompt, str | bytes):
            return self._model.logits(self._text_prompt(prompt), not last_only)
        tokens = list(map(operator.index, prompt))
        self._model.token_bytes(tokens)  # Names an id that is out of range.
        return self._model.logits(_native.Prompt(tokens), not last_only)

    def release_memory(self) -> None:
        """Frees the KV caches and workspaces that no call is using. The weights stay."""
        self._model.release_memory()

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its answer."""
        return self._model.context

    @property
    def vocabulary_size(self) -> int:
        """The number of logits for each token."""
        return self._model.vocabulary

    @property
    def has_chat_template(self) -> bool:
        """Without one, the model can only continue a text."""
        return self._model.has_chat_template

    @property
    def threads(self) -> int:
        """How many threads work on a call, the calling one included."""
        return self._model.threads

    def _text_prompt(self, text: object) -> _native.Prompt:
        return self._model.text_prompt(checked_text("a prompt", text))

    def _text_prompts(
        self, texts: Sequence[object], options: SamplingOptions, settings: _native.GenerationOptions
    ) -> list[_native.Prompt]:
        if options.get("reasoning_effort") is not None:
            raise TypeError("reasoning_effort is for messages, not for a text to continue")
        if (schema := _schema_text(options)) is not None:
            self._model.structure_text(schema, settings)
        return list(map(self._text_prompt, texts))

    def _chat_prompt(
        self, messages: Messages, options: SamplingOptions, settings: _native.GenerationOptions
    ) -> _native.Prompt:
        turns = [_read_message(message) for message in messages]
        effort = options.get("reasoning_effort")
        effort = None if effort is None else checked_text("reasoning_effort", effort)
        return self._model.chat_prompt(turns, _schema_text(options), effort, settings)

    def _answer(
        self, prompts: list[_native.Prompt], settings: _native.GenerationOptions
    ) -> list[str]:
        answers = self._model.generate(prompts, settings)
        if any(answer.finish_reason == "context" for answer in answers):
            _warn_cut_short(self.context, stacklevel=4)
        return [answer.text for answer in answers]

    def _options(
        self, max_tokens: int | None, temperature: float | None, options: SamplingOptions
    ) -> _native.GenerationOptions:
        settings = self._model.options()
        if max_tokens is not None:
            settings.max_tokens = whole_number("max_tokens", max_tokens)
        if temperature is not None:
            settings.sampling.temperature = float(temperature)
        for name, value in options.items():
            if name not in SamplingOptions.__annotations__:
                known = ", ".join(SamplingOptions.__annotations__)
                raise TypeError(f"there is no option {name}; there are {known}")
            if value is None or name in ("json_schema", "reasoning_effort"):
                continue  # These two go with the prompt.
            if name == "stop":
                stops = value if isinstance(value, list | tuple | set) else [value]
                settings.stop = [checked_text("a stop string", stop) for stop in stops]
            elif name == "logit_bias":
                bias = dict(cast("Mapping[int, float]", value))
                tokens = list(map(operator.index, bias))
                self._model.token_bytes(tokens)  # Names an id that is out of range.
                settings.logit_bias = [(token, float(bias[token])) for token in tokens]
            elif name in ("top_k", "seed"):
                setattr(settings.sampling, name, whole_number(name, cast("int", value)))
            else:
                setattr(settings.sampling, name, float(cast("float", value)))
        return settings


def _read_message(message: Mapping[str, str]) -> tuple[str, str]:
    if not isinstance(message, Mapping) or message.keys() != {"role", "content"}:
        raise TypeError(f'a message must be {{"role": str, "content": str}}, not {message!r:.200}')
    return checked_text("a role", message["role"]), checked_text(
        "a message's content", message["content"]
    )


def _schema_text(options: SamplingOptions) -> str | None:
    schema = options.get("json_schema")
    if isinstance(schema, Mapping):
        return json.dumps(dict(schema), allow_nan=False)
    if schema is not None and not isinstance(schema, str):
        raise TypeError(f"json_schema must be a dict or a str, not {type(schema).__name__}")
    return None if schema is None else checked_text("json_schema", schema)


def _warn_cut_short(context: int, stacklevel: int) -> None:
    message = f"the answer is cut short: the context of {context} tokens is full"
    warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)
