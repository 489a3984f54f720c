"""Two ranks on two hosts, which are network namespaces with a cable between them."""

import contextlib
import os
import subprocess

import numpy as np
import pytest

from commands import json_output
from ranks import DENSE, MIXTURE, bits, require_mpi, runner, write_launcher, write_random_model
from servers import PATIENCE

pytestmark = pytest.mark.hosts

NETWORK = "10.0.0"
# mpirun calls this in place of ssh, with a host and a command.
REMOTE_SHELL = """#!/bin/sh
shift
exec ip netns exec {space} unshare --uts sh -c "hostname second; $*"
"""


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def spaces():
    names = [f"idaten-{os.getpid()}-{host}" for host in (1, 2)]
    with contextlib.ExitStack() as cleanup:
        for name in names:
            ip("netns", "add", name)
            cleanup.callback(ip, "netns", "delete", name)
            cleanup.callback(end_processes, name)
        ip(
            "-n",
            names[0],
            "link",
            "add",
            "cable",
            "type",
            "veth",
            "peer",
            "cable",
            "netns",
            names[1],
        )
        for host, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"{NETWORK}.{host}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", name, "link", "set", link, "up")
        yield names


def end_processes(space):
    for pid in subprocess.check_output(["ip", "netns", "pids", space]).split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), 9)


@pytest.fixture
def launcher(idaten_path, spaces, tmp_path):
    require_mpi(idaten_path)
    shell = tmp_path / "remote-shell"
    shell.write_text(REMOTE_SHELL.format(space=spaces[1]))
    shell.chmod(0o755)
    env = {
        "OMPI_MCA_plm_rsh_agent": shell,
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "cable",
        "OMPI_MCA_oob_tcp_if_include": "cable",
        "IDATEN_RANK_TIMEOUT": 3,
    }
    hosts = ["--host", f"{NETWORK}.1,{NETWORK}.2", "-x", "IDATEN_RANK_TIMEOUT"]
    words = ["ip", "netns", "exec", spaces[0], "mpirun", *hosts, idaten_path]
    return write_launcher(tmp_path / "launcher", words, env)


def bytes_sent(space):
    path = "/sys/class/net/cable/statistics/tx_bytes"
    return int(subprocess.check_output(["ip", "netns", "exec", space, "cat", path]))


@pytest.mark.parametrize("shape", [DENSE, MIXTURE])
def test_logits_that_cross_a_network_have_the_same_bits(idaten, launcher, spaces, shape, tmp_path):
    model = write_random_model(tmp_path / "model.gguf", shape)
    expected = bits(idaten, model)
    assert np.array_equal(bits(runner(launcher), model, "-t", 1), expected)
    assert bytes_sent(spaces[1]) > expected.nbytes / 2


def test_each_rank_takes_all_of_its_hosts_cores(idaten, launcher, tmp_path):
    model = write_random_model(tmp_path / "model.gguf", DENSE)
    report = json_output(runner(launcher), "bench", model, "-p", 1, "-n", 0, "-r", 1)
    cores = json_output(idaten, "inspect", model)["threads"]
    assert [rank["threads"] for rank in report["ranks"]] == [cores, cores]


def test_a_pulled_cable_ends_the_job(launcher, spaces, tmp_path):
    model = write_random_model(tmp_path / "model.gguf", DENSE)
    command = [launcher, "run", model, "--raw", "-p", "a", "--temp", "0", "-t", "1"]
    # mpirun outlives its ranks until TCP gives up on the other host, which is usually 15 minutes.
    ip("netns", "exec", spaces[0], "sh", "-c", "echo 3 > /proc/sys/net/ipv4/tcp_retries2")
    log = tmp_path / "log"
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with log.open("wb") as errors, subprocess.Popen(command, stderr=errors, **streams) as job:
        try:
            assert job.stdout.read(1)
            ip("-n", spaces[1], "link", "set", "cable", "down")
            assert job.wait(PATIENCE) != 0
        finally:
            job.kill()
    assert "another rank has not answered for 3 s" in log.read_text()
