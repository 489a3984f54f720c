"""transformers and llama.cpp as oracles, imported on use so that the quick set needs neither."""

import ctypes
import os
import re
from pathlib import Path

import gguf
import numpy as np

REAL_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
THREADS = min(len(os.sched_getaffinity(0)), 8)


def widen_when_used(model):
    """Leaves the weights in their narrow type, and computes in f32 all the same."""
    import torch
    from torch.nn.functional import linear

    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            assert module.bias is None
            module.forward = lambda x, weight=module.weight: linear(x, weight.float())
    model.get_input_embeddings().register_forward_hook(lambda *call: call[-1].float())


def transformers_logits(folder, windows, stored_as="float32"):
    import torch
    from transformers import AutoModelForCausalLM

    model, loading = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=stored_as,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not [key for key in loading["missing_keys"] if not re.search("vision|visual|modal", key)]
    if stored_as != "float32":
        widen_when_used(model)
    with torch.inference_mode():
        return np.concatenate([model(torch.tensor([ids])).logits[0].numpy() for ids in windows])


def open_in_llama_cpp(path):
    from bench.llama_cpp_model import LlamaCppModel, Settings

    # Its flash attention can sum in f16, so it is at its most accurate without.
    return LlamaCppModel(path, Settings(512, THREADS, flash_attention=False))


def llama_cpp_logits(path, windows):
    with open_in_llama_cpp(path) as model:
        return np.concatenate([model.logits(ids) for ids in windows])


def llama_quantize(source, output, type_name):
    """What the llama-quantize program does."""
    import llama_cpp

    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{type_name.upper()}")
    params.nthread = THREADS
    llama_cpp.llama_backend_init()
    assert llama_cpp.llama_model_quantize(bytes(source), bytes(output), params) == 0
    return output


def ggml_quantize(matrix, kind):
    """ggml's own encoder, for any type. Those that need importances get equal ones."""
    import llama_cpp

    ggml = ctypes.CDLL(Path(llama_cpp.__file__).parent / "lib/libggml-base.so")
    values, importances = np.array(matrix, np.float32), np.ones(matrix.shape[1], np.float32)
    stored = np.empty(gguf.quant_shape_to_byte_shape(matrix.shape, kind), np.uint8)
    sizes = map(ctypes.c_int64, (0, *matrix.shape))
    ggml.ggml_quantize_chunk(int(kind), values.ctypes, stored.ctypes, *sizes, importances.ctypes)
    return stored
