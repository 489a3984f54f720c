"""Models that answer under a JSON Schema, from Python and from the command line."""

import json

import pytest
from jsonschema import Draft202012Validator

import idaten as package
from commands import assert_error, json_output
from json_schemas import CASES, closed, string
from scripted_model import CONCLUSION, THOUGHT, write_scripted_gguf
from tiny_models import FAMILIES, write_model

SCHEMA = closed(city=string(maxLength=8), size={"enum": ["groß", "klein"]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("structured"), FAMILIES["llama"])


@pytest.fixture(scope="module")
def llm(folder):
    return package.LLM(folder, threads=1)


@pytest.mark.parametrize("name", CASES)
def test_a_model_with_random_weights_writes_valid_values(llm, name):
    schema = CASES[name][0]
    # It would hardly ever finish a string, or an address, by itself.
    bias = {llm.tokenize(closing)[0]: 6 for closing in '"]}@.'}
    options = {"json_schema": json.dumps(schema), "logit_bias": bias, "top_k": 0, "min_p": 0}
    ended = 0
    for seed in range(6):
        stream = llm.stream(f"{seed}", 250, 2, seed=seed, **options)
        text = "".join(stream)
        if stream.finish_reason == "end":
            Draft202012Validator(schema).validate(json.loads(text))
            ended += 1
    assert ended > 0


def test_every_way_to_ask_gives_the_same_answer(idaten, folder, llm, tmp_path):
    options = {"json_schema": SCHEMA, "seed": 4}
    continued, chatted = llm.generate("Hi", **options), llm.chat("Hi", **options)
    for text in (continued, chatted):
        Draft202012Validator(SCHEMA).validate(json.loads(text))
    assert llm.generate(["The tide", "Hi"], **options)[1] == continued
    assert "".join(llm.stream([{"role": "user", "content": "Hi"}], **options)) == chatted

    path = tmp_path / "schema.json"
    saved = json.dumps(SCHEMA, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    path.write_bytes(saved.encode("utf-8-sig"))
    command = ["run", folder, "-p", "Hi", "--seed", 4, "--json-schema"]
    assert idaten(*command, path).stdout.decode() == chatted + "\n"
    assert json_output(idaten, *command, path.read_text("utf-8"), "--raw")["text"] == continued


def test_a_reasoning_model_thinks_first_and_the_text_is_the_value_alone(idaten, tmp_path):
    write_scripted_gguf(model := tmp_path / "scripted.gguf")
    schema = json.dumps({"enum": [CONCLUSION]})
    answer = json_output(idaten, "run", model, "-p", "[think]", "--json-schema", schema)
    assert (answer["reasoning"], json.loads(answer["text"])) == (THOUGHT, CONCLUSION)


def test_a_logit_bias_forces_and_bans_tokens(llm):
    [token] = llm.tokenize("a")
    assert llm.generate("Hi", 4, logit_bias={token: 100}) == "aaaa"
    assert llm.generate("Hi", logit_bias={token: -100}, json_schema={"const": "a"}) == '"a"'
    for bias, message in (({token: 101}, "from -100 to 100"), ({10**6: 1}, "1000000")):
        with pytest.raises(package.Error, match=message):
            llm.generate("Hi", 1, logit_bias=bias)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ('{"items": {"uniqueItems": true}}', '^error: the schema\'s "uniqueItems" at #/items'),
        ('{"type": ', "schema is not JSON.*byte 10"),
        ('{"a":' * 9999, "nested more than"),
        ("absent.json", "absent.json"),
    ],
    ids=["keyword", "syntax", "depth", "file"],
)
def test_a_bad_schema_is_an_error(idaten, folder, schema, message):
    assert_error(idaten("run", folder, "-p", "Hi", "--json-schema", schema, check=False), message)


def test_a_schema_is_a_dict_or_its_text(llm):
    with pytest.raises(TypeError, match="dict or a str"):
        llm.chat("Hi", json_schema=[SCHEMA])
    with pytest.raises(package.Error, match="not null"):
        llm.chat("Hi", json_schema="null")
