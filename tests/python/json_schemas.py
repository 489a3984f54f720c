"""Schemas with values that are valid under them, written out and drawn at random."""

import datetime
import decimal
import enum
import uuid
from typing import Annotated, Literal

import pydantic


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = pydantic.Field(gt=0, description="In kilograms")


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=1, max_length=12)
    id: uuid.UUID
    born: datetime.date | None = None
    colour: Colour = Colour.RED
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    place: tuple[float, float]
    balance: decimal.Decimal = decimal.Decimal(0)
    scores: dict[Colour, int] = {}
    codes: dict[Annotated[str, pydantic.Field(pattern="^[A-Z]{2}$")], bool] = {}
    children: list["Person"] = pydantic.Field([], max_length=2)


CHILD = {
    "name": "Zoë",
    "id": "123e4567-e89b-12d3-a456-426614174000",
    "pet": {"kind": "cat", "lives": 9},
    "place": [1.5, -2e-07],
}
PARENT = CHILD | {"balance": "-1.50", "scores": {"grün": 3}, "codes": {"NZ": True}}
ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+"
    r"[A-Za-z]{2,}$"
)
SAFE = 2**53 - 1


def string(**keywords):
    return {"type": "string", **keywords}


def number(**keywords):
    return {"type": "number", **keywords}


def integer(**keywords):
    return {"type": "integer", **keywords}


def array(**keywords):
    return {"type": "array", **keywords}


def record(properties, **keywords):
    return {"type": "object", "properties": properties, **keywords}


def closed(**properties):
    return record(properties, required=list(properties), additionalProperties=False)


CASES = {
    "anything": (True, [None, -1.5e20, 'a"\\\n\x01😀', [[], {}], {"a": {"": [False]}}]),
    "pydantic": (Person.model_json_schema(), [CHILD, PARENT | {"children": [CHILD, PARENT]}]),
    "zod": (
        closed(
            mail=string(format="email", pattern=ZOD_EMAIL),
            id=string(format="nanoid", pattern="^[a-zA-Z0-9_-]{4}$"),
            count=integer(minimum=-SAFE, maximum=SAFE),
            note={"anyOf": [{"not": {}}, string()]},
            tags={"type": "object", "propertyNames": string(), "additionalProperties": number()},
        ),
        [{"mail": "a.b@c.org", "id": "a-_0", "count": -SAFE, "note": "", "tags": {"x": 1}}],
    ),
    "nullable": ({"type": ["string", "null"], "enum": ["a", None, 1]}, ["a", None]),
    "constants": ({"enum": [1, 12, 1.5, True, [1, {"a": 2}], {"b": []}]}, [1, 12, [1, {"a": 2}]]),
    "filtered": ({"enum": ["ab", "b", "abcd", 1, 7], "pattern": "a", "maximum": 5}, ["ab", 1]),
    "lengths": (string(minLength=2, maxLength=3), ["é😀", "a\nb"]),
    "unanchored": (string(pattern=r"\d{2}|^x", minLength=3, maxLength=5), ["a12b", "xyz"]),
    "even": (string(pattern="^(ab)+$", minLength=3, maxLength=7), ["abab", "ababab"]),
    "escapes": (string(pattern=r'^["\\\x00-\x1f\u00e0-\u0900]+$'), ['"\\\x1f\n', "àऀ"]),
    "fractions": (number(exclusiveMinimum=-0.25, exclusiveMaximum=10.1), [0, -0.2499, 10.09, 9]),
    "negative": (integer(minimum=-120.5, exclusiveMaximum=-7), [-120, -8, -99]),
    "huge": (integer(minimum=2**63 - 2, maximum=2**64 - 1), [2**63 - 2, 2**64 - 1]),
    "multiples": (integer(multipleOf=15, minimum=-40, maximum=1000), [-30, 0, 990]),
    "quarters": (number(multipleOf=0.25, maximum=99, minimum=0), [0.25, 7, 98.5, 3.0]),
    "tuple": (array(prefixItems=[string(), integer()], items=False, minItems=1), [["a"], ["", 1]]),
    "sized": (array(items={"type": "boolean"}, minItems=2, maxItems=3), [[True, False]]),
    "others": (
        record({"a": integer(), "ab": False}, additionalProperties={"type": "null"}),
        [{}, {"a": 1, "abc": None, "": None}],
    ),
    "unlisted": ({"type": "object", "required": ["answer"]}, [{"answer": 1, "more": 2}]),
    "patterns": (
        record({"x1": {"minimum": 3}}, patternProperties={"^x": integer(), "y$": string()}),
        [{"x1": 4, "xa": 1, "ay": ""}],
    ),
    "counted": (
        record(dict.fromkeys("abc", True), required=["b"], minProperties=1, maxProperties=2),
        [{"b": 1}, {"a": 1, "b": 1}, {"b": 1, "c": 1}],
    ),
    "merged": (
        {
            "$defs": {"a/b c": record({"a": integer(minimum=0)}, required=["a"])},
            "allOf": [{"$ref": "#/$defs/a~1b%20c"}, record({"a": {"maximum": 3}, "b": string()})],
            "required": ["b"],
        },
        [{"a": 3, "b": ""}],
    ),
    "either": (
        record({"a": True, "b": True}, anyOf=[{"required": ["a"]}, {"required": ["b"]}]),
        [{"a": 1}, {"b": 1}, {"a": 1, "b": 1}],
    ),
    "exclusive": (
        {"oneOf": [closed(a=string()), closed(b=string()), {"const": 1}, {"const": 2}, string()]},
        [{"b": ""}, 2, "x"],
    ),
    "list": (
        {"anyOf": [closed(next={"$ref": "#"}), {"type": "null"}]},
        [None, {"next": {"next": None}}],
    ),
    "endless option": (
        record({"a": {"$ref": "#/$defs/a"}}, **{"$defs": {"a": closed(a={"$ref": "#/$defs/a"})}}),
        [{}],
    ),
}

PATTERNS = ["a", "^a", "b$", "^[ab]*$", "^(a|bc)+$", "^.{2}$", r"[^a]\d?", "^$|c", "^a{1,2}b?$"]
NAMES = ["a", "b", "ab", 'q"']


def random_value(random, depth=2):
    kind = random.randrange(7 if depth else 5)
    if kind == 5:
        return [random_value(random, depth - 1) for _ in range(random.randrange(4))]
    if kind == 6:
        names = random.sample(NAMES, random.randrange(3))
        return {name: random_value(random, depth - 1) for name in names}
    text = "".join(random.choices("abcé1", k=random.randrange(4)))
    return [None, True, random.randint(-12, 12), random.randint(-50, 50) * 2 / 8 + 0.125, text][
        kind
    ]


def random_schema(random, depth=2, is_root=True):
    """Keywords in any combination, whether or not that makes sense."""

    def part():
        if random.random() < 0.15 or depth == 0:
            return random.choice([True, False, {}, integer(), string()])
        return random_schema(random, depth - 1, is_root=False)

    def parts():
        return [part() for _ in range(random.randint(1, 3))]

    def inner():
        return {"$ref": "#"} if random.random() < 0.15 else part()

    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    makers = {
        "enum": lambda: [random_value(random) for _ in range(6)],
        "const": lambda: random_value(random),
        "pattern": lambda: random.choice(PATTERNS),
        "multipleOf": lambda: random.choice([2, 3, 0.5]),
        "items": inner,
        "prefixItems": parts,
        "properties": lambda: {name: inner() for name in random.sample(NAMES, 2)},
        "patternProperties": lambda: {random.choice(PATTERNS): part()},
        "additionalProperties": inner,
        "propertyNames": part,
        "required": lambda: random.sample(NAMES, random.randint(1, 2)),
        "minProperties": lambda: 1,
    }
    makers |= dict.fromkeys(["allOf", "anyOf", "oneOf"], parts)
    counts = ["minLength", "maxLength", "minItems", "maxItems", "maxProperties"]
    makers |= dict.fromkeys(counts, lambda: random.randrange(4))
    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    makers |= dict.fromkeys(bounds, lambda: random.randint(-48, 48) / random.choice([1, 4, 8]))
    keywords = random.sample(list(makers), random.randint(1, 7 if is_root else 4))
    schema = {keyword: makers[keyword]() for keyword in keywords}
    if random.random() < 0.7:
        schema["type"] = random.sample(types, random.randint(1, 3))
    return schema
