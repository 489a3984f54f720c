"""Times `idaten tokenize` beside Hugging Face `tokenizers`, on prose and on texts without a space.

python -m bench.tokenize build/release/idaten FOLDER...
"""

import argparse
import json
import random
import string
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tokenizers import Tokenizer

from bench.prose import manual

MEGABYTE = 1_000_000


def make_texts(size: int) -> dict[str, str]:
    """Each has about `size` bytes."""
    generator = random.Random(0)
    pages = manual()
    ideographs = [chr(code) for code in range(0x4E00, 0x5A00)]
    return {
        "Prose": (pages * (size // len(pages) + 1))[:size],
        "Letters": "".join(generator.choices(string.ascii_lowercase, k=size)),
        "One letter": "a" * size,
        "CJK": "".join(generator.choices(ideographs, k=size // 3)),
        "Digits": "".join(generator.choices(string.digits, k=size)),
    }


def best_milliseconds(action: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return min(times)


def run_idaten(program: Path, folder: Path, text: str) -> bytes:
    return subprocess.check_output([program, "tokenize", folder], input=text.encode())


def compare(program: Path, folder: Path, rounds: int) -> None:
    """Idaten's times include reading the text and printing the ids, but not loading."""
    idaten = partial(run_idaten, program, folder)
    peer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    loading = best_milliseconds(partial(idaten, ""), rounds)
    longer = make_texts(4 * MEGABYTE)
    for name, text in make_texts(MEGABYTE).items():
        if json.loads(idaten(text)) != peer.encode(text, add_special_tokens=False).ids:
            raise SystemExit(f"{folder}: the ids differ on the text {name!r}")
        ours = best_milliseconds(partial(idaten, text), rounds) - loading
        fourfold = best_milliseconds(partial(idaten, longer[name]), rounds) - loading
        # The peer's quickest call, which keeps no offsets.
        encode = partial(peer.encode_batch_fast, [text], add_special_tokens=False)
        theirs = best_milliseconds(encode, rounds)
        print(f"| {folder.name} | {name} | {ours:.0f} | {fourfold:.0f} | {theirs:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the idaten program")
    parser.add_argument("folders", type=Path, nargs="+", help="each with a tokenizer.json")
    parser.add_argument("--rounds", type=int, default=3, help="the best one counts")
    arguments = parser.parse_args()
    print("| Vocabulary | Text | 1 MB, ms | 4 MB, ms | `tokenizers`, 1 MB |\n|---|---|---|---|---|")
    for folder in arguments.folders:
        compare(arguments.program, folder, arguments.rounds)


if __name__ == "__main__":
    main()
