"""Takes MediaPipe's models out of its wheel, which is downloaded but not installed."""

import hashlib
import sys
import zipfile
from pathlib import Path

from bench.engines import BenchError, run

# Later releases leave the models out.
VERSION = "0.10.21"
PLATFORM = "manylinux_2_28_x86_64"
SHA256 = "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3"


def model_content(folder: Path, file: str) -> bytes:
    """The wheel is kept in `folder`."""
    wheel = folder / f"mediapipe-{VERSION}-cp311-cp311-{PLATFORM}.whl"
    if not wheel.exists():
        which = ["--platform", PLATFORM, "--python-version", "3.11", f"mediapipe=={VERSION}"]
        run([sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, *which])
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != SHA256:
        raise BenchError(f"{wheel} is not the published file; delete it and try again")
    with zipfile.ZipFile(wheel) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith(f"/{file}"))
        return archive.read(member)
