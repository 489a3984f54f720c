// The part of a reply that has arrived and is not yet parsed.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "text/reply/cursor.h"

namespace idaten::text {

class ReplyText {
 public:
  // Ends the life of the views that were taken.
  void add(std::string_view text, bool is_last) {
    held_.erase(0, held_.size() - rest_.size());
    rest_ = held_.append(text);
    is_last_ = is_last;
  }

  std::string_view rest() const { return rest_; }
  bool is_last() const { return is_last_; }
  bool must_wait(const Cursor& cursor) const { return cursor.starved() && !is_last_; }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_run(std::string_view bytes) { return take(rest_.find_first_not_of(bytes)); }

  // All that is certain to come before the first of the delimiters. Empty ones do not count.
  std::string_view take_before(std::initializer_list<std::string_view> delimiters) {
    size_t size = 0;
    const auto may_be_next = [&](std::string_view delimiter) {
      const std::string_view tail = rest_.substr(size);
      return delimiter.starts_with(tail.front()) &&
             (tail.starts_with(delimiter) || (!is_last_ && delimiter.starts_with(tail)));
    };
    while (size < rest_.size() && std::ranges::none_of(delimiters, may_be_next)) {
      ++size;
    }
    return take(size);
  }

  // An empty text is never there.
  bool sees(std::string_view text) const { return !text.empty() && rest_.starts_with(text); }
  bool skip(std::string_view text) { return sees(text) && !take(text.size()).empty(); }

 private:
  std::string held_;
  std::string_view rest_;  // The end of held_.
  bool is_last_ = false;
};

}  // namespace idaten::text
