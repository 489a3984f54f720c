"""The grammar of a JSON Schema, against the jsonschema package and Python's own parsers."""

import datetime
import ipaddress
import json
import re
import subprocess
import uuid
from fractions import Fraction
from random import Random

import pytest
from jsonschema import Draft4Validator, Draft202012Validator

from json_schemas import (
    CASES,
    PATTERNS,
    SAFE,
    ZOD_EMAIL,
    array,
    closed,
    integer,
    number,
    random_schema,
    random_value,
    record,
    string,
)


@pytest.fixture(scope="module")
def follow(build_dir):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([build_dir / "follow_schema"], **pipes) as process:

        def ask(schema, texts=(), walks=0, lenient=False):
            request = {"schema": schema, "texts": texts, "walks": walks, "lenient": lenient}
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield ask


def spell(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def accepted(follow, schema, values, **options):
    return follow(schema, [spell(value) for value in values], **options)["accepted"]


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_writes_only_valid_values_and_accepts_them_in_the_usual_layouts(follow, name, lenient):
    schema, values = CASES[name]
    validator = Draft202012Validator(schema)
    layouts = [{}, {"separators": (",", ":")}, {"indent": 4}, {"indent": "\t"}]
    texts = [spell(value, **layout) for value in values for layout in layouts]
    reply = follow(schema, texts, walks=30, lenient=lenient)
    assert reply["accepted"] == [True] * len(texts)
    for text in texts + reply["written"]:
        validator.validate(json.loads(text))


def test_random_schemas_agree_with_jsonschema(follow):
    random = Random(1)
    compiled = 0
    for _ in range(400):
        schema = random_schema(random)
        validator = Draft202012Validator(schema)
        values = [random_value(random) for _ in range(25)]
        reply = follow(schema, [spell(value) for value in values], walks=6)
        # Objects are narrowed on purpose: to one order, and to the properties that are listed.
        is_narrowed = re.search('"(properties|items)"', json.dumps(schema))
        scalars = [] if is_narrowed else [v for v in values if not isinstance(v, dict | list)]
        if "error" in reply:
            assert re.search("oneOf|no value satisfies|alternatives", reply["error"])
            assert "no value" not in reply["error"] or not any(map(validator.is_valid, scalars))
            continue
        compiled += 1
        for text in reply["written"]:
            validator.validate(json.loads(text))
        for value, is_accepted in zip(values, reply["accepted"], strict=True):
            if is_accepted or any(value is scalar for scalar in scalars):
                assert is_accepted == validator.is_valid(value), (schema, value)
    assert compiled > 200


def test_bounds_are_exact(follow):
    random = Random(2)

    def draw():
        return round(random.choice([-1, 1]) * 10 ** random.uniform(-2, 3), random.randrange(3)) + 0

    for _ in range(60):
        low, high = sorted([draw(), draw()])
        lower = random.choice(["minimum", "exclusiveMinimum"])
        upper = random.choice(["maximum", "exclusiveMaximum"])
        schema = number(**{lower: low, upper: high + 1})
        near = [bound + step for bound in (low, high + 1) for step in (0, 0.001, -0.001, 1, -1)]
        values = [value for value in near + [draw() for _ in range(20)] if abs(value) > 1e-4]
        values += [int(value) for value in values]
        expected = list(map(Draft202012Validator(schema).is_valid, values))
        assert accepted(follow, schema, values) == expected, schema


@pytest.mark.parametrize(
    "pattern",
    [
        *PATTERNS,
        ZOD_EMAIL,
        r"^(?=.*\d)(?!a).{2,}$",
        r"^(?:a*b*)*?c{2}",
        r"(^a|b)(?P<name>c|$)",
        r"^[\w.-]+@\S\s?$",
        r"^[^\d\-a-b]|\x61{|\.$",
    ],
)
def test_patterns_match_as_pythons_do(follow, pattern):
    random = Random(3)
    texts = ["".join(random.choices("aabbc1.@- {", k=random.randrange(6))) for _ in range(300)]
    texts += ["a.b@c.de", "a..b@c.de", ".a@c.de"]
    expected = [re.search(pattern, text) is not None for text in texts]
    assert accepted(follow, string(pattern=pattern), texts) == expected


@pytest.mark.parametrize(
    ("name", "parse", "valid", "invalid"),
    [
        ("date", datetime.date.fromisoformat, "2000-02-29", "1900-02-29"),
        ("time", datetime.time.fromisoformat, "23:59:01.5+05:30", "24:00:00Z"),
        ("date-time", datetime.datetime.fromisoformat, "2024-02-29T08:00:00Z", "2024-04-31T08:00Z"),
        ("uuid", uuid.UUID, "123E4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("ipv4", ipaddress.IPv4Address, "192.0.2.255", "192.0.2.256"),
        ("ipv6", ipaddress.IPv6Address, "2001:db8::8:1", "1::2::3"),
        ("duration", str, "P1Y2MT3H", "PT"),
        ("email", str, "a.b+c@mail.example.org", "a@b@example.org"),
        ("hostname", str, "a-b.example", "-a.example"),
        ("uri", str, "https://example.org:80/a%20b?c=d#e", "example.org/a b"),
    ],
)
def test_formats(follow, name, parse, valid, invalid):
    reply = follow(string(format=name), [spell(valid), spell(invalid)], walks=40)
    assert reply["accepted"] == [True, False]
    for text in reply["written"]:
        parse(json.loads(text))


@pytest.mark.parametrize("unit", ["0.01", "0.05", "2.5", "7", "20", "1000", "3600", "25000000"])
def test_multiples_are_exact_in_decimal(follow, unit):
    schema = number(multipleOf=json.loads(unit), minimum=-SAFE, maximum=SAFE)
    factors = [0, 1, -3, 10, 101, 1000, 0.5, 0.1, 1.01, 10.001]
    texts = [f"{float(unit) * factor:.{places}f}" for factor in factors for places in (0, 2, 5)]
    reply = follow(schema, texts, walks=20)
    assert reply["accepted"] == [Fraction(text) % Fraction(unit) == 0 for text in texts]
    assert all(Fraction(text) % Fraction(unit) == 0 for text in reply["written"])


def test_a_time_needs_its_offset_unless_the_pattern_allows_none(follow):
    values = ["08:30:00", "08:30:00Z"]
    local = string(format="time", pattern=r"^\d\d:\d\d:\d\d$")
    assert accepted(follow, local, values) == [True, False]
    assert accepted(follow, string(format="time", pattern="^08"), values) == [False, True]
    assert "no value satisfies" in follow(local | {"format": "email"})["error"]


def test_a_tag_that_is_not_required_sets_apart_only_branches_that_write_it(follow):
    cat, dog = (record({"kind": {"const": kind}}) for kind in ("cat", "dog"))
    pet = {"oneOf": [cat, dog], "discriminator": {"propertyName": "kind"}}
    assert accepted(follow, pet, [{"kind": "dog"}, {}]) == [True, False]
    # {"age": 1} would be valid under both.
    tagged_cat = pet | {"oneOf": [cat]}
    assert '"oneOf" at # ' in follow({"oneOf": [tagged_cat, closed(age=integer())]})["error"]


def test_a_value_that_holds_several_of_its_kind_can_end(follow):
    schema = {"type": ["array", "null"], "minItems": 3, "items": {"$ref": "#"}}
    reply = follow(schema, [spell([None, [None] * 3, None])], walks=4)
    assert reply["accepted"] == [True]
    for text in reply["written"]:
        Draft202012Validator(schema).validate(json.loads(text))


def test_follows_the_older_drafts(follow):
    items = [{"$ref": "#/definitions/n"}]
    definitions = {"n": integer(minimum=1, exclusiveMinimum=True)}
    schema = array(items=items, additionalItems=string(), definitions=definitions)
    values = [[2, "a"], [1], [2, 2], []]
    assert accepted(follow, schema, values) == list(map(Draft4Validator(schema).is_valid, values))


def test_strings_are_unicode_and_runs_are_bounded(follow):
    valid = [r'"\ud83d\uDE00"', r'"\/"', "[\n" + " " * 64 + "1]", "9" * 20]
    invalid = [r'"\ud83d"', r'"\ude00"', '"\t"', '"ab"', "[  1]", "[\n\n1]", "01", "1.", " 1"]
    invalid += ["[\n" + " " * 65 + "1]", "9" * 21, "0." + "1" * 21, "1e100"]
    expected = [text in valid for text in valid + invalid]
    assert follow({"maxLength": 1}, valid + invalid)["accepted"] == expected


def test_a_listed_name_cannot_come_again_in_disguise(follow):
    schema = record({"a": integer()}, additionalProperties=True)
    texts = ['{"a":1,"b":""}', '{"a":1,"a":""}', r'{"a":1,"\u0061":""}']
    for lenient in (False, True):
        assert follow(schema, texts, lenient=lenient)["accepted"] == [True, False, False]


def test_only_lenient_mode_takes_properties_in_any_order(follow):
    schema = record(dict.fromkeys("abc", True), required=["b"])
    texts = ['{"a":1,"b":1}', '{"c":1,"b":1,"a":1}', '{"b":1,"b":1}', '{"c":1}', '{"b":1,"d":1}']
    assert follow(schema, texts)["accepted"] == [True, False, False, False, False]
    assert follow(schema, texts, lenient=True)["accepted"] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("not", string()),
        ("if", string()),
        ("uniqueItems", True),
        ("contains", string()),
        ("dependentRequired", {"a": ["b"]}),
        ("unevaluatedProperties", False),
        ("minProperties", 2),
        ("oneOf", [integer(), number()]),
        ("oneOf", [{"required": ["a"]}, {"required": ["b"]}]),
        ("$ref", "other.json"),
        ("$ref", "#/$defs/absent"),
        ("format", "colour"),
        ("pattern", r"(a)\1"),
        ("pattern", r"\p{L}"),
        ("pattern", "a(?=b)"),
        ("pattern", "[a"),
        ("pattern", "^[ab]*a[ab]{30}$"),
        ("pattern", "((a{999}){999}){999}"),
        ("patternProperties", {"(": True}),
        ("multipleOf", 0),
        ("type", "text"),
        ("minLength", -1),
        ("maximum", "3"),
        ("required", True),
        ("anyOf", {}),
    ],
)
def test_refuses_a_keyword_by_name_and_path_unless_lenient(follow, keyword, value):
    schema = closed(**{"a/b": {keyword: value}})
    assert f'"{keyword}" at #/properties/a~1b cannot be enforced' in follow(schema)["error"]
    assert accepted(follow, schema, [{"a/b": 1}, {}], lenient=True) == [True, False]


def nested(depth):
    return array(items=nested(depth - 1)) if depth else True


def chained(count, link):
    links = {str(index): link({"$ref": f"#/$defs/{index + 1}"}) for index in range(count)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(count): string()}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (False, "no value satisfies"),
        (integer(minimum=0.1, maximum=0.9), "no value satisfies"),
        (string(pattern="^(ab)+$", minLength=3, maxLength=3), "no value satisfies"),
        (closed(next={"$ref": "#"}), "no value satisfies"),
        ({"anyOf": [{"$ref": "#"}]}, "is its own"),
        (array(items=3), "#/items must be an object or a boolean"),
        (nested(200), "nested over 128"),
        (chained(200, lambda next: next), "nested over 128"),
        (chained(40, lambda next: {"anyOf": [next, next]}), "over 1024 alternatives"),
        ({"anyOf": [string(pattern=f"^.{{{9000 + n}}}$") for n in range(99)]}, "too complex"),
        (
            array(prefixItems=[{"$ref": "#/$defs/3999"}] * 25_000)
            | {"$defs": dict.fromkeys(map(str, range(4000)), True)},
            "too complex",
        ),
        ({"enum": [f"{index}{'a' * 1000}" for index in range(600)]}, "too large"),
    ],
)
def test_refuses_what_is_impossible_or_beyond_the_limits(follow, schema, message):
    assert message in follow(schema)["error"]


def test_takes_large_schemas(follow):
    names = [f"property_{index}" for index in range(5000)]
    schemas = [
        (closed(**dict.fromkeys(names, string(maxLength=99))), dict.fromkeys(names, "a")),
        (record(dict.fromkeys(names[:1000], integer())), dict.fromkeys(names[:1000:7], 1)),
        ({"enum": names}, names[-1]),
        ({"oneOf": [{"const": name} for name in names[:300]]}, names[7]),
        ({"oneOf": [closed(tag={"const": name}) for name in names[:200]]}, {"tag": names[7]}),
    ]
    for schema, value in schemas:
        assert follow(schema, [spell(value)]).get("accepted") == [True]
