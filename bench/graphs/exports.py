"""Exports torch models to ONNX. Both of torch's exporters are in wide use, so both appear."""

from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from torch import Tensor, nn

from bench.graphs.detector import Detector
from bench.graphs.unet import UNet
from bench.graphs.zoo import MODELS, Model

TORCHSCRIPT = {"dynamo": False, "opset_version": 17}


def _export(network: nn.Module, model: Model, path: Path, outputs: list[str], **how: Any) -> None:
    inputs = model.inputs(0)
    torch.onnx.export(
        network.eval(),
        tuple(torch.from_numpy(value) for value in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        verbose=False,
        **how,
    )


def _calibrate(network: nn.Module, model: Model) -> nn.Module:
    """Fits the batch norms to sample images. Otherwise the signal fades to nothing with depth."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.6, 1.0)
            # With most units active, rounding errors do not grow from layer to layer.
            nn.init.uniform_(layer.bias, 0.3, 1.0)
    images = [torch.from_numpy(model.inputs(seed)["image"]) for seed in range(100, 104)]
    with torch.no_grad():
        network.train()(torch.cat(images))
    return network


def untrained_network(model: Model) -> nn.Module:
    torch.manual_seed(0)
    width = "_100" if model.name.startswith("mobilenet") else ""
    return _calibrate(timm.create_model(model.name + width), model)


def untrained(model: Model, path: Path) -> None:
    _export(untrained_network(model), model, path, ["logits"], **TORCHSCRIPT)


def sparse_mobilenet(model: Model, path: Path) -> None:
    """The smallest 90% of each pointwise layer's weights are zero."""
    torch.manual_seed(0)
    network = timm.create_model("mobilenetv1_100")
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1):
            weights = layer.weight.data
            weights[weights.abs() < weights.abs().quantile(0.9)] = 0
    _export(_calibrate(network, model), model, path, ["logits"], **TORCHSCRIPT)


def unet(model: Model, path: Path) -> None:
    torch.manual_seed(0)
    _export(_calibrate(UNet(), model), model, path, ["logits"], **TORCHSCRIPT)


def detector(model: Model, path: Path) -> None:
    torch.manual_seed(0)
    network = Detector(side=model.inputs(0)["image"].shape[-1])
    _export(_calibrate(network, model), model, path, ["boxes", "scores"], **TORCHSCRIPT)


def resnet(model: Model, path: Path) -> None:
    network = timm.create_model(f"hf-hub:{model.repository}", pretrained=True)
    _export(network, model, path, ["logits"], **TORCHSCRIPT)


def vit(model: Model, path: Path) -> None:
    network = transformers.AutoModelForImageClassification.from_pretrained(model.repository)
    _export(network, model, path, ["logits"], **TORCHSCRIPT)


def cross_encoder(folder: Path, path: Path) -> None:
    """For any number of texts, of any one length."""
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    axes = {name: {0: "texts", 1: "tokens"} for name in MODELS["minilm"].inputs(0)}
    _export(network, MODELS["minilm"], path, ["logits"], dynamic_axes=axes, **TORCHSCRIPT)


class WhisperDecoder(nn.Module):
    """From tokens and the encoder's output to logits, without a cache."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder = whisper.get_decoder()
        self.project = whisper.get_output_embeddings()

    def forward(self, tokens: Tensor, audio: Tensor) -> Tensor:
        result = self.decoder(input_ids=tokens, encoder_hidden_states=audio, use_cache=False)
        return self.project(result.last_hidden_state)


def _whisper(model: Model) -> Any:
    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained(model.repository)


def whisper_encoder(model: Model, path: Path) -> None:
    _export(_whisper(model).get_encoder(), model, path, ["last_hidden_state"])


def whisper_decoder(model: Model, path: Path) -> None:
    shapes = ({1: "tokens"}, None)
    _export(WhisperDecoder(_whisper(model)), model, path, ["logits"], dynamic_shapes=shapes)
