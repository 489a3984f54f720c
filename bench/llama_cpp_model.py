"""llama.cpp's C interface, without the sampling and copying of its Python class."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

BATCH_SIZE = 2048  # llama.cpp's default, which it cuts into pieces of 512.


@dataclass(frozen=True)
class Settings:
    context: int
    threads: int
    sequences: int = 1
    has_spare: bool = False  # One more sequence, in the same cache, for `repeat`.
    flash_attention: bool = True
    repack: bool = True
    numa: str = "disabled"  # As its --numa option spells the strategies.


def system_info() -> str:
    llama.llama_backend_init()
    return str(llama.llama_print_system_info().decode())


class LlamaCppModel:
    """One model, with an f16 KV cache. Use it in a `with` statement."""

    def __init__(self, path: Path, settings: Settings) -> None:
        llama.llama_backend_init()
        llama.llama_numa_init(getattr(llama, f"GGML_NUMA_STRATEGY_{settings.numa.upper()}"))
        model_params = llama.llama_model_default_params()
        model_params.use_extra_bufts = settings.repack
        self._model = llama.llama_model_load_from_file(bytes(path), model_params)
        if not self._model:
            raise RuntimeError(f"llama.cpp cannot load {path}")

        params = llama.llama_context_default_params()
        params.n_ctx = settings.context
        params.n_seq_max = settings.sequences + settings.has_spare
        params.kv_unified = settings.has_spare
        params.n_batch = BATCH_SIZE
        params.n_threads = params.n_threads_batch = settings.threads
        params.flash_attn_type = int(settings.flash_attention)
        self._context = llama.llama_init_from_model(self._model, params)
        if not self._context:
            raise RuntimeError(f"llama.cpp cannot run {path} with {settings}")

        self._memory = llama.llama_get_memory(self._context)
        self._sequences = settings.sequences
        self._batch = llama.llama_batch_init(settings.sequences, 0, 1)
        self._vocabulary = llama.llama_model_get_vocab(self._model)
        self.vocabulary_size: int = llama.llama_vocab_n_tokens(self._vocabulary)

    def __enter__(self) -> "LlamaCppModel":
        return self

    def __exit__(self, *_: object) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self._context)
        llama.llama_model_free(self._model)

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        ids = (llama.llama_token * (len(data) + 1))()
        count = llama.llama_tokenize(self._vocabulary, data, len(data), ids, len(ids), False, False)
        return list(ids[:count])

    def truncate(self, length: int) -> None:
        for sequence in range(self._sequences):
            if not llama.llama_memory_seq_rm(self._memory, sequence, length, -1):
                raise RuntimeError("llama.cpp cannot take a recurrent state back")

    def save(self) -> bytes:
        """The first sequence's keys and values."""
        size = llama.llama_state_seq_get_size(self._context, 0)
        state = (ctypes.c_uint8 * size)()
        llama.llama_state_seq_get_data(self._context, state, size, 0)
        return bytes(state)

    def restore(self, state: bytes, sequence: int = 0) -> None:
        data = ctypes.cast(ctypes.c_char_p(state), ctypes.POINTER(ctypes.c_uint8))
        if llama.llama_state_seq_set_data(self._context, data, len(state), sequence) != len(state):
            raise RuntimeError("llama.cpp cannot restore a sequence")

    def repeat(self, length: int, copies: int) -> None:
        """Lengthens a sequence of `length` tokens by copies of its keys and values."""
        state, spare = self.save(), self._sequences
        for copy in range(1, copies + 1):
            self.restore(state, spare)
            llama.llama_memory_seq_add(self._memory, spare, -1, -1, copy * length)
            llama.llama_memory_seq_cp(self._memory, spare, 0, -1, -1)
            llama.llama_memory_seq_rm(self._memory, spare, -1, -1)

    def append_to_each(self, tokens: list[int], position: int) -> None:
        """Evaluates a token of each sequence, with logits for all."""
        batch = self._batch
        batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            batch.token[index], batch.pos[index], batch.logits[index] = token, position, 1
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, index
        self._run(batch)

    def append(self, tokens: list[int]) -> None:
        """Evaluates tokens at the end of the first sequence, with logits for the last one only."""
        for start in range(0, len(tokens), BATCH_SIZE):
            self._decode(tokens[start : start + BATCH_SIZE], all_logits=False)

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        """The logits at every position of a new sequence of at most BATCH_SIZE tokens."""
        self.truncate(0)
        self._decode(tokens, all_logits=True)
        shape = (len(tokens), self.vocabulary_size)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._context), shape).copy()

    def _decode(self, tokens: list[int], all_logits: bool) -> None:
        ids = (llama.llama_token * len(tokens))(*tokens)
        batch = llama.llama_batch_get_one(ids, len(tokens))
        if all_logits:
            batch.logits = (ctypes.c_int8 * len(tokens))(*[1] * len(tokens))
        self._run(batch)

    def _run(self, batch: object) -> None:
        if status := llama.llama_decode(self._context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        llama.llama_synchronize(self._context)
