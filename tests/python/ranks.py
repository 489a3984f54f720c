"""Starts the program under mpirun, on loopback."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np

from bench.random_model import TYPE_MIXES, Shape, write_model
from bench.shapes import Experts
from commands import require, score
from servers import PATIENCE
from tiny_models import TEXT

DENSE = Shape(2, 512, 1536, heads=12, kv_heads=12, head_size=64, vocabulary=2001)
MIXTURE = Shape(3, 512, 1024, 12, 12, 64, 2001, architecture="qwen3moe", experts=Experts(8, 4))
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    # Containers may forbid it, and Open MPI then says so for each message.
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    # Open MPI does not free everything.
    "ASAN_OPTIONS": "detect_leaks=0",
}
OVER_TCP = {"OMPI_MCA_btl": "self,tcp"}


def write_random_model(path, shape):
    return write_model(path, shape, TYPE_MIXES["q4_0"])


def bits(run, model, *options):
    return score(run, model, *options, text=TEXT[:400]).logits.view(np.uint32)


def require_mpi(idaten_path):
    libraries = subprocess.run(["ldd", idaten_path], capture_output=True, check=False).stdout
    advice = "run scripts/install-packages.sh mpi, and build again"
    require(shutil.which("mpirun") and b"libmpi" in libraries, f"Open MPI is missing; {advice}")


def write_launcher(path, words, env=None):
    """A program that stands for `words`, and so serves wherever the tests take idaten's path."""
    settings = [f"{name}={value}" for name, value in (SETTINGS | (env or {})).items()]
    command = shlex.join(map(str, ["env", "-u", "LD_PRELOAD", *settings, *words]))
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)
    return path


def runner(launcher):
    """Like the `idaten` fixture."""

    def run(*args, stdin=b"", env=None, check=True):
        result = subprocess.run(
            [launcher, *map(str, args)],
            input=stdin,
            env=os.environ | (env or {}),
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
        assert not check or result.returncode == 0, result.stderr.decode()
        return result

    return run


def rank_processes(mpirun):
    """The ids of the ranks that descend from a process, in their order."""
    found = {}
    parents = [mpirun.pid]
    for parent in parents:
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        parents.extend(map(int, children))
        for entry in Path(f"/proc/{parent}/environ").read_bytes().split(b"\0"):
            if entry.startswith(b"OMPI_COMM_WORLD_RANK="):
                found[int(entry.partition(b"=")[2])] = parent
    return [found[rank] for rank in sorted(found)]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
