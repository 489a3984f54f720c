#include "text/tokenizer/marked_text.h"

#include <algorithm>

#include "base/error.h"
#include "text/unicode.h"

namespace idaten::text {

MarkedText::MarkedText(std::string_view text, std::span<const ByteRange> literal) : text_(text) {
  size_t previous_end = 0;
  for (const auto [begin, end] : literal) {
    if (begin < previous_end || end < begin) {
      fail(ErrorCode::InvalidArgument, "the literal range from byte {} to {} is out of order",
           begin, end);
    }
    previous_end = end;
    if (const size_t clipped = std::min(end, text.size()); begin < clipped) {
      literal_.push_back({begin, clipped});
    }
  }
}

std::span<const ByteRange> MarkedText::overlapping(ByteRange range) const {
  return {std::ranges::upper_bound(literal_, range.begin, {}, &ByteRange::end),
          std::ranges::lower_bound(literal_, range.end, {}, &ByteRange::begin)};
}

bool MarkedText::overlaps_literal(ByteRange range) const {
  return !overlapping(range).empty();
}

MarkedText MarkedText::slice(ByteRange range) const {
  MarkedText part(text().substr(range.begin, range.end - range.begin));
  for (const auto [begin, end] : overlapping(range)) {
    part.literal_.push_back(
        {std::max(begin, range.begin) - range.begin, std::min(end, range.end) - range.begin});
  }
  return part;
}

void MarkedText::prepend(std::string_view prefix) {
  text_.insert(0, prefix);
  for (ByteRange& range : literal_) {
    range = {range.begin + prefix.size(), range.end + prefix.size()};
  }
}

void MarkedText::rewrite(const Rewrite& change) {
  std::string out;
  out.reserve(text_.size());
  size_t done = 0;
  const auto rewrite_until = [&](size_t border) {
    const size_t end = skip_combining(text_, std::max(border, done));
    change(text().substr(done, end - done), out);
    done = end;
    return out.size();
  };
  for (ByteRange& range : literal_) {
    range.begin = rewrite_until(range.begin);
    range.end = rewrite_until(range.end);
  }
  rewrite_until(text_.size());
  std::erase_if(literal_, [](ByteRange range) { return range.begin == range.end; });
  text_ = std::move(out);
}

}  // namespace idaten::text
