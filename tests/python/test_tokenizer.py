"""`idaten tokenize` gives the ids that Hugging Face `tokenizers` gives."""

import functools
import json
import random
import unicodedata
from pathlib import Path

import pytest
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    trainers,
)

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
QWEN = rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}|{SYMBOLS}[\r\n]*|{SPACES}"
LLAMA3 = QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SYMBOLS}[\r\n/]*|{SPACES}"
GPT4O = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n/]*|{SPACES}"
)
QWEN35 = QWEN.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")

ADDED = [
    AddedToken("<|end|>", special=True, normalized=False),
    AddedToken("<|end|>>", special=True, normalized=False),
    AddedToken("<late>", special=True, normalized=True),
    AddedToken("<left>", special=True, normalized=False, lstrip=True),
    AddedToken("<right>", special=True, normalized=False, rstrip=True),
    AddedToken("<think>", normalized=False),
    AddedToken("<both>", normalized=True, lstrip=True, rstrip=True),
    AddedToken("<cafe\u0301 noir>", normalized=True),
    AddedToken("solo", normalized=False, single_word=True),
    AddedToken("\t\t", normalized=False),
]
WORDS = [
    *["the", "then", "there", "kernel", "Kernels", "CamelCase", "HTTPServer", "aaaa", "x_1"],
    *[
        "it's",
        "WE'LL",
        "I'd",
        "'\u017f",
        "7",
        "2024",
        "3.14159",
        "٣٤",
        "½",
        "Ⅷ",
        "a/b",
        "...",
        "?!",
    ],
    *["café", "cafe\u0301", "\u212b", "q\u0307\u0323", "\u0301", "ǅ", "наука", "λόγος", "हिन्दी"],
    *["韋駄天", "はやい", "한글", "\u1112\u1161\u11ab", "🏃", "👩\u200d🔬", "▁", "Ġ", "\ufffd"],
]
GAPS = [" ", " ", " ", "", "", "  ", "    ", "\n", "\r\n", "\n\n ", "\t", "\u00a0", "\u3000"]
NEVER_TRAINED = ["\x00", "\x04", "\x1c", "\x85", "\u180e", "\u2028", "\ufeff", "𒀭", "ʬ", "<0x41>"]
SPELLINGS = [token.content for token in ADDED] + ["<café noir>", "<|endoftext|>", "<|im_", "<s>"]


def random_text(seed, count, words=(*WORDS, *NEVER_TRAINED, *SPELLINGS)):
    generator = random.Random(seed)
    return "".join(generator.choice(words) + generator.choice(GAPS) for _ in range(count))


def train(tokenizer, **options):
    """Learns merges, and returns the contents of tokenizer.json."""
    trainer = trainers.BpeTrainer(vocab_size=700, show_progress=False, **options)
    tokenizer.train_from_iterator((random_text(seed, 20, WORDS) for seed in range(200)), trainer)
    return json.loads(tokenizer.to_str())


def byte_level(*splits, use_regex=False, prefix=False, normalizer=None, ignore_merges=False):
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    last = pre_tokenizers.ByteLevel(add_prefix_space=prefix, use_regex=use_regex)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, last])
    tokenizer.decoder = decoders.ByteLevel()
    file = train(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    if ignore_merges:
        # Leaves tokens that no merge leads to, as Llama 3 has.
        del file["model"]["merges"][::5]
    return file


def sentencepiece(normalizer=None, pre_tokenizer=None, byte_fallback=True, fuse_unk=True):
    tokenizer = Tokenizer(
        models.BPE(unk_token="<unk>", byte_fallback=byte_fallback, fuse_unk=fuse_unk)
    )
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    file = train(tokenizer, special_tokens=["<unk>", "<s>", "</s>"])
    tokens = file["model"]["vocab"]
    tokens |= {f"<0x{byte:02X}>": len(tokens) + byte for byte in range(256)}
    return file


def split(pattern):
    return pre_tokenizers.Split(Regex(pattern), "isolated")


def only_matches(pattern):
    return pre_tokenizers.Split(Regex(pattern), "removed", invert=True)


def metaspace(scheme, split=False):
    return pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)


def llama2_normalizer():
    return normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])


STYLES = {
    "gpt2": lambda: byte_level(use_regex=True),
    "gpt2-prefix-space": lambda: byte_level(use_regex=True, prefix=True),
    "smollm": lambda: byte_level(pre_tokenizers.Digits(individual_digits=True), use_regex=True),
    "qwen": lambda: byte_level(split(QWEN), normalizer=normalizers.NFC()),
    "llama3": lambda: byte_level(split(LLAMA3), ignore_merges=True),
    "tekken": lambda: byte_level(split(TEKKEN), ignore_merges=True),
    "qwen35": lambda: byte_level(split(QWEN35), normalizer=normalizers.NFC()),
    "phi4": lambda: byte_level(only_matches(LLAMA3.replace(r"\r\n", "\r\n"))),
    "phi4-mini": lambda: byte_level(only_matches(GPT4O)),
    "gemma": lambda: sentencepiece(
        normalizers.Replace(" ", "▁"), pre_tokenizers.Split(" ", "merged_with_previous")
    ),
    "empty-matches": lambda: byte_level(pre_tokenizers.Digits(), split(r"e*|\s+$")),
    "llama2": lambda: sentencepiece(normalizer=llama2_normalizer()),
    "mistral": lambda: sentencepiece(pre_tokenizer=metaspace("first")),
    "metaspace-always": lambda: sentencepiece(pre_tokenizer=metaspace("always", split=True)),
    "fused-unknown": lambda: sentencepiece(None, metaspace("never"), byte_fallback=False),
    "unknown": lambda: sentencepiece(None, metaspace("first", split=True), False, fuse_unk=False),
}
HUB_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory, hub_model):
    """The folder of a hub model, or of a tokenizer trained in one of the styles."""

    @functools.cache
    def make(name) -> Path:
        if name in HUB_MODELS:
            return hub_model(name, weights=False)
        tokenizer = Tokenizer.from_str(json.dumps(STYLES[name]()))
        tokenizer.add_tokens(ADDED)
        folder = tmp_path_factory.mktemp(name)
        tokenizer.save(str(folder / "tokenizer.json"))
        return folder

    return make


@pytest.fixture
def assert_agrees(idaten):
    def check(folder, texts, special=True):
        reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
        reference.encode_special_tokens = not special
        for text in texts:
            data = text if isinstance(text, bytes) else text.encode()
            result = idaten("tokenize", folder, *([] if special else ["--no-special"]), stdin=data)
            expected = reference.encode(data.decode(errors="replace"), add_special_tokens=False)
            assert json.loads(result.stdout) == expected.ids, repr(text[:200])

    return check


every_tokenizer = pytest.mark.parametrize("name", [*STYLES, *HUB_MODELS])


@every_tokenizer
@pytest.mark.parametrize("special", [True, False])
def test_mixed_text(assert_agrees, folder_of, name, special):
    assert_agrees(folder_of(name), [random_text(1, 5000)], special)


@pytest.mark.parametrize("name", STYLES)
def test_the_ends_of_a_text(assert_agrees, folder_of, name):
    texts = ["", " ", "  the", "the ", "\nthe", "▁the", " <left>the", "the<right> ", "solo"]
    assert_agrees(folder_of(name), texts + [f"{spelling}the" for spelling in SPELLINGS])


@every_tokenizer
def test_long_runs(assert_agrees, folder_of, name):
    units = ["a", "the", "A", " ", "\n", " \n", "7", "!", "韋", "<|end", "\u0307\u0323"]
    assert_agrees(folder_of(name), ["".join(unit * 3001 for unit in units)])
    generator = random.Random(4)
    alphabets = ["ethan", "0123456789", "韋駄天"]
    assert_agrees(
        folder_of(name), ["".join("".join(generator.choices(a, k=5000)) for a in alphabets)]
    )


@pytest.mark.parametrize("name", ["qwen", "tekken", "llama2"])
def test_invalid_utf8_reads_as_replacement_characters(assert_agrees, folder_of, name):
    generator = random.Random(2)
    data = bytearray(random_text(2, 2000).encode())
    for _ in range(1000):
        data[generator.randrange(len(data))] = generator.randrange(0x80, 0x100)
    assert_agrees(folder_of(name), [bytes(data) + "韋".encode()[:2]])


@pytest.mark.parametrize("name", ["qwen", "tekken"])
def test_characters_from_all_of_unicode(assert_agrees, folder_of, name):
    # Libraries differ in their Unicode versions, so this keeps to characters that all of them have.
    characters = [chr(code) for code in range(0x30000)]
    old = [c for c in characters if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]
    composed = [c for c in old if unicodedata.normalize("NFD", c) != c]
    marks = [c for c in old if unicodedata.combining(c)]
    generator = random.Random(3)
    text = "".join(
        generator.choice(old)
        + unicodedata.normalize(generator.choice(["NFC", "NFD"]), generator.choice(composed))
        + "".join(generator.choices(marks, k=generator.randrange(3)))
        for _ in range(10000)
    )
    assert_agrees(folder_of(name), [text])


def test_an_unimplemented_component_is_refused_by_name(idaten, tmp_path):
    file = byte_level(use_regex=True, normalizer=normalizers.Lowercase())
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    result = idaten("tokenize", tmp_path, stdin=b"the", check=False)
    assert result.returncode != 0
    [line] = result.stderr.decode().splitlines()
    assert "Lowercase" in line
