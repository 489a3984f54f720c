"""The zoo's networks as ExecuTorch programs, for the plug-in's tests and its benchmark."""

import importlib
from collections.abc import Sequence
from typing import Any

import timm
import torch
import transformers
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from torch import Tensor, nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from bench.graphs import exports
from bench.graphs.zoo import MODELS

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Encoder(nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(repository, add_pooling_layer=False)

    def forward(self, ids: Tensor, mask: Tensor, kinds: Tensor) -> Tensor:
        return self.bert(ids, attention_mask=mask, token_type_ids=kinds).last_hidden_state


def inputs(name: str, seed: int, *length: int) -> tuple[Tensor, ...]:
    return tuple(map(torch.from_numpy, MODELS[name].inputs(seed, *length).values()))


def quantised(module: nn.Module, samples: Sequence[tuple[Tensor, ...]], **config: bool) -> Any:
    """By PT2E, with the quantiser that ExecuTorch's own backend uses."""
    scheme = xnnpack_quantizer.get_symmetric_quantization_config(**config)
    quantiser = xnnpack_quantizer.XNNPACKQuantizer().set_global(scheme)
    observed = prepare_pt2e(torch.export.export(module, samples[0]).module(), quantiser)
    with torch.no_grad():
        for sample in samples:
            observed(*sample)
    return convert_pt2e(observed)


def network(name: str) -> Any:
    if name == "minilm":
        return Encoder(MINILM).eval()
    if name == "resnet18":
        return timm.create_model(f"hf-hub:{MODELS[name].repository}", pretrained=True).eval()
    if MODELS[name].form == "int8":
        samples = [inputs(name, seed) for seed in range(100, 104)]
        return quantised(network(MODELS[name].base), samples, is_per_channel=True)
    return exports.untrained_network(MODELS[name]).eval()


def partitioner(engine: str) -> Any:
    if engine == "idaten":
        return importlib.import_module("executorch_idaten").IdatenPartitioner()
    module = importlib.import_module("executorch.backends.xnnpack.partition.xnnpack_partitioner")
    return module.XnnpackPartitioner()


def lower(exported: Any, *partitioners: Any) -> Any:
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge_transform_and_lower(exported, partitioner=[*partitioners], compile_config=config)
    # By default ExecuTorch copies each input into memory of its own.
    planning = MemoryPlanningPass(alloc_graph_input=False)
    return edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning))
