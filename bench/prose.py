"""English text to time with: the manual's own."""

import random
import re

from bench.engines import ROOT


def manual() -> str:
    return "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md")))


def sentences(count: int) -> list[str]:
    """Runs of its words. Most are as long as a sentence, and a few as a paragraph."""
    words = re.findall(r"(?<= )[A-Za-z]+[,.]?(?= )", manual())
    generator = random.Random(0)
    texts = []
    for _ in range(count):
        length = min(max(round(generator.lognormvariate(2.8, 0.7)), 2), 150)
        start = generator.randrange(len(words) - length)
        texts.append(" ".join(words[start : start + length]))
    return texts
