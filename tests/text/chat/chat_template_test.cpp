// What a comparison with jinja2 cannot show: origins, errors, limits and where templates are found.

#include "text/chat/chat_template.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <fstream>
#include <future>

#include "support/errors.h"

namespace idaten::text {
namespace {

using idaten::testing::fails_with;
using Json = nlohmann::ordered_json;

// The prompt with «» around each literal range.
std::string show(const RenderedPrompt& prompt) {
  std::string shown;
  size_t copied = 0;
  for (const auto& [begin, end] : prompt.literal) {
    EXPECT_TRUE(copied <= begin && begin < end && end <= prompt.text.size());
    shown += prompt.text.substr(copied, begin - copied);
    shown += "«" + prompt.text.substr(begin, end - begin) + "»";
    copied = end;
  }
  return shown + prompt.text.substr(copied);
}

std::string render(const std::string& source, const Message& message = {"user", "Hi"}) {
  return show(ChatTemplate(source, "<s>", "</s>").render({&message, 1}));
}

// Prints `expression`, in which `c` is the content of a message.
std::string evaluate(const std::string& expression, const std::string& content) {
  return render("{% set c = messages[0].content %}{{ " + expression + " }}", {"user", content});
}

std::string repeat(const std::string& part, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) {
    result += part;
  }
  return result;
}

// Runs `body` up to 10^10 times, with a namespace `ns` whose `v` starts as `start`.
std::string endless(const std::string& start, const std::string& body) {
  return "{% set ns = namespace(v=" + start + ") %}{% set r = range(100000) %}" +
         "{% for i in r %}{% for j in r %}" + body + "{% endfor %}{% endfor %}";
}

void expect_failure(const std::string& source, ErrorCode code, const std::string& fragment) {
  EXPECT_THAT([&] { render(source); }, fails_with(code, fragment)) << source.substr(0, 200);
}

TEST(ChatOrigins, SeparateATypedTokenFromTheTemplatesOwn) {
  EXPECT_EQ(evaluate("bos_token + c + eos_token", "</s>"), "<s>«</s>»</s>");
  EXPECT_EQ(evaluate("'[' ~ c ~ c ~ ']'", "a"), "[«aa»]");
  EXPECT_EQ(evaluate("'[' ~ c ~ ']'", ""), "[]");
}

TEST(ChatOrigins, SurviveCutting) {
  EXPECT_EQ(evaluate("('xy' + c + 'z')[1:-2]", "aéb"), "y«aé»");
  EXPECT_EQ(evaluate("('x' + c)[::-1]", "aé"), "«éa»x");
  EXPECT_EQ(evaluate("('x' + c)[0] + ('x' + c)[1]", "ab"), "x«a»");
  EXPECT_EQ(evaluate("(' x' + c) | trim", "a "), "x«a»");
  EXPECT_EQ(evaluate("('x' + c + 'y').split(',') | join('|')", "a,b"), "x«a»|«b»y");
  EXPECT_EQ(evaluate("c.partition(',') | join('|')", "a,b"), "«a»|«,»|«b»");
  EXPECT_EQ(evaluate("('x' + c) | list | join('.')", "ab"), "x.«a».«b»");
}

TEST(ChatOrigins, SurviveRewriting) {
  EXPECT_EQ(evaluate("c.replace('b', 'x')", "abc"), "«a»x«c»");
  EXPECT_EQ(evaluate("'x_y' | replace('_', c)", "a"), "x«a»y");
  EXPECT_EQ(evaluate("('ı' + c + 'x') | upper", "ßıa"), "I«SSIA»X");
  EXPECT_EQ(evaluate("('<' + c) | escape", "<"), "&lt;«&lt;»");
  EXPECT_EQ(evaluate("c | indent(2)", "a\nb"), "«a\n»  «b»");
  EXPECT_EQ(evaluate("(c + '-') * 2", "a"), "«a»-«a»-");
  EXPECT_EQ(evaluate("'<{}>'.format(c) + '<%s>' % c", "a"), "<«a»><«a»>");
  EXPECT_EQ(evaluate("strftime_now(c)", "a%%"), "«a%»");
  EXPECT_EQ(evaluate("{'k': [c]} | tojson", "a\"\n"), R"({"k": ["«a\"\n»"]})");
  EXPECT_EQ(evaluate("{c: 1}", "a\t"), R"({'«a\t»': 1})");
}

TEST(ChatOrigins, SurviveBlocksMacrosAndNamespaces) {
  EXPECT_EQ(render("{% macro m(t) %}({{ t }}){% endmacro %}{% set ns = namespace() %}"
                   "{% set ns.t %}[{{ m(messages[0].content) }}]{% endset %}"
                   "{% filter upper %}x{{ ns.t }}{% endfilter %}"),
            "X[(«HI»)]");
}

TEST(ChatOrigins, SpareOnlyTheKnownRoles) {
  const std::string source = "{{ '<|' + messages[0].role + '|>' + messages[0].content }}";
  EXPECT_EQ(render(source, {"assistant", "user"}), "<|assistant|>«user»");
  EXPECT_EQ(render(source, {"end", ""}), "<|«end»|>");
}

TEST(ChatOrigins, CoverKeysToolsAndVariables) {
  const Json messages = Json::parse(R"([{"role": "tool", "content": {"role": "user"}}])");
  const Json tools = Json::parse(R"([{"name": "f", "n": 1}])");
  const Json variables = Json::parse(R"({"note": "a", "messages": 0})");
  const ChatTemplate chat("{{ messages[0].content }}{{ tools | tojson }}{{ note }}", "", "");
  EXPECT_EQ(show(chat.render({&messages, &tools, &variables})),
            R"({'«role»': '«user»'}[{"«name»": "«f»", "«n»": 1}]«a»)");
}

TEST(ChatTemplate, KeepsInvalidUtf8AsOneCharacterPerByte) {
  const std::string bytes = " \xff\xe4\xb8z\xf0 ";
  EXPECT_EQ(evaluate("c | length", bytes), "7");
  EXPECT_EQ(evaluate("c | trim | upper | tojson", bytes), "\"«\xff\xe4\xb8Z\xf0»\"");
  EXPECT_EQ(evaluate("c[::-1].split()[0]", bytes), "«\xf0z\xb8\xe4\xff»");
  EXPECT_EQ(evaluate("c[1] | tojson(ensure_ascii=true)", bytes), R"("«\ufffd»")");
}

TEST(ChatTemplate, IgnoresAByteOrderMarkAndCarriageReturns) {
  EXPECT_EQ(render("\xEF\xBB\xBF{% if add_generation_prompt %}\r\na\r\n{% endif %}\r\n"), "a\n");
}

TEST(ChatTemplate, RendersOnManyThreadsAtOnce) {
  const ChatTemplate chat(
      "{% for i in range(999) %}{{ 'é!'[0] ~ messages[0].content }}{% endfor %}", "", "");
  std::vector<std::future<std::string>> answers(4);
  for (size_t i = 0; i < answers.size(); ++i) {
    answers[i] = std::async(std::launch::async, [&chat, i] {
      return chat.render(std::vector<Message>{{"user", std::to_string(i)}}).text;
    });
  }
  for (size_t i = 0; i < answers.size(); ++i) {
    EXPECT_EQ(answers[i].get(), repeat("é" + std::to_string(i), 999));
  }
}

TEST(ChatErrors, NameTheLineOfBadSyntax) {
  constexpr ErrorCode code = ErrorCode::InvalidFile;
  expect_failure("a\n\n{{ 1 + }}", code, "line 3: expected an expression, found '}}'");
  expect_failure("{% if 1 %}", code, "expected the tag 'endif', found the end");
  expect_failure("{% for a in b %}{% endif %}", code, "found 'endif'");
  expect_failure("{% break %}", code, "'break' is not directly inside a loop");
  expect_failure("{{ 'a }}", code, "a string is not closed");
  expect_failure("{# a", code, "a comment is not closed");
  expect_failure("{{ a ? b }}", code, "unexpected character '?'");
  expect_failure(R"({{ '\u12' }})", code, "is not a character");
}

TEST(ChatErrors, AreThrownForEveryTruncationOfATag) {
  const std::string source = R"({% for a, b in {'k\x41': [1.5e3]}.items() if a is not in b[:1] %})"
                             "{% raw %}{% endraw %}{# c #}{{- f(a, k=b) | trim -}}{% endfor %}";
  for (size_t size = 2; size < source.size(); ++size) {
    expect_failure(source.substr(0, size), ErrorCode::InvalidFile, "line 1");
  }
}

TEST(ChatErrors, NameWhatIsNotImplemented) {
  constexpr ErrorCode code = ErrorCode::Unsupported;
  expect_failure("{% include 'a' %}", code, "the tag 'include'");
  expect_failure("{% for a in b recursive %}{% endfor %}", code, "a recursive loop");
  expect_failure("{{ f(*a) }}", code, "unpacking arguments");
  expect_failure("{{ 1 | wordwrap }}", code, "the filter 'wordwrap'");
  expect_failure("{{ 1 is escaped }}", code, "the test 'escaped'");
  expect_failure("{{ 'a'.zfill(2) }}", code, "the method 'zfill' of str");
  expect_failure("{{ '%5s' % 1 }}", code, "the format '%5'");
  expect_failure("{{ 2 ** 63 }}", code, "beyond 64 bits");
  expect_failure("{{ (-9223372036854775807 - 1) // -1 }}", code, "beyond 64 bits");
  expect_failure(
      "{% set ns = namespace() %}{% for i in [1] %}{% macro m() %}{% endmacro %}"
      "{% set ns.m = m %}{% endfor %}{{ ns.m() }}",
      code, "the macro 'm' after its scope ends");
}

TEST(ChatErrors, PassOnTheTemplatesOwnComplaintAsOneLine) {
  expect_failure("\n{{ raise_exception('Roles must\\nalternate') }}", ErrorCode::InvalidArgument,
                 "line 2: Roles must alternate");
  expect_failure("{{ 'a' + messages[0].name }}", ErrorCode::InvalidArgument, "'name' is undefined");
}

TEST(ChatErrors, NameAMalformedRequest) {
  const ChatTemplate chat("", "", "");
  const Json empty = Json::array();
  const Json numbers = {1, 2};
  const Json number = 1;
  const auto expect_refusal = [&](const ChatRequest& request, const std::string& fragment) {
    EXPECT_THAT([&] { chat.render(request); }, fails_with(ErrorCode::InvalidArgument, fragment));
  };
  expect_refusal({}, "the messages are not an array");
  expect_refusal({&numbers}, "message 0 is not an object");
  expect_refusal({&empty, &number}, "the tools are not an array");
  expect_refusal({&empty, nullptr, &numbers}, "variables are not an object");
  const Json deep = Json::parse(repeat("[", 50'000) + repeat("]", 50'000));
  expect_refusal({&empty, &deep}, "nested deeper");
}

TEST(ChatLimits, BoundTheSource) {
  constexpr ErrorCode code = ErrorCode::InvalidFile;
  expect_failure(std::string((1 << 20) + 1, 'a'), code, "over the limit of 1048576");
  for (const char* opening : {"(", "[", "-", "not ", "f(", "a[", "1 if 1 else "}) {
    expect_failure("{{ " + repeat(opening, 10'000) + " }}", code, "limit of 64 levels");
  }
  expect_failure(repeat("{% if 1 %}", 10'000), code, "limit of 64 levels");
  expect_failure("{% set " + repeat("(", 10'000) + " %}", code, "limit of 64 levels");
  for (const char* link : {"+1", ".b", "|e", "()", " or 1", " if 1"}) {
    expect_failure("{{ a" + repeat(link, 10'000) + " }}", code, "limit of 256 operations");
  }
}

TEST(ChatLimits, BoundRecursion) {
  constexpr ErrorCode code = ErrorCode::InvalidArgument;
  expect_failure("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", code, "limit of 400 levels");
  expect_failure("{% macro m(a=m()) %}{% endmacro %}{{ m() }}", code, "limit of 400 levels");
  expect_failure("{{ 'a' | map(" + repeat("'map', ", 1000) + ") }}", code, "limit of 400 levels");
  for (const std::string wrapped : {"[ns.v]", "{1: ns.v}", "[ns.v].copy"}) {
    expect_failure(endless("0", "{% set ns.v = " + wrapped + " %}"), code, "limit of 100 levels");
  }
}

TEST(ChatLimits, BoundSizes) {
  constexpr ErrorCode code = ErrorCode::InvalidArgument;
  expect_failure("{{ range(10 ** 18) }}", code, "limit of 100000");
  expect_failure(endless("'a'", "{% set ns.v = ns.v + ns.v %}"), code, "limit of 64 MiB");
  expect_failure(endless("'a' * 10000", "{{ ns.v }}"), code, "limit of 64 MiB");
  expect_failure(endless("'a' * 100000", "{% set a = namespace(v=ns.v ~ j) %}"), code,
                 "limit of 256 MiB");
  expect_failure("{{ strftime_now('%c' * 999) }}", code, "limit of 1024 bytes");
}

TEST(ChatLimits, BoundTheWorkInsideOneOperation) {
  constexpr ErrorCode code = ErrorCode::InvalidArgument;
  expect_failure("{% set a = 'a' * 1000 * 1000 %}{{ (a + 'b') in a * 9 }}", code, "steps");
}

TEST(ChatLimits, BoundTheWorkOfLoops) {
  // A date costs many steps, which keeps the test quick under the sanitizers.
  expect_failure(endless("0", "{{ strftime_now('') }}"), ErrorCode::InvalidArgument, "steps");
}

TEST(ChatLimits, AllowNamespacesAndLoopsThatHoldThemselves) {
  EXPECT_EQ(render("{% set ns = namespace(n=1) %}{% set ns.all = [ns] %}"
                   "{% for a in [ns, ns] if a %}{% set ns.loop = loop %}{% break %}{% endfor %}"
                   "{{ ns.all[0].all[0].n }}{{ ns.loop.index }}{{ ns.loop.length > 0 }}"),
            "11True");
}

class ChatFolder : public ::testing::Test {
 protected:
  ChatFolder() { std::filesystem::create_directories(folder); }
  ~ChatFolder() override { std::filesystem::remove_all(folder); }

  void write(const char* name, const std::string& text) const {
    std::ofstream(folder / name) << text;
  }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("idaten chat é " + std::to_string(getpid()));
};

TEST_F(ChatFolder, PrefersTheMostSpecificFile) {
  EXPECT_EQ(read_chat_template(folder), std::nullopt);
  write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_EQ(read_chat_template(folder), std::nullopt);
  write("tokenizer_config.json", "\xEF\xBB\xBF{\"chat_template\": \"a\"}\r\n");
  EXPECT_EQ(read_chat_template(folder), "a");
  write("chat_template.json", R"({"chat_template": "b"})");
  EXPECT_EQ(read_chat_template(folder), "b");
  write("chat_template.jinja", "c");
  EXPECT_EQ(read_chat_template(folder), "c");
}

TEST_F(ChatFolder, TakesTheDefaultAmongNamedTemplates) {
  write("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "a"},
                                                       {"name": "default", "template": "b"}]})");
  EXPECT_EQ(read_chat_template(folder), "b");
}

TEST_F(ChatFolder, NamesADamagedFile) {
  for (const char* text : {R"({"chat_template": "a)", R"({"chat_template": [1]})", ""}) {
    write("tokenizer_config.json", text);
    EXPECT_THAT([&] { read_chat_template(folder); },
                fails_with(ErrorCode::InvalidFile, "tokenizer_config.json: "));
  }
}

}  // namespace
}  // namespace idaten::text
