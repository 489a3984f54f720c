"""Prints the likeliest classes of a picture, according to an ImageNet classifier in ONNX format.

python examples/classify_jpeg.py resnet18.onnx cat.jpg --labels imagenet_classes.txt
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import idaten

# How most ImageNet classifiers were trained to see a picture.
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
CROPPED_SHARE = 0.875
USUAL_SIDE = 224


def read_picture(path: Path, side: int) -> NDArray[np.float32]:
    """The middle of the picture, as [1, 3, side, side]."""
    with Image.open(path) as file:
        picture = (ImageOps.exif_transpose(file) or file).convert("RGB")
    crop = CROPPED_SHARE * min(picture.size)
    left, top = (picture.width - crop) / 2, (picture.height - crop) / 2
    box = (left, top, left + crop, top + crop)
    pixels = np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC, box), np.float32)
    normalised = (pixels / 255 - MEAN) / DEVIATION
    return normalised.transpose(2, 0, 1)[np.newaxis].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="takes [batch, 3, side, side], and gives logits")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--labels", type=Path, help="a file with one class's name on each line")
    options = parser.parse_args()

    session = idaten.InferenceSession(options.model)
    (image,) = session.get_inputs()
    side = image.shape[-1] if isinstance(image.shape[-1], int) else USUAL_SIDE
    logits = session.run(None, {image.name: read_picture(options.picture, side)})[0].ravel()

    weights = np.exp(logits - logits.max())
    probabilities = weights / weights.sum()
    labels = options.labels.read_text(encoding="utf-8").splitlines() if options.labels else []
    for index in np.argsort(-probabilities)[:5]:
        label = labels[index] if index < len(labels) else f"class {index}"
        print(f"{probabilities[index]:6.1%}  {label}")


if __name__ == "__main__":
    main()
