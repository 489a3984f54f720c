"""These tests need ExecuTorch's own version of torch, and so an environment of their own."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("IDATEN_BUILD_DIR", ROOT / "build/release")).resolve()

sys.path[:0] = [str(BUILD_DIR / "python"), str(ROOT)]
