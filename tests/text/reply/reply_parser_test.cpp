#include "text/reply/reply_parser.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "text/reply/call_syntax.h"
#include "text/reply/tool_set.h"

namespace idaten::text {
namespace {

using Kind = ReplyEvent::Kind;

ReplyFormat with_calls(std::string_view syntax, Reasoning reasoning = Reasoning::Optional) {
  static const auto tools = std::make_shared<const ToolSet>(nlohmann::ordered_json::parse(R"([
    {"function": {"name": "get"}},
    {"function": {"name": "get_all", "parameters": {
      "$defs": {"count": {"type": "integer"}, "loop": {"$ref": "#/$defs/loop"}},
      "properties": {
        "s": {"type": "string"}, "n": {"$ref": "#/$defs/count"}, "b": {"type": "boolean"},
        "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "list": {"type": "array"},
        "either": {"type": ["integer", "string"]}, "loop": {"$ref": "#/$defs/loop"}}}}}])"));
  return {.reasoning = reasoning,
          .calls = &*std::ranges::find(call_syntaxes(), syntax, &CallSyntax::name),
          .tools = tools,
          .thoughts = syntax == "Harmony"   ? &harmony::analysis
                      : syntax == "Gemma 4" ? &gemma_thoughts
                                            : &think_tags};
}

// Each run of one kind gets a label: «R» for reasoning, «C» for content, «0» for a name and «=».
class Transcript {
 public:
  explicit Transcript(const ReplyFormat& format) : parser_(format) {}

  const std::string& push(std::string_view text) { return add(parser_.push(text)); }
  const std::string& finish() { return add(parser_.finish()); }

 private:
  const std::string& add(const std::vector<ReplyEvent>& events) {
    for (const auto& [kind, text, index] : events) {
      EXPECT_FALSE(text.empty());
      const std::string label = kind == Kind::Reasoning   ? "R"
                                : kind == Kind::Content   ? "C"
                                : kind == Kind::CallStart ? std::to_string(index)
                                                          : "=";
      if (std::exchange(label_, label) != label) {
        text_.append("«").append(label).append("»");
      }
      text_ += text;
    }
    return text_;
  }

  ReplyParser parser_;
  std::string label_;
  std::string text_;
};

std::string parse_in_pieces(const ReplyFormat& format, std::string_view text, size_t first,
                            size_t others) {
  Transcript transcript(format);
  transcript.push(text.substr(0, first));
  for (size_t at = first; at < text.size(); at += others) {
    transcript.push(text.substr(at, others));
  }
  return transcript.finish();
}

// Also checks that no cut changes the result.
std::string parse(const ReplyFormat& format, std::string_view text) {
  std::string whole = parse_in_pieces(format, text, text.size(), 1);
  EXPECT_EQ(parse_in_pieces(format, text, 0, 1), whole) << text;
  for (size_t cut = 1; cut < text.size(); ++cut) {
    EXPECT_EQ(parse_in_pieces(format, text, cut, text.size()), whole) << cut << ": " << text;
  }
  return whole;
}

const std::string call = "<tool_call>\n{\"name\": \"get\", \"arguments\": {}}\n</tool_call>";

std::string tagged(std::string_view key, std::string_view value) {
  return parse(with_calls("Qwen3-Coder"),
               "<tool_call>\n<function=get_all>\n<parameter=" + std::string(key) + ">\n" +
                   std::string(value) + "\n</parameter>\n</function>\n</tool_call>");
}

TEST(ReplyParser, LeavesAPlainReplyAlone) {
  const std::string text = " \n<think>a</think> " + call + "\n";
  EXPECT_EQ(parse({}, text), "«C»" + text);
}

TEST(ReplyParser, TakesReasoningFromTheStartOnly) {
  const ReplyFormat format = {Reasoning::Optional};
  EXPECT_EQ(parse(format, "\n<think>\na <\n\nb\n</think>\n\n  c\n"), "«R»a <\n\nb«C»  c\n");
  EXPECT_EQ(parse(format, "<think>\n\n</think>\n\nc"), "«C»c");
  EXPECT_EQ(parse(format, " a<think>b</think>"), "«C» a<think>b</think>");
  EXPECT_EQ(parse(format, " <thin"), "«C» <thin");
  EXPECT_EQ(parse(format, "<think>a\n</thi"), "«R»a\n</thi");
}

TEST(ReplyParser, StartsInsideReasoningThatThePromptOpened) {
  EXPECT_EQ(parse({Reasoning::Open}, "a\n</think>\nb</think>"), "«R»a«C»b</think>");
  EXPECT_EQ(parse({.reasoning = Reasoning::Open, .continues = true}, " a"), "«R» a");
}

TEST(ReplyParser, FindsParallelCallsAmongContent) {
  const ReplyFormat format = with_calls("Hermes");
  EXPECT_EQ(parse(format, "<think>" + call + "</think>\n\nSo:\n\n" + call + "\n" + call + "\n"),
            "«R»" + call + "«C»So:«0»get«=»{}«1»get«=»{}");
  EXPECT_EQ(parse(format, "a " + call + "\nb"), "«C»a«0»get«=»{}«C»\nb");
  EXPECT_EQ(parse(format, "\n" + call + "\nb"), "«0»get«=»{}«C»b");
  EXPECT_EQ(parse(format, R"(<tool_call>[{"name":"get_all","arguments":{"s":"\"}</tool_call>\\"}},
                             {"name": "get", "arguments": {"a": {}}}]</tool_call>)"),
            R"(«0»get_all«=»{"s":"\"}</tool_call>\\"}«1»get«=»{"a": {}})");
}

TEST(ReplyParser, GivesBackWhatOnlyLooksLikeACall) {
  for (const std::string text : {"a <tool_", "<tool_call> is a tag", "<tool_call><tool_call>\n",
                                 "<tool_call>{\"name\": \"ge",
                                 R"(<tool_call>{"name": "got", "arguments": {}}</tool_call>)"}) {
    EXPECT_EQ(parse(with_calls("Hermes"), text), "«C»" + text);
  }
  EXPECT_EQ(parse(with_calls("Hermes"), "<tool_call>" + call), "«C»<tool_call>«0»get«=»{}");
}

TEST(ReplyParser, UnwrapsAnAnswerInTheTagsOfAResult) {
  const ReplyFormat format = with_calls("Hermes");
  const std::string wrapped = "<tool_response>\na </ <tool_call>\n</tool_response>";
  EXPECT_EQ(parse(format, wrapped), "«C»a </ <tool_call>");
  EXPECT_EQ(parse(format, "<tool_response>a" + call), "«C»a«0»get«=»{}");
  EXPECT_EQ(parse(format, "See " + wrapped), "«C»See " + wrapped);
  EXPECT_EQ(parse(format, "<tool_resp"), "«C»<tool_resp");
}

TEST(ReplyParser, StreamsArgumentsAsTheyCome) {
  EXPECT_EQ(Transcript(with_calls("Hermes")).push(R"(<tool_call>{"name":"get","arguments":{"a)"),
            R"(«0»get«=»{"a)");
  EXPECT_EQ(Transcript(with_calls("Qwen3-Coder"))
                .push("<tool_call><function=get_all><parameter=s>\na\nb"),
            R"(«0»get_all«=»{"s": "a\nb)");
}

TEST(ReplyParser, KeepsWhatThereIsOfACallThatIsCutOff) {
  for (size_t size = call.find("{}") + 2; size < call.size(); ++size) {
    EXPECT_EQ(parse(with_calls("Hermes"), call.substr(0, size)), "«0»get«=»{}");
  }
  const ReplyFormat format = with_calls("Qwen3-Coder");
  const std::string start = "<tool_call>\n<function=get_all>\n<parameter=";
  EXPECT_EQ(parse(format, start + "li"), R"(«0»get_all«=»{"li)");
  EXPECT_EQ(parse(format, start + "list>\n[1, "), R"(«0»get_all«=»{"list": [1, )");
  EXPECT_EQ(parse(format, start + "maybe>\nab"), R"(«0»get_all«=»{"maybe": "ab)");
}

TEST(ReplyParser, TakesBareJsonForACallOnlyAtTheStart) {
  const ReplyFormat format = with_calls("Llama 3", Reasoning::Never);
  const std::string bare = R"({"name": "get", "parameters": {"a": 1}})";
  EXPECT_EQ(parse(format, bare + "; " + bare), R"(«0»get«=»{"a": 1}«1»get«=»{"a": 1})");
  EXPECT_EQ(parse(format, "So<|python_tag|>" + bare), R"(«C»So«0»get«=»{"a": 1})");
  EXPECT_EQ(parse(format, "So " + bare), "«C»So " + bare);
  EXPECT_EQ(parse(format, R"({"name": "Ann"})"), R"(«C»{"name": "Ann"})");
}

TEST(ReplyParser, DropsMistralsIds) {
  EXPECT_EQ(parse(with_calls("Mistral"),
                  R"([TOOL_CALLS] [{"name": "get", "arguments": {}, "id": "a1B2c3D4e"}, )"
                  R"({"name": "get_all", "arguments": {}}])"),
            "«0»get«=»{}«1»get_all«=»{}");
  EXPECT_EQ(parse(with_calls("Mistral Small"),
                  "[TOOL_CALLS]get[CALL_ID]a1B2c3D4e[ARGS]{}[TOOL_CALLS]get_all[ARGS]{}"),
            "«0»get«=»{}«1»get_all«=»{}");
}

TEST(ReplyParser, TypesTaggedValuesByTheirSchema) {
  EXPECT_EQ(tagged("s", "12"), R"(«0»get_all«=»{"s": "12"})");
  EXPECT_EQ(tagged("s", ""), R"(«0»get_all«=»{"s": ""})");
  EXPECT_EQ(tagged("s", "\n \"é\\\x01</parameter>\n"),
            R"(«0»get_all«=»{"s": "\n \"é\\\u0001</parameter>\n"})");
  EXPECT_EQ(tagged("n", "12"), R"(«0»get_all«=»{"n": 12})");
  EXPECT_EQ(tagged("n", "12x"), R"(«0»get_all«=»{"n": "12x"})");
  EXPECT_EQ(tagged("b", "True"), R"(«0»get_all«=»{"b": true})");
  EXPECT_EQ(tagged("maybe", "None"), R"(«0»get_all«=»{"maybe": null})");
  EXPECT_EQ(tagged("maybe", "true"), R"(«0»get_all«=»{"maybe": "true"})");
  EXPECT_EQ(tagged("either", "1.5"), R"(«0»get_all«=»{"either": "1.5"})");
  EXPECT_EQ(tagged("loop", "[1]"), R"(«0»get_all«=»{"loop": [1]})");
}

TEST(ReplyParser, LeavesMarkupInsideJsonContent) {
  ReplyFormat format = with_calls("Hermes");
  format.json_content = true;
  EXPECT_EQ(parse(format, "<think>a</think>[\"" + call + "\"]"), "«R»a«C»[\"" + call + "\"]");
  EXPECT_EQ(parse(format, "<think>a</think> " + call), "«R»a«0»get«=»{}");
}

TEST(ReplyParser, RestatesGemmasArgumentsAsJson) {
  const ReplyFormat format = with_calls("Gemma 4");
  const std::string start = "<|tool_call>call:get_all{";
  EXPECT_EQ(parse(format, start + R"(a:[1,None,{}], <|"|>b:<|"|>:<|"|>"},<|"|>}<tool_call|>)"),
            R"(«0»get_all«=»{"a": [1, null, {}], "b:": "\"},"})");
  EXPECT_EQ(Transcript(format).push(start + "s:<|\"|>a\nb<"), R"(«0»get_all«=»{"s": "a\nb)");
}

TEST(ReplyParser, FindsGemmasThoughtsAnywhere) {
  const ReplyFormat format = {.reasoning = Reasoning::Optional, .thoughts = &gemma_thoughts};
  EXPECT_EQ(parse(format, "<|channel>thought\na\n<channel|>b"), "«R»a«C»b");
  EXPECT_EQ(parse(format, "b <|channel>thought\na<channel|>c<channel|>"), "«C»b «R»a«C»c");
  EXPECT_EQ(parse(with_calls("Gemma 4"), "<|channel>thought\na<|tool_call>call:get{}<tool_call|>"),
            "«R»a«0»get«=»{}");
}

TEST(ReplyParser, SortsHarmonysMessagesByChannel) {
  const ReplyFormat format = with_calls("Harmony");
  const std::string next = "<|end|><|start|>assistant";
  const std::string analysis = "<|channel|>analysis<|message|>a" + next;
  EXPECT_EQ(parse(format, analysis + "<|channel|>final<|message|> b <|end"), "«R»a«C» b <|end");
  EXPECT_EQ(parse(format, analysis + "<|channel|>commentary<|message|>b" + next +
                              "<|channel|>commentary to=functions.get json<|message|>{}"),
            "«R»a«C»b«0»get«=»{}");
  EXPECT_EQ(parse(format, "<|channel|>analysis to=python code<|message|>1"), "«R»1");
  EXPECT_EQ(parse(format, analysis + "<|channel|>fin"), "«R»a");
  EXPECT_EQ(parse(format, "today"), "«C»today");
  const std::string endless = "<|channel|>" + std::string(600, 'a');
  EXPECT_EQ(parse(format, endless), "«C»" + endless);
}

TEST(ReplyParser, DoesNotDependOnTheCutsOfRandomMarkup) {
  std::mt19937 random(8);
  for (const CallSyntax& syntax : call_syntaxes()) {
    const auto any = [&](const Patterns& patterns) {
      std::string text(patterns.empty() ? "<|end|> to=functions."
                                        : patterns[random() % patterns.size()]);
      std::ranges::replace(text, '~', ' ');
      std::ranges::replace(text, '#', 'x');
      return text;
    };
    const ReasoningSyntax& thoughts = *with_calls(syntax.name).thoughts;
    const Patterns noise = {"", "", " ", "\n", "a", "<", "\"", "}", thoughts.open, thoughts.close};
    const Patterns arguments = {"{}",
                                R"({"s": "}"})",
                                "<parameter=s>\na\n</parameter>",
                                "<parameter=n>\n1\n</parameter>",
                                R"({s:<|"|>}<|"|>,n:[None]})",
                                R"(<param name="s"><![CDATA[<]]></param>)"};
    int with_a_call = 0;
    for (int trial = 0; trial < 60; ++trial) {
      const std::vector<Patterns> parts = {
          noise,          {syntax.marker},        syntax.begin, syntax.before_name,
          {"get_all"},    syntax.after_name,      arguments,    syntax.after_arguments,
          syntax.between, syntax.before_name,     {"get"},      syntax.after_name,
          arguments,      syntax.after_arguments, syntax.end,   noise};
      std::string text;
      for (const Patterns& part : parts) {
        const std::string piece = any(part);
        text += random() % 12 != 0 ? piece : piece.substr(0, random() % 9) + any(noise);
      }
      with_a_call += parse(with_calls(syntax.name), text).find("«0»") != text.npos ? 1 : 0;
    }
    EXPECT_GT(with_a_call, 5) << syntax.name;
  }
}

// A parser that scanned its text again for each piece would not finish.
TEST(ReplyParser, TakesLongRunsByteByByte) {
  const std::string space(200'000, ' ');
  const std::string text = space + "<tool_call>" + space + "a";
  EXPECT_TRUE(parse_in_pieces(with_calls("Hermes"), text, 0, 1) == "«C»" + text);
}

}  // namespace
}  // namespace idaten::text
