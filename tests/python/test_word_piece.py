"""WordPiece gives the ids that Hugging Face `tokenizers` gives, from a folder and from GGUF."""

import json
import random
import unicodedata

import pytest
from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers

from commands import assert_error, quantize
from embedding_models import TOKENS, word_piece, write_embedder

# Libraries differ in their Unicode versions, so these are characters on which all of them agree.
CHARACTERS = [
    c
    for c in map(chr, range(0x30000))
    if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) not in ("Cn", "Cs")
    and unicodedata.ucd_3_2_0.category(c.lower()[0]) != "Cn"
]
WORDS = [
    *["the", "Lighthouse", "KEEPERS", "clocked", "x_1", "3.14", "it's", "a" * 100, "b" * 101],
    *["café", "cafe\u0301", "\u0301", "İ", "ΟΔΟΣ", "ǅ", "ß", "한글", "韋駄天", "はやい", "🏃"],
    *["[SEP]", "[sep]", "[MASK]s", "##s", "#", "¿", "€", "«a»", "New-Word", "solo", "\ufffd"],
]
GAPS = [" ", " ", "", "\n", "\t", "\r\n", "\u00a0", "\u3000", "\x00", "\x0b", "\x85", "\u200b"]
STYLES = {
    "uncased": {},
    "cased": {"lowercase": False},
    "accents kept": {"strip_accents": False},
    "accents alone": {"lowercase": False, "strip_accents": True},
    "raw": {"clean_text": False, "handle_chinese_chars": False},
}


def mixed_text():
    generator = random.Random(0)
    return "".join(generator.choice(WORDS) + generator.choice(GAPS) for _ in range(3000))


def with_pieces_for(text, **style):
    """A tokenizer that has a piece for each character, so that any difference in one shows."""
    letters = sorted(set(text + normalizers.BertNormalizer(**style).normalize_str(text)) - {"▁"})
    return word_piece(list(dict.fromkeys(TOKENS + letters + [f"##{c}" for c in letters])), **style)


def assert_agrees(idaten, model, reference, text):
    ids = json.loads(idaten("tokenize", model, stdin=text.encode()).stdout)
    assert ids == reference.encode(text, add_special_tokens=False).ids


@pytest.mark.parametrize("style", STYLES)
def test_mixed_text(idaten, tmp_path, style):
    text = mixed_text()
    tokenizer = with_pieces_for(text.replace("はやい", ""), **STYLES[style])
    tokenizer.add_tokens([AddedToken("New-Word"), AddedToken("solo", normalized=False)])
    folder = write_embedder(tmp_path, vocab_size=tokenizer.get_vocab_size() + 3)
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_agrees(idaten, folder, tokenizer, text)
    assert_agrees(idaten, quantize(idaten, folder, tmp_path / "model.gguf", "f16"), tokenizer, text)


def test_characters_from_all_of_unicode(idaten, tmp_path):
    sample = [c for index, c in enumerate(CHARACTERS) if ord(c) < 0x3400 or index % 16 == 0]
    text = " ".join(f"a{c}b" for c in sample)
    tokenizer = with_pieces_for(text)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_agrees(idaten, tmp_path, tokenizer, text)


def test_a_published_tokenizer(idaten, hub_model):
    folder = hub_model("cross-encoder/ms-marco-MiniLM-L6-v2", weights=False)
    assert_agrees(idaten, folder, Tokenizer.from_file(str(folder / "tokenizer.json")), mixed_text())


def test_the_cases_of_llama_cpp(idaten, shared_data):
    model = shared_data / "vocab/bert-bge.gguf"
    texts = model.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    for text, line in zip(texts, lines, strict=True):
        ids = json.loads(idaten("tokenize", model, "--no-special", stdin=text).stdout)
        assert ids == list(map(int, line.split())), text


@pytest.mark.parametrize(
    ("component", "value", "pattern"),
    [
        ("normalizer", normalizers.NFKC(), "NFKC"),
        ("pre_tokenizer", pre_tokenizers.Whitespace(), "Whitespace"),
    ],
)
def test_other_components_are_refused_by_name(idaten, tmp_path, component, value, pattern):
    tokenizer = word_piece()
    setattr(tokenizer, component, value)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_error(idaten("tokenize", tmp_path, stdin=b"the", check=False), pattern)
