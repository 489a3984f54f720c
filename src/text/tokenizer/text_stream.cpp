#include "text/tokenizer/text_stream.h"

#include <algorithm>
#include <utility>

#include "text/unicode.h"

namespace idaten::text {

TextStream::StopString::StopString(std::string text)
    : text_(std::move(text)), borders_(text_.size(), 0) {
  for (size_t last = 1; last < text_.size(); ++last) {
    borders_[last] = advance(borders_[last - 1], text_[last]);
  }
}

size_t TextStream::StopString::advance(size_t matched, char byte) const {
  while (matched > 0 && text_[matched] != byte) {
    matched = borders_[matched - 1];
  }
  return text_[matched] == byte ? matched + 1 : 0;
}

TextStream::TextStream(std::vector<std::string> stop_strings) {
  for (std::string& stop : stop_strings) {
    // A piece of a character occurs in no text, and matching it would cut a character in two.
    if (!stop.empty() && is_valid_utf8(stop)) {
      stop_strings_.emplace_back(std::move(stop));
    }
  }
}

std::string TextStream::push(std::string_view bytes) {
  const std::string all = std::move(partial_character_).append(bytes);
  const size_t whole = all.size() - truncated_suffix_size(all);
  partial_character_ = all.substr(whole);
  return release(std::string_view(all).substr(0, whole));
}

std::string TextStream::finish() {
  std::string text = release(std::exchange(partial_character_, {}));
  for (StopString& stop : stop_strings_) {
    stop.reset();
  }
  return text + std::exchange(held_, {});
}

std::string TextStream::release(std::string_view bytes) {
  if (stopped()) {
    return {};
  }
  size_t scanned = held_.size();
  append_repaired(bytes, held_);
  size_t certain = 0;
  while (scanned < held_.size() && !stopped()) {
    const char byte = held_[scanned++];
    size_t longest_partial = 0;
    size_t longest_complete = 0;
    for (StopString& stop : stop_strings_) {
      stop.feed(byte);
      size_t& longest = stop.complete() ? longest_complete : longest_partial;
      longest = std::max(longest, stop.matched());
    }
    stop_string_.assign(held_, scanned - longest_complete, longest_complete);
    certain = scanned - (stopped() ? longest_complete : longest_partial);
  }
  std::string text = held_.substr(0, certain);
  held_.erase(0, stopped() ? held_.size() : certain);
  return text;
}

}  // namespace idaten::text
