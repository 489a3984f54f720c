"""A synthetic byte-level BPE vocabulary, so that generated models can read and write text."""

import random
import string
from dataclasses import dataclass

END_OF_TEXT = "<|endoftext|>"
END_OF_TURN = "<|im_end|>"
SPECIAL_TOKENS = (END_OF_TEXT, "<|im_start|>", END_OF_TURN)
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Vocabulary:
    """Token i is byte i for i < 256. Merged tokens follow, and SPECIAL_TOKENS come last."""

    tokens: list[str]
    merges: list[tuple[str, str]]


def byte_tokens() -> list[str]:
    """Byte-level BPE spells visible Latin-1 bytes as themselves, and the rest from U+0100 up."""
    stand_ins = (chr(code) for code in range(256, 512))
    return [
        chr(byte) if chr(byte).isprintable() and chr(byte) != " " else next(stand_ins)
        for byte in range(256)
    ]


def make_vocabulary(size: int) -> Vocabulary:
    """Grows words by adding letters to earlier ones, which gives them about the real lengths."""
    generator = random.Random(0)
    tokens = byte_tokens()
    stems = [tokens[ord(" ")], *string.ascii_lowercase]
    merges: dict[str, tuple[str, str]] = {}
    while len(tokens) + len(merges) + len(SPECIAL_TOKENS) < size:
        stem, letter = generator.choice(stems), generator.choice(string.ascii_lowercase)
        if stem + letter not in merges:
            merges[stem + letter] = (stem, letter)
            stems.append(stem + letter)
    return Vocabulary([*tokens, *merges, *SPECIAL_TOKENS], list(merges.values()))
