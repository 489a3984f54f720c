"""Times speculation against Idaten's own plain decoding, on a trained model."""

from pathlib import Path

from bench.engines import BenchError, run, run_for_json
from bench.measure import Sample

DEFAULT_SOURCE = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
PLAIN = "Plain"

CODE = '''\
def summarise(orders, discount):
    """Returns the number of orders, their total and the largest one."""
    count = 0
    total = 0.0
    largest = None
    for order in orders:
        if order.cancelled:
            continue
        price = order.quantity * order.unit_price
        if order.customer.is_member:
            price = price * (1 - discount)
        if largest is None or price > largest:
            largest = price
        count += 1
        total += price
    if count == 0:
        raise ValueError("there are no orders to summarise")
    return {"count": count, "total": round(total, 2), "largest": largest}
'''
TEXT = (
    "The lighthouse on the northern cape was built in a single summer by forty masons, who lived "
    "in tents above the cliff. Its lamp burned whale oil at first, and later paraffin, which had "
    "to be carried up one hundred and twelve steps every evening. The last keeper left when the "
    "light was automated, and took the logbooks with him. They record every ship that passed, "
    "every storm that broke a window, and the day on which the first swallows arrived each "
    "spring. His daughter gave them to the harbour museum, where they can be read on request."
)
PROMPTS = {
    "Editing code": "Rename the variable `price` to `cost` in this function, and give the whole "
    f"function.\n\n```python\n{CODE}```",
    "Quoting a text": f"Repeat this text word for word.\n\n{TEXT}",
    "Free prose": "Write a story about a baker who moves to a mountain village.",
}
ANSWER_LENGTH = 200


def cached_real_model(idaten: Path, folder: Path) -> Path:
    path = folder / "SmolLM2-360M-Instruct-q8_0.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        run([idaten, "quantize", DEFAULT_SOURCE, path, "--type", "q8_0"])
    return path


def measure_speculation(idaten: Path, model: Path, threads: int, test: str) -> list[Sample]:
    options = ["-p", PROMPTS[test], "-n", ANSWER_LENGTH, "--temp", 0, "-t", threads, "--json"]
    ours, plain = (
        run_for_json([idaten, "run", model, *options, "--draft", draft])
        for draft in ("auto", "off")
    )
    if any(ours[key] != plain[key] for key in ("tokens", "logprobs")):
        raise BenchError(f"{model}: speculation changed the answer to {test!r}")
    sample = Sample(
        model=model.stem,
        test=test,
        threads=threads,
        speed=ours["timings"]["decode_tps"],
        is_time=False,
        peers={PLAIN: (plain["timings"]["decode_tps"], "")},
        report=ours["timings"] | {"tokens": len(ours["tokens"])},
    )
    return [sample]
