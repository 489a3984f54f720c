// A string that remembers which of its bytes came from the conversation.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "text/byte_range.h"
#include "text/chat/budget.h"

namespace idaten::text::jinja {

enum class Origin { Template, Conversation };

// Appending is the only way to change a Text, so every string operation carries the marks along.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::Template) { append(bytes, origin); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

  // The bytes from the conversation: sorted, not empty, and never adjacent.
  std::span<const ByteRange> marks() const { return marks_; }
  Origin origin_at(size_t offset) const;

  void append(std::string_view bytes, Origin origin = Origin::Template);
  void append(const Text& other) { append(other, {0, other.size()}); }
  void append(const Text& other, ByteRange range);

  Text slice(ByteRange range) const;

 private:
  std::span<const ByteRange> marks_ending_after(size_t offset) const;
  void mark(ByteRange range);

  std::basic_string<char, std::char_traits<char>, Metered<char>> bytes_;
  Vector<ByteRange> marks_;
};

}  // namespace idaten::text::jinja
