"""Embedding models and rerankers."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _native
from ._arguments import Location, checked_text, thread_count, whole_number

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class _TextModel:
    _reranks: bool

    def __init__(
        self,
        model: Location,
        *,
        threads: int = 0,
        context: int = 0,
        quant: str | None = None,
        weights_cache: Location | None = None,
    ) -> None:
        """Loads a GGUF file, a Hugging Face folder, or "hf:owner/name[/file.gguf]" from the hub.

        The keywords are the command line's options of the same names. With 0, `threads` is one for
        each core that may be used, and `context` is the limit that the model declares.
        """
        self._model = _native.TextModel.load(
            os.fspath(model),
            self._reranks,
            thread_count(threads),
            whole_number("context", context),
            None if weights_cache is None else os.fspath(weights_cache),
            quant or "",
        )

    def release_memory(self) -> None:
        """Frees the workspace that no call is using. The weights stay."""
        self._model.release_memory()

    @property
    def context(self) -> int:
        """The most tokens in a text, with its prompt and its special tokens."""
        return self._model.context

    @property
    def prompts(self) -> dict[str, str]:
        """Those that the model declares, by name."""
        return self._model.prompts

    @property
    def threads(self) -> int:
        """How many threads work on a call, the calling one included."""
        return self._model.threads


class Embedder(_TextModel):
    """A loaded embedding model. Any number of threads may use it at once, as may a forked child.

    Calls release the GIL, and Ctrl-C interrupts them.
    """

    _reranks = False

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
    ) -> NDArray[np.float32]:
        """A vector for a text, or a row for each of several. A row never depends on the others.

        `prompt`, or the model's prompt called `prompt_name`, goes before each text. `dimensions`
        keeps only the first numbers. A text that is too long raises ContextOverflowError, unless
        `truncate` allows cutting off its end.
        """
        listed = [texts] if isinstance(texts, str | bytes) else texts
        rows = self._model.run(
            [checked_text("a text", text) for text in listed],
            _text_options(prompt, prompt_name, truncate),
            self.dimensions if dimensions is None else whole_number("dimensions", dimensions),
        )
        return rows.reshape(-1) if isinstance(texts, str) else rows

    @property
    def dimensions(self) -> int:
        """The numbers in a whole embedding."""
        return self._model.width


class Reranker(_TextModel):
    """A loaded cross-encoder. It can be shared and interrupted as an Embedder can."""

    _reranks = True

    def score(
        self,
        query: str,
        documents: Iterable[str],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
    ) -> NDArray[np.float32]:
        """How well each document fits the query; higher is better.

        A prompt goes before the query. `truncate` allows cutting the longer of the two, or both.
        """
        if isinstance(documents, str | bytes):
            raise TypeError("documents must be a list of str, not one text")
        options = _text_options(prompt, prompt_name, truncate)
        options.query = checked_text("the query", query)
        texts = [checked_text("a document", document) for document in documents]
        return self._model.run(texts, options, 1).reshape(-1)

    def rank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
    ) -> list[tuple[int, float]]:
        """Each document's index and score, from the best down."""
        scores = self.score(
            query, documents, prompt=prompt, prompt_name=prompt_name, truncate=truncate
        )
        return sorted(enumerate(map(float, scores)), key=lambda pair: -pair[1])


def _text_options(prompt: str | None, name: str | None, truncate: bool) -> _native.TextOptions:
    options = _native.TextOptions()
    if prompt is not None:
        options.prompt = checked_text("prompt", prompt)
    if name is not None:
        options.prompt_name = checked_text("prompt_name", name)
    options.truncate = bool(truncate)
    return options
