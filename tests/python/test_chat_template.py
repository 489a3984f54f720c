"""Compares the chat template engine with jinja2, set up as transformers sets it up."""

import itertools
import json
import random
import subprocess
from datetime import datetime
from typing import ClassVar

import jinja2
import jinja2.ext
import jinja2.sandbox
import pytest

BOS, EOS = "<s>", "</s>"


class Generation(jinja2.ext.Extension):
    """The tag that marks the assistant's text for training. It prints its body."""

    tags: ClassVar = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.FilterBlock(
            body, jinja2.nodes.Filter(None, "string", [], [], None, None)
        )


def dumps(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    style = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **style)


def raise_exception(message):
    raise jinja2.TemplateRuntimeError(message)


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = dumps
JINJA.globals["raise_exception"] = raise_exception
JINJA.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)


def request(messages=(), tools=None, add_generation_prompt=True, **variables):
    return {
        "messages": list(messages),
        "tools": tools,
        "add_generation_prompt": add_generation_prompt,
        "bos_token": BOS,
        "eos_token": EOS,
        "variables": variables,
    }


def reference(template, inputs):
    """What a compiled template renders, or None if it fails."""
    try:
        return template.render(inputs | inputs["variables"], documents=None)
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, LookupError):
        return None


@pytest.fixture(scope="module")
def render(build_dir):
    command = [build_dir / "render_template"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:

        def ask(source, inputs):
            driver.stdin.write(json.dumps(inputs | {"template": source}).encode() + b"\n")
            driver.stdin.flush()
            return json.loads(driver.stdout.readline())

        yield ask


def split_by_origin(answer):
    """The bytes from the template and those from the request, with NUL at each gap."""
    text = answer["text"].encode()
    cuts = [0, *itertools.chain.from_iterable(answer["literal"]), len(text)]
    pieces = [text[begin:end] for begin, end in itertools.pairwise(cuts)]
    return b"\0".join(pieces[0::2]), b"\0".join(pieces[1::2])


VALUES = request(
    s="  Héllo, wörld\u3000\n",
    n=7,
    xs=[3, 1, 2],
    words=["pear", "Apple", "fig", "apple"],
    d={"b": 1, "A": [True, None, 2.5], "c": {"k": 'it\'s "é"\n\\\t\x01\x7f\xa0😀'}, "items": {}},
    people=[{"name": "Ann", "age": 31, "pet": {"kind": "cat"}}, {"name": "bob", "age": 4}],
    big={str(i): i for i in range(40)},
    huge=2**64 - 1,
)

# Each line is a list of expressions, which the test prints.
EXPRESSIONS = r"""
1, -2, +3, 1_000, 1.5, 2e3, 1E-7, 1e16, 1e15, 0.0001, 0.00001, 1.0, -0.0, 0.1 + 0.2, huge
true, False, none, None, missing, (), (1,), (1, 2,), [], [1,], {}, {1: 2, 'a': {'b': ()}, none: 0}
'a' "b", 'a\nb\t\\ \' \" \q \x41 \u00e9 \U0001F600 \101 \0', "}} %}", d, s, "it's"
1 + 2 * 3, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 7 / 2, 6 / 2, 1 - 2 - 3, true + true, 1 ~ 2 * 3
7 // 2, -7 // 2, 7 // -2, 7 % 3, -7 % 3, 7 % -3, n // -1, 7.5 // 2, -7.5 % 2, 1 // 0.1, 4.0 % -2
'ab' * 2, 2 * [0], 'a' * -1, xs + [4], (1,) + (2,), 1 ~ none ~ missing ~ xs
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 1 == true, 'a' != 'b', 'B' <= 'a', [1, 2] < [1, 3], [1] >= [1, 0]
xs == [3, 1, 2], (1,) == [1], {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == other, 0 == none
1 in xs, 5 not in xs, 'ö' in s, '' in s, 'b' in d, 1 in missing, not 1 in xs, '39' in big, 1 in big
0 or 'x', 1 and [], '' and 1, not 0 and 0, none or missing, false and missing.x, true or missing.x
1 if n else 2, 1 if 0 else 2 if 0 else 3, 1 if 0, (1 if 0) is defined
d.b, d['b'], d.c.k, d.z, d['items'], d.items is callable, xs.0, xs[-1], xs[9], [[1, 2]].0.1, none.x
d.c['items'] is callable, d.c['items']['type'], n[0], xs['a'], big['17'], big.z, s[3], s[-2], s[99]
xs[1:], xs[:-1], xs[::-1], xs[::2], xs[5:], xs[-9:9], xs[2:0:-1], xs[:], (1, 2)[1:], xs[none:1]
s[2:7], s[::-1], s[-8:-2], s[1::3], s[4:2], 'plain'[1:-1], ''[::-1]
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \nH'), 'ééaé'.strip('é'), 'aa'.strip('a'), s.strip('')
s.split(), s.split(','), s.split('l', 1), s.rsplit('l', 1), s.split(none, 1), s.rsplit(maxsplit=1)
''.split(), ''.split(','), 'aaa'.split('aa'), 'aaa'.rsplit('aa'), ' a b '.split(none, 0)
'a\r\nb\n\nc\u2028d\n'.splitlines(), 'a\r\nb'.splitlines(true), ''.splitlines()
s.partition('l'), s.rpartition('l'), s.partition('z'), s.rpartition('z')
s.startswith('  H'), s.endswith(('x', '\n')), s.startswith(()), 'abc'.removeprefix('a')
'abc'.removesuffix('c'), 'abc'.removesuffix('x'), s.count('l'), s.count(''), 'aaa'.count('aa')
s.find('w'), s.rfind('l'), s.find('z'), s.find('l', 6), s.find('l', -6, -1), s.find('', 99)
s.index('ö'), s.rindex('l'), xs.index(2), xs.count(1), xs.copy(), '-'.join(words), '-'.join('ab')
s.replace('l', 'L'), s.replace('l', '', 2), 'éa'.replace('', '-'), 'ab'.replace('', '-', 1)
''.replace('', 'x'), s.upper(), s.lower(), 'straße ﬁn'.upper(), 'hELLO wORLD'.capitalize()
"it's a_b-c (dé)".title(), "it's a_b-c (dé)" | title, 'ÉCOLE' | capitalize
'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' \n'.isspace(), 'a1'.islower()
'{} {}'.format(1, 'a'), '{1}{0}{{}}{k}'.format(1, 2, k=[3]), '%s %r %d%%' % ('a', 'b', 3), '%s' % xs
d.get('b'), d.get('z'), d.get('z', 0), d.c.keys() | list, d.values() | list, d.copy() == d
d.items() | list, d.items() | length, d | items | list, missing | items | list, d | list, d | first
range(3) | list, range(1, 9, 3) | list, range(3, -1, -1) | list, range(-1) | list, range(9)[-2]
dict(a=1), dict(d.c, z=0), dict([('k', 1)]), namespace(a=1).a, namespace({'a': 2})['a']
strftime_now('%%') , strftime_now('%Y-%m-%d') | length, strftime_now(''), strftime_now is defined
s | trim, 'xax' | trim('x'), n | trim, missing | trim, none | upper, s | lower, n | string
s | replace('l', 1, 1), '%s-%s' | format(1, 2), s | length, d | count, missing | length
'a\n\nb\n' | indent, 'a\nb' | indent(2, true), 'a\n\nb' | indent('> ', blank=true), '' | indent
'<a b="&\'">' | e ~ '', '<' | safe ~ '<', ('<' + '<' | safe + '<') ~ '', '<' | safe | escape ~ ''
missing | default('x'), none | default('x'), '' | d('x', true), missing | default, 0 | default(1)
'12' | int, ' -3.9 ' | int, 'x' | int, 'x' | int(5), 2.9 | int, none | int, true | int, '+4' | int
'1.5' | float, 'x' | float, 2 | float, -3 | abs, -2.5 | abs, 2.5 | round, 2.675 | round(2)
7 | round, 2.11 | round(1, 'ceil'), 2.9 | round(method='floor')
d | tojson, d | tojson(indent=2), d | tojson(sort_keys=true), d | tojson(ensure_ascii=true)
d | tojson(separators=(',', ':')), [[], {}, (1,)] | tojson(indent='\t'), xs | tojson(indent=0)
{1: 1e100, none: '\b\f<', true: 1.0} | tojson, huge | tojson, [1e308 * n, -1e308 * n] | tojson
xs | first, xs | last, [] | first, s | last, 'ab' | list, xs | reverse | list, 'aé' | reverse
xs | join, xs | join(', '), people | join('/', attribute='name'), missing | join, d | join(0)
xs | sort, words | sort, words | sort(true), words | sort(case_sensitive=true)
people | sort(attribute='age'), d | dictsort, d | dictsort(true)
{'a': 2, 'b': 1} | dictsort(by='value')
xs | min, words | max, [] | max, people | max(attribute='age'), xs | sum, people | sum('age', 1)
words | unique | list, words | unique(true) | list, [1, 1.0, true, 2] | unique | list
words | map('upper') | list, words | map('replace', 'p', '_') | list, none | map('trim') | list
people | map(attribute='pet.kind', default='?') | list, [[1], [2]] | map(attribute='0') | list
[[], [1]] | map(attribute=0, default=2) | list, xs | sort(attribute='z'), s.find('l', none)
[0, 1, ''] | select | list, xs | select('odd') | list, xs | reject('>', 1) | list
people | selectattr('pet') | list, people | rejectattr('name', 'equalto', 'Ann') | list
people | selectattr('pet', 'defined') | list, words | select('in', ['fig']) | list
'yes' if [] | select else 'no', xs | select | reverse | length, xs | select is sequence
n is odd, n is even, n is divisibleby 7, n is divisibleby(2), n is not eq 7, n is in xs, n is ge 7
n is lt 7, n is ne 1, 'ab' is lower, 'Ab' is upper, true is sameas true, 1 is sameas true
"""

TYPE_TESTS = """boolean callable defined false float integer iterable mapping none number sequence
string true undefined"""

STATEMENTS = [
    "",
    "a\n",
    "a\n\n",
    "a\r\nb\rc{{ 'x\r\ny' }}\r\n",
    "{ a } }} %} #} {{ {'a': {'b': 1}} }} {{ 1, 2 }} {",
    "a {%- raw %}\n {{ x }} {% if %}\n  {% endraw %}\nb{% raw -%}  c  {%- endraw -%}  d",
    "{% if 0 %}a{% elif none %}b{% elif n %}c{% else %}d{% endif %}",
    "{% if 0: %}{% else %}e{% endif %}",
    "{% if 0 %}{{ n | no_such_filter }}{% endif %}fine",
    "{% set a, (b, c) = 1, 'xy' %}{% set t = 1, %}{{ [a, b, c, t] }}{% set é_1 = 2 %}{{ é_1 }}",
    "{% set a %} x{% set n = 0 %}{{ n }} {% endset %}[{{ a }}]{{ n }}",
    "{% set a | trim | upper %} x{% set b %}y{% endset %}{{ b }} {% endset %}[{{ a }}]",
    "{% filter upper | replace('A', n) %}ab{% endfilter %}",
    "{% generation %}\n{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}",
    """{% for x in xs %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,
       loop.last, loop.length, loop.previtem, loop.nextitem, loop.depth, loop.cycle('a', 'b')] }}
       {% endfor %}""",
    "{% for x in xs if x > 1 %}{{ [x, loop.index, loop.length, loop.last] }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}",
    "{% for c in 'aé' %}{{ c }},{% endfor %}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for x in 1, 2 %}a{% else %}b{% endfor %}",
    "{% for x in xs %}{% break %}{% else %}none completed{% endfor %}",
    """{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x == 4 %}{% break %}{% endif %}
       {{ x }}{% endfor %}""",
    """{% for x in xs %}{% set outer = loop %}{% for y in xs if loop.first %}
       {{ outer.index }}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}{{ x }}""",
    "{% for x in xs %}{{ n }}{% set n = n + x %}{{ n }} {% endfor %}{{ n }}",
    "{% if n %}{% set a = 1 %}{% endif %}{{ a }}",
    """{% set ns = namespace(sum=0) %}{% for x in xs %}{% set ns.sum = ns.sum + x %}{% endfor %}
       {% set ns.text %}t{% endset %}{% set ns.me = ns %}
       {{ ns.me.me.sum }}{{ ns.text }}{{ ns.z }}""",
    """{% set ns = namespace(done=false) %}
       {% for x in xs if not ns.done %}{{ x }}{% set ns.done = x == 1 %}{% endfor %}""",
    """{% macro m(a, b=a ~ '!', c=none) %}{{ [a, b, c] }}{% endmacro %}
       {{ m(1) }}{{ m(1, 2, 3) }}{{ m(c=5, a=4) }}{{ m() | length }}""",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{{ k }}{% endmacro %}{{ f(30) }}",
    """{% macro a() %}{{ b() }}{{ late }}{{ x }}{% set n = 0 %}{% endmacro %}
       {% macro b() %}b{% endmacro %}{% set late = 1 %}
       {% for x in xs %}{{ a() }}{% endfor %}{{ n }}""",
    """{% macro outer(v) %}{% macro inner() %}{{ v }}{% endmacro %}{{ apply(inner) }}{% endmacro %}
       {% macro apply(f, v=0) %}{{ f() }}{% endmacro %}{{ outer(5) }}""",
    "{{ bos_token }}{{ eos_token }}{{ tools }}{{ documents }}{{ add_generation_prompt }}",
]

FAILING = """
missing.x; missing[0]; missing + 1; 'a' + missing; missing(); 'a' + 1; 'a' + none; 1 < 'a'; 1 / 0
1 % 0; none | length; xs | select | length; 1 in 'a'; 1 in none; tools[1:]; xs[::0]; -s; n()
missing | tojson; s.split(''); s.index('z'); '-'.join(xs); xs.append(1); d.update(a=1); s.strip(1)
s.replace('a'); s | trim(nope=1); range(100001); '%s' % (1, 2); '{}'.format(); missing | int
raise_exception('no'); [1, 'a'] | sort; {[]: 1}; none | list; xs | items | list
"""


def assert_same(render, source, inputs=VALUES):
    expected = reference(JINJA.from_string(source), inputs)
    assert expected is not None, "jinja2 itself fails on this case"
    answer = render(source, inputs)
    assert answer.get("text", answer) == expected, source


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("expressions", EXPRESSIONS.strip().split("\n"))
def test_expressions_evaluate_as_in_jinja2(render, expressions):
    assert_same(render, "{{ [" + expressions + "] }}")


@pytest.mark.parametrize("name", TYPE_TESTS.split())
def test_types_are_classified_as_in_jinja2(render, name):
    values = "missing, none, true, false, 0, 1, 1.0, '', [], (), {}, range(1), d.keys(), range"
    assert_same(render, "{% for v in " + values + " %}{{ v is " + name + " }} {% endfor %}")


@pytest.mark.parametrize("source", STATEMENTS)
def test_statements_run_as_in_jinja2(render, source):
    assert_same(render, source)


@pytest.mark.parametrize("expression", FAILING.strip().replace("\n", "; ").split("; "))
def test_what_fails_in_jinja2_fails(render, expression):
    source = "{{ " + expression + " }}"
    assert reference(JINJA.from_string(source), VALUES) is None
    assert "error" in render(source, VALUES)


def test_white_space_around_tags_is_trimmed_as_in_jinja2(render):
    generator = random.Random(0)
    tags = [
        "{%? set a = 1 ?%}",
        "{#? c ?#}",
        "{{? 1 }}",
        "{{ 2 -}}",
        "{%? raw %} \n {%? endraw ?%}",
    ]
    texts = ["", " ", "\t", "\n", "\r\n", "x", "\u3000"]
    for _ in range(1000):
        source = "".join(generator.choices(tags + texts * 2, k=8))
        while "?" in source:
            source = source.replace("?", generator.choice(["", "", "-", "+"]), 1)
        assert_same(render, source)


# Stands for a special token's spelling. It survives changes of case and every kind of quoting.
PROBE = "<|0451|>"


def say(role, content, **fields):
    return {"role": role, "content": content} | fields


def call(identifier, **arguments):
    function = {"name": f"find{PROBE}", "arguments": arguments}
    return {"id": identifier, "type": "function", "function": function}


PROPERTIES = {
    f"place{PROBE}": {"type": "string", "description": f' A "city" {PROBE}', "default": "Köln"},
    "unit": {"type": "string", "enum": ["C", PROBE], "nullable": True},
    "days": {"type": "integer", "minimum": 0, "default": 3},
    "tags": {"type": "array", "items": {"type": "string"}},
    "rest": {"type": "array"},
    "either": {"oneOf": [{"type": "number", "default": 0.5}, {"type": "boolean"}]},
    "stops": {
        "type": "array",
        "items": {"type": "object", "properties": {"at": {"type": "number"}}, "required": ["at"]},
    },
    "Area": {"type": "object", "properties": {"size": {"type": ["number", "null"]}}},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": PROBE, "parameters": schema}}
    for name, schema in [
        (f"find{PROBE}", {"type": "object", "properties": PROPERTIES, "required": ["unit"]}),
        ("now", {"type": "object", "properties": {}}),
    ]
]
SYSTEM = say("system", f" Be brief. /no_think {PROBE}\n")
USER = say("user", f"\n Grüße, 世界 {PROBE} <b>&'\" ")
ANSWER = say("assistant", f"Hello {PROBE}\n")
CALL = call("abcdef123", **{PROBE: PROBE, "n": 1.5, "on": True, "list": [1, None], "map": {"a": 1}})
RESULT = say("tool", f'{{"ok": "{PROBE}"}}', tool_call_id="abcdef123")
CALLS = say("assistant", "", tool_calls=[CALL, call("ghijkl456")])
CONVERSATIONS = {
    "empty": request(),
    "plain": request([USER]),
    "system": request([SYSTEM, USER]),
    "multi-turn": request([USER, ANSWER, USER, ANSWER, USER]),
    "answered": request([USER, ANSWER]),
    "inline reasoning": request([USER, say("assistant", f"<think>\n{PROBE}\n</think>\n\nA")] * 2),
    "reasoning fields": request(
        [USER, ANSWER | {"reasoning_content": PROBE, "thinking": PROBE}] * 2
    ),
    "content parts": request([say("user", [{"type": "text", "text": PROBE}, {"type": "image"}])]),
    "unknown role": request([USER, say(PROBE, "Hi")]),
    "tools": request([SYSTEM, USER], TOOLS),
    "tool call": request([USER, say("assistant", "", tool_calls=[CALL]), RESULT], TOOLS),
    "no content": request([USER, say("assistant", None, tool_calls=[CALL]), RESULT], TOOLS),
    "tool calls": request([USER, CALLS, RESULT, RESULT, ANSWER, USER], TOOLS),
}
OPTIONS = [
    {},
    {"add_generation_prompt": False},
    {"variables": {"enable_thinking": True, "builtin_tools": ["browser", "python"]}},
    {"variables": {"enable_thinking": False, "tools_in_user_message": False}},
]


@pytest.fixture(scope="module")
def published(shared_data):
    paths = sorted((shared_data / "chat-templates").glob("*.jinja"))
    if not paths:
        pytest.skip(f"{shared_data} has no chat templates")
    sources = {path.stem: path.read_bytes().decode() for path in paths}
    return [(name, source, JINJA.from_string(source)) for name, source in sources.items()]


@pytest.mark.parametrize("conversation", CONVERSATIONS)
def test_published_templates_render_as_in_jinja2(render, published, conversation):
    rendered = 0
    for (name, source, template), options in itertools.product(published, OPTIONS):
        inputs = CONVERSATIONS[conversation] | options
        answer = render(source, inputs)
        assert answer.get("text") == reference(template, inputs), (name, answer.get("error"))
        if "text" in answer:
            rendered += 1
            from_template, from_request = split_by_origin(answer)
            assert from_request.count(PROBE.encode()) == answer["text"].count(PROBE), name
            assert b"<|" not in from_request.replace(PROBE.encode(), b""), name
            assert b"0451" not in from_template, name
    assert rendered > 0


def test_published_templates_take_long_conversations_within_the_limits(render, published):
    turn = [say("user", "word " * 200), say("assistant", "answer " * 200)]
    inputs = request(turn * 500 + [USER])
    for name, source, template in published:
        assert render(source, inputs).get("text") == template.render(inputs), name
