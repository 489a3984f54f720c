"""Many clients at once, some of them rude, on a server that has too few KV pages for them.

They come in waves, so that the server is overloaded within each and can be examined between them.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from statistics import median

import pytest

import server_traffic as traffic
from servers import PATIENCE, serving, wait_for

CLIENTS = 32
ACTIONS = 3  # Of each client in a wave.
KNOWN_REQUESTS = 64
KV_POSITIONS = 2048
CORES = 0.5  # That the pauses between waves leave to the server and the clients together.
MIB = 2**20


class Soak:
    def __init__(self, server, seed):
        self.server = server
        self.random = Random(seed)
        self.folder = Path(f"/proc/{server.process.pid}")
        self.known = [self.ask_new_request_alone() for _ in range(KNOWN_REQUESTS)]

    def ask_new_request_alone(self):
        request = traffic.random_request(self.random)
        return request, traffic.substance(traffic.ask(self.server, request))

    def act(self, random):
        for kind in random.choices(["ask", "abandon", "spoil"], [6, 3, 1], k=ACTIONS):
            request, alone = random.choice(self.known)
            if kind == "ask":
                assert traffic.substance(traffic.ask(self.server, request)) == alone, request
            elif kind == "abandon":
                traffic.abandon(self.server, request, random)
            else:
                message = traffic.malformed_message(self.server, request, random)
                status, text = traffic.exchange(self.server, message)
                assert 400 <= status < 500 and '"message"' in text, (message[:2000], text)

    def wave(self, clients):
        list(clients.map(self.act, [Random(self.random.random()) for _ in range(CLIENTS)]))
        # New requests keep coming, so that a cache without a bound would show.
        self.known = [*self.known[4:], *(self.ask_new_request_alone() for _ in range(4))]

    def handles(self):
        return {name: len(list((self.folder / name).iterdir())) for name in ("fd", "task")}

    def resident_bytes(self):
        return int((self.folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def processor_seconds(self):
        user, system = (self.folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") + time.process_time()


@pytest.mark.parametrize("seconds", [0, pytest.param(600, marks=pytest.mark.soak)])
def test_every_reply_is_right_and_nothing_leaks(idaten_path, is_sanitized, tmp_path, seconds):
    seconds = seconds and float(os.environ.get("IDATEN_SOAK_SECONDS", seconds))
    model = traffic.write_random_model(tmp_path / "tiny")
    with (
        serving(idaten_path, model, "-t", 1, "--kv-tokens", KV_POSITIONS) as server,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        soak = Soak(server, int(os.environ.get("IDATEN_SOAK_SEED", 0)))
        at_rest, memory = soak.handles(), []
        start, spent = time.monotonic(), soak.processor_seconds()
        while len(memory) < 4 or time.monotonic() < start + seconds:
            soak.wave(clients)
            traffic.wait_until_idle(server)
            wait_for(lambda: all(n <= at_rest[k] for k, n in soak.handles().items()))
            memory.append(soak.resident_bytes())
            if seconds:
                due = start + (soak.processor_seconds() - spent) / CORES
                time.sleep(max(0, due - time.monotonic()))

        metrics = server.metrics()
        counts = {
            name: int(metrics[f"idaten_{name}_total"])
            for name in ("generated_tokens", "cached_tokens", "preemptions", "evictions")
        }
        # The first quarter fills the caches.
        quarter = len(memory) // 4
        early, late = median(memory[quarter : 2 * quarter]), median(memory[-quarter:])
        print(f"\n{len(memory) * CLIENTS * ACTIONS} requests; {counts}; {soak.handles()}")
        print(
            f"Resident MiB: {early / MIB:.1f} in the second quarter, {late / MIB:.1f} in the last"
        )
        assert all(counts.values())
        # A sanitizer holds freed memory back, and looks for leaks at the exit instead.
        assert is_sanitized or late - early < (2 if seconds else 8) * MIB

        # Only if every page has come back can one prompt have them all.
        whole = {"prompt": [ord("9")] * (KV_POSITIONS - 1), "max_tokens": 1}
        traffic.ask(server, traffic.Request(traffic.COMPLETIONS, whole))
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
