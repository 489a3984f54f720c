"""The speed that each model is meant to reach."""

from dataclasses import dataclass

BEST_PEER, PEAK = "best peer", "peak"


@dataclass(frozen=True)
class Target:
    factor: float
    # BEST_PEER, PEAK, an engine, or another model, which stands for Idaten's time on it.
    against: str = BEST_PEER
    threads: int | None = None  # Unless it holds for any number.


_INT8 = [Target(2, "xnnpack"), Target(1.3, "onnxruntime-exact"), Target(1, "onnxruntime")]
_TRANSFORMER = [Target(0.92, PEAK, threads=1), Target(1)]
_MOBILENET_V3 = [Target(1.25, threads=1), Target(1.4, threads=2)]
_MEDIAPIPE = [
    *("face_detection", "face_detection_sparse", "face_landmark", "palm_detection"),
    *("hand_landmark", "pose_detection", "pose_landmark", "selfie_segmentation"),
]

TARGETS = {
    "mobilenetv2_int8": _INT8,
    "resnet50_int8": _INT8,
    "minilm_dynamic": [Target(1.3, "xnnpack")],
    "resnet18": [Target(2)],
    "unet": [Target(2)],
    "resnet50": [Target(1.3)],
    "mobilenetv1": [Target(0.9, PEAK)],
    "mobilenetv1_sparse": [Target(2, "mobilenetv1")],
    "mobilenetv2": [Target(1.2)],
    "mobilenetv3_large": _MOBILENET_V3,
    "mobilenetv3_small": _MOBILENET_V3,
    "minilm": _TRANSFORMER,
    "vit_b16": _TRANSFORMER,
    **{name: [Target(1.25, "xnnpack")] for name in _MEDIAPIPE},
}
