"""The models, each made or fetched once into a folder."""

import argparse
import functools
import importlib.metadata
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.engines import ROOT, BenchError
from bench.graphs import mediapipe, samples
from bench.graphs.agreement import Precision
from bench.graphs.samples import Tensors
from bench.graphs.subjects import Subject, beside, write_beside

DEFAULT_FOLDER = ROOT / "build/models/onnx"
BOTH, ONNX_ONLY = (".onnx", ".tflite"), (".onnx",)


@dataclass(frozen=True)
class Model:
    name: str
    write: Callable[["Model", Path], None] | None  # The ONNX file, unless it has a `base`.
    # Takes a seed, and a length as well if the model has `other_length`.
    inputs: Callable[..., Tensors] = samples.image
    other_length: int | None = None
    # Where the weights are on the Hugging Face hub.
    repository: str = ""
    file: str = "model.safetensors"
    suffixes: tuple[str, ...] = BOTH
    # Other than "f32", it names a function of tflite.variants and, with a `base`, of onnx_variants.
    form: str = "f32"
    base: str = ""
    precision: Precision = Precision.FLOAT

    def inputs_for(self, suffix: str, seed: int) -> Tensors:
        inputs = self.inputs(seed)
        return samples.channels_last(inputs) if suffix == ".tflite" else inputs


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


def _mediapipe(name: str, file: str, side: int, input_name: str = "input_1") -> Model:
    inputs = functools.partial(samples.picture, name=input_name, height=side, width=side)
    return Model(name, None, inputs, file=f"{file}.tflite", suffixes=(".tflite",))


def _variant(base: str, form: str, suffixes: tuple[str, ...] = BOTH) -> Model:
    precision = Precision.HALF if form == "f16" else Precision.QUANTISED
    model = replace(MODELS[base], name=f"{base}_{form}", write=None, suffixes=suffixes)
    return replace(model, form=form, base=base, precision=precision)


_WHISPER = "openai/whisper-tiny"
_MODELS = [
    Model("mobilenetv1", _exported("untrained")),
    Model("mobilenetv1_sparse", _exported("sparse_mobilenet"), form="sparse"),
    Model("mobilenetv2", _exported("untrained")),
    Model("mobilenetv3_large", _exported("untrained")),
    Model("mobilenetv3_small", _exported("untrained")),
    Model("tinynet_e", _exported("untrained"), functools.partial(samples.image, side=106)),
    Model("resnext50_32x4d", _exported("untrained")),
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
    Model("unet", _exported("unet"), functools.partial(samples.image, side=128)),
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
        suffixes=ONNX_ONLY,
    ),
    Model("silero_vad", _copy_silero, samples.sound, other_length=288, suffixes=ONNX_ONLY),
    Model(
        "piper",
        _download,
        samples.phonemes,
        repository="rhasspy/piper-voices",
        file="en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        suffixes=ONNX_ONLY,
    ),
    _mediapipe("face_detection", "face_detection_short_range", 128, "input"),
    _mediapipe("face_detection_sparse", "face_detection_full_range_sparse", 192),
    _mediapipe("face_landmark", "face_landmark", 192),
    _mediapipe("palm_detection", "palm_detection_full", 192),
    _mediapipe("hand_landmark", "hand_landmark_full", 224),
    _mediapipe("pose_detection", "pose_detection", 224),
    # It magnifies rounding: LiteRT's own two sets of kernels differ by 3e-3 of the mask's scale.
    replace(_mediapipe("pose_landmark", "pose_landmark_full", 256), precision=Precision.HALF),
    _mediapipe("selfie_segmentation", "selfie_segmentation", 256),
]
MODELS = {model.name: model for model in _MODELS}
_VARIANTS = [
    _variant("mobilenetv2", "int8"),
    _variant("resnet50", "int8"),
    _variant("tinynet_e", "int8"),
    _variant("resnext50_32x4d", "int8"),
    _variant("minilm", "dynamic"),
    _variant("minilm", "int4", ONNX_ONLY),
    _variant("mobilenetv2", "f16"),
    _variant("minilm", "f16"),
]
MODELS |= {model.name: model for model in _VARIANTS}


def _calibration(model: Model, suffix: str) -> list[Tensors]:
    return [model.inputs_for(suffix, seed) for seed in range(100, 108)]


def _write_onnx(folder: Path, model: Model, path: Path) -> None:
    if model.base:
        from bench.graphs import onnx_variants

        source = cached_file(folder, MODELS[model.base], ".onnx")
        getattr(onnx_variants, model.form)(source, path, _calibration(model, ".onnx"))
    elif model.write:
        model.write(model, path)


def _write_tflite(folder: Path, model: Model, path: Path) -> None:
    from bench.graphs.tflite import convert, delegation, freeze, variants

    if ".onnx" in model.suffixes:
        source = cached_file(folder, MODELS[model.base or model.name], ".onnx")
        writer = convert.convert(freeze.frozen_graph(source, model.inputs(0)))
        if model.form != "f32":
            getattr(variants, model.form)(writer, _calibration(model, ".tflite"))
        content = writer.serialised()
    else:
        content = mediapipe.model_content(folder, model.file)
    if slow := delegation.undelegated_operators(content) - delegation.MAY_STAY_IN_LITERT:
        raise BenchError(f"{model.name}: XNNPACK does not take {', '.join(sorted(slow))}")
    path.write_bytes(content)


def is_cached(folder: Path, model: Model, suffix: str) -> bool:
    path = folder / f"{model.name}{suffix}"
    return path.exists() and beside(path, "contrast").exists()


def cached_file(folder: Path, model: Model, suffix: str) -> Path:
    path = folder / f"{model.name}{suffix}"
    if is_cached(folder, model, suffix):
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, path.name)
        (_write_tflite if suffix == ".tflite" else _write_onnx)(folder, model, draft)
        write_beside(draft, model.inputs_for(suffix, 0), model.inputs_for(suffix, 1))
        # The model comes last, so that an interrupted run leaves nothing that looks complete.
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file == draft):
            file.replace(folder / file.name)
    return path


def cached_subject(folder: Path, model: Model) -> Subject:
    files = {suffix: cached_file(folder, model, suffix) for suffix in model.suffixes}
    return Subject(model.name, files, model.precision)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.graphs.zoo", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--model-dir", type=Path, default=DEFAULT_FOLDER)
    options = parser.parse_args()
    for name in options.models:
        print(*cached_subject(options.model_dir.resolve(), MODELS[name]).files.values(), flush=True)
