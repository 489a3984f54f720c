"""Each plug-in as a wheel in a clean environment, with its example from the documentation."""

import re
import sys
import zipfile

import pytest

from examples import output_of
from test_packages import CONSTRAINTS, ROOT, cached_objects, clone, foreign_libraries  # noqa: F401
from test_plugin_litert import around_unsupported as tflite_net
from test_plugin_onnxruntime import around_unsupported as onnx_net

pytestmark = pytest.mark.plugins

# The folder, the host, the heading on the page, and a line that uses what the example has made.
PLUGINS = [
    (
        "onnxruntime",
        "onnxruntime",
        "ONNX Runtime",
        "print(session.run(None, {'x0': [[1.0] * 64] * 32})[0].shape)",
    ),
    (
        "litert",
        "ai-edge-litert",
        "LiteRT",
        "interpreter.invoke(); print(tuple(interpreter.get_output_details()[0]['shape'].tolist()))",
    ),
]


@pytest.mark.parametrize(
    ("folder", "host", "heading", "use"), PLUGINS, ids=["onnxruntime", "litert"]
)
def test_the_wheel_runs_the_example(clone, tmp_path, monkeypatch, folder, host, heading, use):  # noqa: F811
    monkeypatch.setenv("SKBUILD_BUILD_DIR", str(clone / "build/wheel"))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    venv = tmp_path / "venv"
    output_of(sys.executable, "-m", "venv", venv)
    output_of(venv / "bin/pip", "wheel", "--wheel-dir", tmp_path, clone / "integrations" / folder)
    (wheel,) = tmp_path.glob("*-py3-none-linux_*.whl")
    assert any(name.endswith("/LICENSE") for name in zipfile.ZipFile(wheel).namelist())
    output_of(venv / "bin/pip", "install", "--no-compile", *CONSTRAINTS, host, wheel)
    (library,) = venv.rglob("site-packages/*/libidaten_*.so")
    assert foreign_libraries(library, venv) == []

    (tmp_path / "model.onnx").write_bytes(onnx_net().model().SerializeToString())
    (tmp_path / "model.tflite").write_bytes(tflite_net().serialised())
    page = (ROOT / "docs/plug-ins.md").read_text()
    example = re.search(rf"^## {heading}$.*?^```python\n(.*?)^```", page, re.S | re.M)[1]
    assert output_of(venv / "bin/python", "-I", "-c", example + use, cwd=tmp_path) == "(32, 64)\n"
    assert "in 2 partitions" in (tmp_path / "report.txt").read_text()
