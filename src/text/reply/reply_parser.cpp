#include "text/reply/reply_parser.h"

#include <utility>

#include "text/reply/reply_machine.h"

namespace idaten::text {

ReplyParser::ReplyParser(ReplyFormat format)
    : machine_(format.is_harmony() ? make_harmony_machine(std::move(format))
                                   : make_tag_machine(std::move(format))) {}

ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyEvent> ReplyParser::push(std::string_view text) {
  return machine_->run(text, false);
}

std::vector<ReplyEvent> ReplyParser::finish() {
  return machine_->run("", true);
}

}  // namespace idaten::text
