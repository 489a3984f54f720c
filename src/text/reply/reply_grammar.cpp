#include "text/reply/reply_grammar.h"

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/grammar/text_set.h"
#include "text/reply/markup_rules.h"
#include "text/reply/tagged_arguments.h"
#include "text/reply/tool_set.h"

namespace idaten::text {
namespace {

using namespace grammar;

constexpr size_t steps_for_all_tools = 3 * Budget::for_one_schema;

// Whether a tool that is not strict is held to its schema, or only to arguments that parse.
enum class Effort { Schemas, Syntax };

// Nothing if any arguments have to do.
Rule arguments_rule(const CallSyntax& syntax, const Tool& tool, size_t index, Budget& budget) {
  try {
    return syntax.tags != nullptr
               ? tagged_arguments(*syntax.tags, tool, budget)
               : json(*tool.parameters, tool.strict ? SchemaMode::Strict : SchemaMode::Lenient,
                      &budget, syntax.notation);
  } catch (const Error& error) {
    if (tool.strict) {
      fail(error.code(), "tools[{}].function.parameters: {}", index, error.what());
    }
    return nullptr;
  }
}

// A name and its arguments.
Rule any_tool(const ReplyRules& rules, Effort effort) {
  return [&rules, effort](Network& network, NodeId from) {
    const CallSyntax& syntax = *rules.format.calls;
    const std::span<const Tool> tools = rules.format.tools->tools();
    const Rule after_name = pattern_rule(syntax.after_name);
    const NodeId end = network.add_node();
    Budget budget(steps_for_all_tools);
    std::vector<Rule> loose_names;
    for (const Tool& tool : rules.only_tool != nullptr ? std::span(rules.only_tool, 1) : tools) {
      const Rule arguments = tool.strict || effort == Effort::Schemas
                                 ? arguments_rule(syntax, tool, &tool - tools.data(), budget)
                                 : nullptr;
      if (arguments) {
        network.link(arguments(network, after_name(network, network.then(from, tool.name))), end);
      } else {
        loose_names.push_back(literal(tool.name));
      }
    }
    if (!loose_names.empty()) {
      const Rule any = syntax.tags != nullptr ? any_tagged_arguments(*syntax.tags)
                                              : json_object(syntax.notation);
      network.link(sequence({choice(std::move(loose_names)), after_name, any})(network, from), end);
    }
    return end;
  };
}

// All that follows the marker.
Rule calls_rule(const ReplyRules& rules, Effort effort) {
  const CallSyntax& syntax = *rules.format.calls;
  const Rule call = sequence({pattern_rule(syntax.before_name), any_tool(rules, effort),
                              pattern_rule(syntax.after_arguments)});
  if (!rules.parallel_calls || rules.only_tool != nullptr) {
    return sequence({pattern_rule(syntax.begin), call, pattern_rule(syntax.end)});
  }
  // Without the white space at the end, a line break would commit the model to another call.
  return sequence({pattern_rule(syntax.begin), separated(call, pattern_rule(syntax.between)),
                   pattern_rule(syntax.end), whitespace()});
}

// Without a limit on analysis, a model that is kept from its plain answer could think for ever.
Rule harmony_rule(const ReplyRules& rules, const Rule& json_content, Effort effort) {
  const Rule body = text_except({}, {harmony::end});
  const Rule next = pattern_rule({"<|end|><|start|>assistant"});
  const Rule analysis = sequence({pattern_rule({"<|channel|>analysis<|message|>"}), body, next});
  const Rule preamble = sequence({pattern_rule({"<|channel|>commentary<|message|>"}), body, next});
  const bool is_free = !rules.must_call && !json_content;
  const Rule lead = rules.format.continues ? sequence({body, next})
                    : is_free              ? repeat(choice({analysis, preamble}))
                                           : optional(analysis);
  std::vector<Rule> replies;
  if (!rules.must_call && rules.format.continues) {
    replies.push_back(body);
  } else if (!rules.must_call) {
    const Rule header = pattern_rule({"<|channel|>final<|message|>",
                                      "<|channel|>final~<|constrain|>json<|message|>",
                                      "<|channel|>final~json<|message|>"});
    replies.push_back(sequence({lead, header, json_content ? json_content : body}));
  }
  if (const CallSyntax* syntax = rules.format.calls) {
    replies.push_back(
        sequence({lead, pattern_rule({"~", "<|channel|>commentary~", "<|channel|>analysis~"}),
                  literal(std::string(syntax->marker)), any_tool(rules, effort)}));
  }
  return choice(std::move(replies));
}

// From the start of the reply up to what ends its reasoning.
Rule unclosed_reasoning(const ReplyFormat& format, const CallSyntax& syntax) {
  const ReasoningSyntax& thoughts = *format.thoughts;
  const Rule text = thoughts.is_interleaved ? text_except({}, {thoughts.close, syntax.marker})
                                            : text_except({}, {thoughts.close});
  return format.reasoning == Reasoning::Open
             ? text
             : sequence({whitespace(), literal(std::string(thoughts.open)), text});
}

// `answer` gets the openings that text must avoid, lest the parser take it for reasoning.
// Interleaved reasoning cannot hide a call, so it may pass for text.
template <typename Answer>
Rule after_reasoning(const ReplyFormat& format, const CallSyntax& syntax, Answer answer) {
  if (format.reasoning == Reasoning::Never) {
    return answer({});
  }
  Rule closed = sequence({unclosed_reasoning(format, syntax),
                          literal(std::string(format.thoughts->close)), answer({})});
  if (format.reasoning == Reasoning::Open) {
    return closed;
  }
  return choice(
      {std::move(closed),
       answer(format.thoughts->is_interleaved ? Patterns() : Patterns{format.thoughts->opening})});
}

// A reply is content, or else what leads up to calls and then the calls, which so occur once.
Rule reply_rule(const ReplyRules& rules, const Rule& json_content, Effort effort) {
  const ReplyFormat& format = rules.format;
  if (format.is_harmony()) {
    return harmony_rule(rules, json_content, effort);
  }
  const CallSyntax* syntax = format.calls != nullptr ? format.calls : rules.barred;
  const bool may_be_bare = !syntax->bare_openings.empty() && !format.continues;
  const auto text = [&](Patterns openings) {
    if (may_be_bare) {
      openings.insert(openings.end(), syntax->bare_openings.begin(), syntax->bare_openings.end());
    }
    return text_except(std::move(openings), {syntax->marker});
  };
  const auto space = [](const Patterns&) { return whitespace(); };
  const auto lead = [&](const Patterns& openings) {
    const Rule marked = sequence({rules.must_call || json_content ? whitespace() : text(openings),
                                  literal(std::string(syntax->marker))});
    return may_be_bare ? optional(marked) : marked;
  };

  std::vector<Rule> replies;
  if (!rules.must_call) {
    replies.push_back(json_content
                          ? sequence({after_reasoning(format, *syntax, space), json_content})
                          : after_reasoning(format, *syntax, text));
  }
  if (format.calls != nullptr) {
    std::vector<Rule> leads = {after_reasoning(format, *syntax, lead)};
    if (format.thoughts->is_interleaved && format.reasoning != Reasoning::Never) {
      leads.push_back(
          sequence({unclosed_reasoning(format, *syntax), literal(std::string(syntax->marker))}));
    }
    replies.push_back(sequence({choice(std::move(leads)), calls_rule(rules, effort)}));
  }
  return choice(std::move(replies));
}

}  // namespace

std::shared_ptr<const CompiledGrammar> compile_reply(const GrammarCompiler& compiler,
                                                     const ReplyRules& rules,
                                                     std::span<const TokenId> spelled_tokens) {
  const Rule json_content =
      rules.schema != nullptr ? with_subject("response_format", [&] { return json(*rules.schema); })
                              : nullptr;
  try {
    return compiler.compile(reply_rule(rules, json_content, Effort::Schemas), spelled_tokens);
  } catch (const Error&) {
    // If the cause is not the size of all schemas together, this throws it again.
    return compiler.compile(reply_rule(rules, json_content, Effort::Syntax), spelled_tokens);
  }
}

}  // namespace idaten::text
