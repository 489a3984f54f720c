"""Seeded inputs for each kind of model. Those that take a length have a usual one by default."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.generic]
Tensors = dict[str, Array]


def channels_last(tensors: Tensors) -> Tensors:
    """The tensors as a .tflite file has them."""
    return {
        name: np.ascontiguousarray(value.transpose(0, 2, 3, 1)) if value.ndim == 4 else value
        for name, value in tensors.items()
    }


def _blotches(seed: int, channels: int, height: int, width: int) -> NDArray[np.float32]:
    """Has detail at every scale: any two draws of white noise look alike to a network."""
    rng = np.random.default_rng(seed)
    total = np.zeros((channels, height, width))
    for size in (1, 4, 16, 64, 1024):
        coarse = rng.normal(size=(channels, height // size + 1, width // size + 1))
        fine = coarse[:, np.arange(height) // size][:, :, np.arange(width) // size]
        total += rng.uniform(0.1, 0.8) * fine
    return total[None].astype(np.float32)


def image(seed: int, side: int = 224) -> Tensors:
    return {"image": _blotches(seed, 3, side, side)}


def picture(seed: int, name: str, height: int, width: int) -> Tensors:
    """Between 0 and 1."""
    return {name: 0.5 + 0.5 * np.tanh(0.5 * _blotches(seed, 3, height, width))}


def sentence(seed: int, length: int = 128) -> Tensors:
    ids = np.random.default_rng(seed).integers(1000, 30000, (1, length))
    ids[0, [0, -1]] = 101, 102  # [CLS] and [SEP]
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def spectrogram(seed: int) -> Tensors:
    return {"input_features": 0.5 * _blotches(seed, 1, 80, 3000)[0]}


def transcript(seed: int, length: int = 32) -> Tensors:
    ids = np.random.default_rng(seed).integers(0, 50000, (1, length))
    ids[0, 0] = 50258  # <|startoftranscript|>
    return {"input_ids": ids, "encoder_hidden_states": _blotches(seed, 1, 1500, 384)[0]}


def sound(seed: int, length: int = 576) -> Tensors:
    """A hum and a recurrent state. Silero takes 576 samples at 16 kHz, or 288 at 8 kHz."""
    rng = np.random.default_rng(seed)
    rate = 16000 * length // 576
    harmonics = np.arange(1, 13)[:, None]
    phase = 2 * np.pi * rng.uniform(90, 260) * harmonics * np.arange(length) / rate
    wave = (rng.uniform(0, 0.3, harmonics.shape) / harmonics * np.sin(phase)).sum(axis=0)
    return {
        "input": wave[None].astype(np.float32),
        "state": rng.normal(0, 0.3, (2, 1, 128)).astype(np.float32),
        "sr": np.array(rate, np.int64),
    }


# "The ferry left at dawn." and "We could see the shore.", as Piper's phoneme numbers. A waveform
# magnifies rounding: on random phonemes, and on some real ones, ONNX Runtime differs by more than
# 1e-4 from itself with its optimisations off. On these it stays within 3e-5.
_UTTERANCES = [
    "41 59 3 19 120 61 88 21 3 24 120 61 19 32 3 39 32 3 17 120 54 122 26 10",
    "35 21 122 3 23 100 17 3 31 120 21 122 3 41 59 3 96 120 27 122 88 10",
]


def phonemes(seed: int) -> Tensors:
    """Even and odd seeds give sentences of different lengths."""
    spoken = map(int, _UTTERANCES[seed % 2].split())
    padded = [each for phoneme in (1, *spoken) for each in (phoneme, 0)]
    ids = np.array([[*padded, 2]], np.int64)
    return {
        "input": ids,
        "input_lengths": np.array([ids.size], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # Noise, duration, noise of the duration.
    }
