"""Times Idaten beside sentence-transformers, from texts to vectors, on sentences of mixed lengths.

PYTHONPATH=build/release/python python -m bench.embeddings
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

import idaten
from bench.prose import sentences

Encode = Callable[[list[str]], Any]


def texts_per_second(
    engines: dict[str, Encode], texts: list[str], call: int, rounds: int
) -> dict[str, float]:
    """The engines take turns, with `call` texts in each call. Each one's best round counts."""
    best = dict.fromkeys(engines, 0.0)
    for _ in range(rounds):
        for name, encode in engines.items():
            time.sleep(0.05)  # The last engine's threads stop spinning.
            start = time.perf_counter()
            for first in range(0, len(texts), call):
                encode(texts[first : first + call])
            best[name] = max(best[name], len(texts) / (time.perf_counter() - start))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a folder or a hub name")
    add("--threads", type=int, default=2, help="of each engine")
    add("--texts", type=int, default=512, help="in a round")
    add(
        "--calls", type=int, nargs="+", default=[512, 32, 1], help="texts in a call; a row for each"
    )
    add("--rounds", type=int, default=3, help="the best one counts")
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    peer = SentenceTransformer(arguments.model, device="cpu")
    source = arguments.model if Path(arguments.model).exists() else f"hf:{arguments.model}"
    engines: dict[str, Encode] = {"sentence-transformers": peer.encode}
    for name, quant in [("Idaten", None), ("Idaten, q8_0", "q8_0")]:
        model = idaten.Embedder(source, threads=arguments.threads, quant=quant)
        engines[name] = partial(model.embed, truncate=True)

    texts = sentences(arguments.texts)
    lengths = [len(ids) for ids in peer.tokenizer(texts)["input_ids"]]
    print(f"Tokens in a text: {min(lengths)} to {max(lengths)}, mean {np.mean(lengths):.0f}")
    vectors = {name: encode(texts[:32]) for name, encode in engines.items()}
    for name in list(engines)[1:]:
        difference = np.abs(vectors[name] - vectors["sentence-transformers"]).max()
        print(f"{name}: differs by at most {difference:.1e}")

    print(f"| Texts in a call | {' | '.join(engines)} |\n{'|---' * (len(engines) + 1)}|")
    for call in arguments.calls:
        theirs, *ours = texts_per_second(engines, texts, call, arguments.rounds).values()
        cells = " | ".join(f"{speed:.0f} ({speed / theirs:.2f}x)" for speed in ours)
        print(f"| {call} | {theirs:.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
