"""Serves the example page to this computer, with the headers that let it use threads.

python examples/web/serve.py --classifier resnet18.onnx --labels classes.txt --chat model.gguf
"""

import argparse
import json
import tempfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

PAGE = Path(__file__).resolve().parent
MODELS = {
    "classifier": "an ONNX or TFLite model that gives ImageNet logits",
    "labels": "a file with one class's name on each line",
    "chat": "a GGUF file",
}


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()


def lay_out(site: Path, package: Path, models: dict[str, Path]) -> None:
    """Links to what the page needs, so that nothing else can be asked for."""
    links = {file.name: file for file in PAGE.iterdir()} | {"idaten": package}
    names = {role: f"{role}-{path.name}" for role, path in models.items()}
    for name, target in (links | {names[role]: models[role] for role in models}).items():
        (site / name).symlink_to(target.resolve(strict=True))
    (site / "models.json").write_text(json.dumps({role: quote(names[role]) for role in names}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for role, meaning in MODELS.items():
        parser.add_argument(f"--{role}", type=Path, help=meaning)
    parser.add_argument("--package", type=Path, default=PAGE.parents[1] / "build/wasm/js/idaten")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    models = {role: path for role in MODELS if (path := getattr(options, role))}
    with tempfile.TemporaryDirectory() as site:
        try:
            lay_out(Path(site), options.package, models)
            address = ("127.0.0.1", options.port)
            server = ThreadingHTTPServer(address, partial(Handler, directory=site))
        except OSError as error:
            parser.error(str(error))
        print(f"Open http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
