"""The models, each made or fetched once into a folder.

Beside NAME.onnx lie NAME.inputs.npz and NAME.expected.npz, which holds ONNX Runtime's outputs.
"""

import argparse
import functools
import importlib.metadata
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.engines import ROOT
from bench.graphs import samples
from bench.graphs.runners import onnx_runtime
from bench.graphs.samples import Tensors

DEFAULT_FOLDER = ROOT / "build/models/onnx"


@dataclass(frozen=True)
class Model:
    name: str
    write: Callable[["Model", Path], None]
    # Takes a seed, and a length as well if the model has `other_length`.
    inputs: Callable[..., Tensors] = samples.image
    other_length: int | None = None
    # Where the weights are on the Hugging Face hub.
    repository: str = ""
    file: str = "model.safetensors"
    has_tflite: bool = True


def _exported(function: str) -> Callable[[Model, Path], None]:
    def write(model: Model, path: Path) -> None:
        from bench.graphs import exports  # Takes seconds, which a cached model need not pay.

        getattr(exports, function)(model, path)

    return write


def _download(model: Model, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(model.repository, model.file), path)


def _copy_silero(_: Model, path: Path) -> None:
    package = importlib.metadata.distribution("silero-vad")
    shutil.copyfile(str(package.locate_file("silero_vad/data/silero_vad.onnx")), path)


_WHISPER = "openai/whisper-tiny"
_MODELS = [
    Model("mobilenetv1", _exported("mobilenet")),
    Model("mobilenetv2", _exported("mobilenet")),
    Model("mobilenetv3_large", _exported("mobilenet")),
    Model("mobilenetv3_small", _exported("mobilenet")),
    Model("resnet18", _exported("resnet"), repository="timm/resnet18.a1_in1k"),
    Model("resnet50", _exported("resnet"), repository="timm/resnet50.a1_in1k"),
    Model(
        "minilm",
        _download,
        samples.sentence,
        other_length=13,
        repository="Xenova/all-MiniLM-L6-v2",
        file="onnx/model.onnx",
    ),
    Model("vit_b16", _exported("vit"), repository="google/vit-base-patch16-224"),
    Model("detector", _exported("detector"), functools.partial(samples.image, side=640)),
    Model(
        "whisper_encoder", _exported("whisper_encoder"), samples.spectrogram, repository=_WHISPER
    ),
    Model(
        "whisper_decoder",
        _exported("whisper_decoder"),
        samples.transcript,
        other_length=5,
        repository=_WHISPER,
        has_tflite=False,
    ),
    Model("silero_vad", _copy_silero, samples.sound, other_length=288, has_tflite=False),
    Model(
        "piper",
        _download,
        samples.phonemes,
        repository="rhasspy/piper-voices",
        file="en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        has_tflite=False,
    ),
]
MODELS = {model.name: model for model in _MODELS}


def is_cached(folder: Path, model: Model) -> bool:
    return (folder / f"{model.name}.onnx").exists()


def cached_model(folder: Path, model: Model) -> Path:
    path = folder / f"{model.name}.onnx"
    if is_cached(folder, model):
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, path.name)
        model.write(model, draft)
        inputs = model.inputs(0)
        expected = onnx_runtime()(draft, 1)(inputs)
        np.savez(draft.with_suffix(".inputs.npz"), allow_pickle=False, **inputs)
        np.savez(draft.with_suffix(".expected.npz"), allow_pickle=False, **expected)
        # The model comes last, so that an interrupted run leaves nothing that looks complete.
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file == draft):
            file.replace(folder / file.name)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.graphs.zoo", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--model-dir", type=Path, default=DEFAULT_FOLDER)
    options = parser.parse_args()
    for name in options.models:
        print(cached_model(options.model_dir, MODELS[name]), flush=True)
