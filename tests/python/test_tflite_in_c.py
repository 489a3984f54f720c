"""TFLite models through the C interface of the shared library."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest

from test_tflite_loading import bundle, cnn, quantised, saved
from tflite_nodes import assert_close, in_litert


@pytest.fixture(scope="module")
def library(build_dir, is_sanitized):
    if is_sanitized:
        pytest.skip("a program that loads a sanitized library needs the sanitizer's flags")
    loaded = ctypes.CDLL(str(build_dir / "libidaten.so"))
    loaded.idt_last_error.restype = ctypes.c_char_p
    return loaded


def run(library, graph, x, y):
    """Fills `y`. A graph and a program may be released as soon as the next step is made."""
    program, execution = c_void_p(), c_void_p()
    assert library.idt_program_create(graph, None, byref(program)) == 0
    library.idt_graph_release(graph)
    assert library.idt_execution_create(program, None, byref(execution)) == 0
    library.idt_program_release(program)
    for bind, array in (
        (library.idt_execution_bind_input, x),
        (library.idt_execution_bind_output, y),
    ):
        assert (
            bind(execution, c_size_t(0), c_void_p(array.ctypes.data), c_size_t(array.nbytes)) == 0
        )
    assert library.idt_execution_invoke(execution) == 0
    library.idt_execution_release(execution)
    return y


@pytest.mark.parametrize("source", ["bytes", "file", "bundle"])
@pytest.mark.parametrize("make", [cnn, quantised])
def test_a_model_runs(library, tmp_path, make, source):
    net, graph = make(), c_void_p()
    content = net.serialised()
    if source == "bytes":
        buffer = ctypes.create_string_buffer(content)
        assert library.idt_graph_load_bytes(buffer, c_size_t(len(content)), byref(graph)) == 0
        ctypes.memset(buffer, 0, len(content))
    else:
        members = {"other.tflite": cnn(1).serialised(), "m.tflite": content}
        folder = saved(tmp_path, "m.task", bundle(members)) if source == "bundle" else tmp_path
        saved(tmp_path, "m.tflite", content)
        assert library.idt_graph_load(bytes(folder / "m.tflite"), byref(graph)) == 0
    expected = in_litert(net)
    assert_close([run(library, graph, net.feed[0], np.zeros_like(expected[0]))], expected, steps=1)


def test_a_truncated_model_is_an_error(library):
    content, graph = cnn().serialised()[:200], c_void_p()
    assert library.idt_graph_load_bytes(content, c_size_t(len(content)), byref(graph)) != 0
    assert b"damaged" in library.idt_last_error()
    assert not graph
