"""Draws the README's chart from the tables in the docs: python -m bench.headlines"""

import re

from bench.chart import ratio_chart
from bench.engines import ROOT

CHART = ROOT / "docs/headlines.svg"
# By page: each bar's label, how the first row that has its figure starts, and the figure's cell.
BARS = {
    "speed-language-models.md": [
        ("Qwen3-4B Q4_0: prefill of 512", "qwen3-4b-q4_0 | Prefill of 512 |", 6),
        ("Qwen3-4B Q4_0: decode", "qwen3-4b-q4_0 | Decode of 32 |", 6),
        ("Qwen3-4B Q4_0: decode of 8 sequences", "qwen3-4b-q4_0 | Decode of 32, 8 sequences", 6),
        (
            "Qwen3-0.6B Q4_0: decode at depth 4096",
            "qwen3-0.6b-q4_0 | Decode of 32 at depth 4096",
            6,
        ),
        ("Qwen3-0.6B BF16: prefill of 512", "qwen3-0.6b-bf16 | Prefill of 512", 6),
        ("Qwen3-30B-A3B Q4_0, 12 layers: prefill of 512", "Qwen3-30B-A3B, 12 layers", 5),
    ],
    "performance.md": [("MiniLM-L6: embedding 200 texts", "Embed many", 6)],
    "speed-graphs.md": [
        ("ResNet-18", "ResNet-18 |", 5),
        ("ResNet-50", "ResNet-50 |", 5),
        ("MobileNetV2", "MobileNetV2 |", 5),
        ("MobileNetV2, int8", "MobileNetV2, int8 |", 5),
        ("ViT-B/16", "ViT-B/16 |", 5),
    ],
}


def figure(page: str, start: str, cell: int) -> float:
    """Of a cell such as "2.11x (2.09-2.35)", or "1.41 / 1.38" for one thread and two."""
    lines = (ROOT / "docs" / page).read_text(encoding="utf-8").splitlines()
    row = next(line for line in lines if line.startswith(f"| {start}"))
    return float(re.findall(r"[\d.]+", row.split("|")[cell + 1].split("/")[-1])[0])


def headline_chart() -> str:
    bars = [(page, *bar) for page, own in BARS.items() for bar in own]
    return ratio_chart([(label, figure(page, start, cell)) for page, label, start, cell in bars])


if __name__ == "__main__":
    CHART.write_text(headline_chart(), encoding="utf-8")
