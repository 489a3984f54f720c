"""Runs each example, however it was built, and checks what it prints."""

import subprocess

import numpy as np

import small_graphs
from tiny_models import write_scripted_model


def output_of(*command, stdin=b"", **options):
    result = subprocess.run(command, input=stdin, capture_output=True, check=False, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
    return result.stdout.decode()


def check_cnn(program, **options):
    # Six taps see each edge, so the votes are 6 and -6.
    assert output_of(program, **options).splitlines() == [
        "image 0: horizontal 1.000, vertical 0.000",
        "image 1: horizontal 0.000, vertical 1.000",
    ]


def check_classify(program, folder):
    model = small_graphs.classifier()
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8) // np.uint8(
        [1, 2, 3]
    )
    image = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    feed = {"image": image.transpose(2, 0, 1)[None].astype(np.float32)}
    expected = small_graphs.onnx_runtime_session(model).run(["logits"], feed)[0][0]
    text = output_of(program, small_graphs.saved(model, folder), stdin=pixels.tobytes())
    labels = [int(word.rstrip(":")) for word in text.split()[1::3]]
    assert labels == np.argsort(-expected)[:5].tolist()
    np.testing.assert_allclose(np.float32(text.split()[2::3]), expected[labels], atol=1e-3)


def check_chat(*command, folder, **options):
    model = write_scripted_model(folder / "model", "Sûre!".encode())
    assert output_of(*command, model, stdin=b"Hello\nAgain\r\n", **options) == "Sûre!\nSûre!\n"


def check_programs(programs, folder):
    check_cnn(programs / "cnn")
    check_classify(programs / "classify", folder)
    check_chat(programs / "chat", folder=folder)
