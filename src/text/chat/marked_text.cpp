#include "text/chat/marked_text.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::text::jinja {

Origin Text::origin_at(size_t offset) const {
  const auto rest = marks_ending_after(offset);
  return !rest.empty() && rest.front().begin <= offset ? Origin::Conversation : Origin::Template;
}

void Text::append(std::string_view bytes, Origin origin) {
  const size_t start = size();
  if (bytes.size() > limits::text_bytes - start) {
    fail(ErrorCode::InvalidArgument, "a string or the output is longer than the limit of {} MiB",
         limits::text_bytes >> 20);
  }
  Budget::spend_characters(2);
  bytes_.append(bytes);
  if (origin == Origin::Conversation) {
    mark({start, size()});
  }
}

void Text::append(const Text& other, ByteRange range) {
  const size_t start = size();
  append(other.view().substr(range.begin, range.end - range.begin));
  for (const ByteRange& marked : other.marks_ending_after(range.begin)) {
    if (marked.begin >= range.end) {
      break;
    }
    mark({start + std::max(marked.begin, range.begin) - range.begin,
          start + std::min(marked.end, range.end) - range.begin});
  }
}

Text Text::slice(ByteRange range) const {
  Text result;
  result.append(*this, range);
  return result;
}

std::span<const ByteRange> Text::marks_ending_after(size_t offset) const {
  return {std::ranges::upper_bound(marks_, offset, {}, &ByteRange::end), marks_.end()};
}

void Text::mark(ByteRange range) {
  if (!marks_.empty() && marks_.back().end == range.begin) {
    marks_.back().end = range.end;
  } else if (range.begin < range.end) {
    marks_.push_back(range);
  }
}

}  // namespace idaten::text::jinja
