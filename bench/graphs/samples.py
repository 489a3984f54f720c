"""Seeded inputs for each kind of model. Those that take a length have a usual one by default."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.generic]
Tensors = dict[str, Array]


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


def phonemes(seed: int, length: int = 41) -> Tensors:
    ids = np.random.default_rng(seed).integers(14, 39, (1, length))
    ids[0, 1::2] = 0  # Piper pads after each phoneme.
    ids[0, [0, -1]] = 1, 2
    return {
        "input": ids,
        "input_lengths": np.array([length], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # Noise, duration, noise of the duration.
    }
