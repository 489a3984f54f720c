"""Placement on machines with several NUMA nodes, as a Linux guest's move_pages reports it."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from bench.random_model import TYPE_MIXES, Shape, write_model
from commands import greedy

pytestmark = pytest.mark.guest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
SMALL = Shape(2, 512, 1536, heads=8, kv_heads=4, head_size=64, vocabulary=4096, context=1024)
PROMPT = "Once upon a time"
GENERATE = f"idaten run /bin/model.gguf --raw -p '{PROMPT}' --temp 0 -n 4 --json"
PLACE = "idaten bench /bin/model.gguf -p 70 -n 2 -r 1 --json"
KINDS = ["local_weights", "local_kv", "local_activations"]
# On a busy host, the check of the timer can fail and stop the boot.
KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 no_timer_check"


@dataclass(frozen=True)
class Node:
    cpus: int
    mebibytes: int = 256


@dataclass(frozen=True)
class Output:
    report: dict
    warnings: list


def qemu_options(nodes):
    cpus = sum(node.cpus for node in nodes)
    options = f"-accel tcg -cpu max -smp {cpus},sockets={cpus}"
    options += f" -m {sum(node.mebibytes for node in nodes)}"
    first = 0
    for index, node in enumerate(nodes):
        options += f" -object memory-backend-ram,id=m{index},size={node.mebibytes}M"
        options += f" -numa node,nodeid={index},memdev=m{index}"
        options += f",cpus={first}-{first + node.cpus - 1}" if node.cpus else ""
        first += node.cpus
    options += " -blockdev null-co,node-name=zeros,read-zeroes=on -device nvme,serial=0,drive=zeros"
    return f"{options} -nic none -nodefaults -display none -serial stdio -no-reboot".split()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("guest") / "model.gguf", SMALL, TYPE_MIXES["q4_0"])


@pytest.fixture
def boot(idaten_path, model, tmp_path):
    """Runs commands that each print a line of JSON."""

    def run(nodes, commands):
        script = "\n".join(f"{command}\necho next" for command in commands)
        prepare = 'source "$0/common.sh"; source "$0/guest.sh"; fetch_guest_kernel'
        prepare += '; make_initramfs "$@"; echo "$guest_kernel"'
        initramfs = tmp_path / "initramfs"
        arguments = [SCRIPTS, initramfs, f"echo begin\n{script}", idaten_path, model]
        kernel = subprocess.check_output(["bash", "-ec", prepare, *arguments], text=True).strip()
        image = ["-kernel", kernel, "-initrd", initramfs, "-append", KERNEL_OPTIONS]
        console = subprocess.check_output(
            ["qemu-system-x86_64", *qemu_options(nodes), *image],
            stdin=subprocess.DEVNULL,
            text=True,
            timeout=900,
        )
        assert "guest status: 0" in console, console
        return [
            Output(json.loads(re.search(r"^{.*", text, re.M)[0]), re.findall("warning: .*", text))
            for text in console.split("begin\n", 1)[1].split("next\n")[:-1]
        ]

    return run


def assert_local(output, nodes, threads):
    assert output.warnings == []
    shards = output.report["nodes"]
    assert [shard["node"] for shard in shards] == nodes
    assert [shard["threads"] for shard in shards] == threads
    for shard in shards:
        assert min(shard[kind] for kind in KINDS) >= 0.99, shard


def answer(output):
    assert len(output.report["tokens"]) == 4
    return output.report["tokens"], output.report["logprobs"]


@pytest.mark.parametrize("count", [2, 4])
def test_every_shard_is_on_its_node_with_no_flags(idaten, model, boot, count):
    cpus = 4 // count
    spread, whole, placed = boot([Node(cpus)] * count, [GENERATE, f"{GENERATE} --numa off", PLACE])
    assert answer(spread) == answer(whole)
    native = greedy(idaten, model, "--raw", "-p", PROMPT, count=4)
    assert spread.report["tokens"] == native["tokens"]
    assert spread.warnings == []
    assert_local(placed, list(range(count)), [cpus] * count)


def test_unequal_and_memory_only_nodes_and_a_cpuset(boot):
    confine = (
        "mount -t cgroup2 none /sys/fs/cgroup; cd /sys/fs/cgroup;"
        "echo +cpuset >cgroup.subtree_control; mkdir part;"
        "echo 1,3 >part/cpuset.cpus; echo 0,2 >part/cpuset.mems; echo $$ >part/cgroup.procs;"
    )
    everywhere, confined = boot([Node(2), Node(1), Node(1), Node(0)], [PLACE, confine + PLACE])
    assert_local(everywhere, [0, 1, 2], [2, 1, 1])
    assert_local(confined, [0, 2], [1, 1])


def test_a_full_node_costs_one_line_and_no_result(boot):
    # A preferred policy takes all of the node's memory, and then spills.
    fill = (
        "mount -t tmpfs -o mpol=prefer:1,size=200m none /tmp;"
        "dd if=/dev/zero of=/tmp/ballast bs=1M count=140 2>/dev/null;"
    )
    before, after, placed = boot([Node(1, 512), Node(1, 128)], [GENERATE, fill + GENERATE, PLACE])
    assert answer(after) == answer(before)
    assert len(after.warnings) == 1
    assert "node 1 is too full" in after.warnings[0]
    assert min(placed.report["nodes"][1][kind] for kind in KINDS) < 0.99


def test_the_page_cache_gives_way_to_a_shard(boot):
    # Reading a disk fills the reader's node with cache, which stays while the disk is open.
    fill = "taskset 2 dd if=/dev/nvme0n1 of=/dev/null bs=1M count=280 2>/dev/null;"
    # The node must also have room for the bandwidth's buffer, an eighth of the machine's memory.
    (placed,) = boot([Node(1, 512), Node(1, 256)], [f"exec 3</dev/nvme0n1; {fill} {PLACE}"])
    assert_local(placed, [0, 1], [1, 1])


def test_default_threads_follow_the_cpu_quota(boot):
    confine = (
        "mount -t cgroup2 none /sys/fs/cgroup; cd /sys/fs/cgroup;"
        "echo +cpu >cgroup.subtree_control; mkdir part;"
        "echo 200000 100000 >part/cpu.max; echo $$ >part/cgroup.procs;"
    )
    free, confined = boot([Node(4)], ["idaten cpu --json", confine + "idaten cpu --json"])
    assert (free.report["threads"], confined.report["threads"]) == (4, 2)
