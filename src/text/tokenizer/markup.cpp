#include "text/tokenizer/markup.h"

#include <cstdint>

#include "text/tokenizer/marked_text.h"

namespace idaten::text {
namespace {

// Of the copy that `text` starts with, or 0.
size_t copy_size(std::string_view text, std::string_view marker, const std::bitset<256>& dropped) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == marker.front()) {
      marker.remove_prefix(1);
      if (marker.empty()) {
        return at + 1;
      }
    } else if (at == 0 || !dropped[static_cast<uint8_t>(text[at])]) {
      break;
    }
  }
  return 0;
}

}  // namespace

std::vector<MarkerCopy> find_copies(const Markup& markup, const MarkedText& input, ByteRange range,
                                    const std::bitset<256>& dropped) {
  std::vector<MarkerCopy> copies;
  if (markup.texts.empty() || !input.overlaps_literal(range)) {
    return copies;
  }
  for (size_t at = range.begin; at < range.end; ++at) {
    const std::string_view rest = input.text().substr(at, range.end - at);
    for (const std::string& marker : markup.texts) {
      const ByteRange copy = {at, at + copy_size(rest, marker, dropped)};
      if (copy.end > at && input.overlaps_literal(copy)) {
        copies.push_back({copy, marker});
        at = copy.end - 1;
        break;
      }
    }
  }
  return copies;
}

}  // namespace idaten::text
