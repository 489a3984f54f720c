// The grammar that holds a reply to its format, so that every call in it is well formed.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <span>

#include "text/grammar/compiler.h"
#include "text/reply/reply_format.h"

namespace idaten::text {

struct Tool;

struct ReplyRules {
  ReplyFormat format;
  const CallSyntax* barred = nullptr;  // If the format has no calls: those not to be opened.
  bool must_call = false;
  const Tool* only_tool = nullptr;
  bool parallel_calls = true;
  const nlohmann::ordered_json* schema = nullptr;  // Of the content.
};

// Throws InvalidArgument, with the request's field, if the content's schema or a strict tool's
// cannot be enforced. Other tools' schemas are enforced as far as they can be.
std::shared_ptr<const CompiledGrammar> compile_reply(const GrammarCompiler& compiler,
                                                     const ReplyRules& rules,
                                                     std::span<const TokenId> spelled_tokens);

}  // namespace idaten::text
