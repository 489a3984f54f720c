// Turns the bytes of generated tokens into valid UTF-8 that ends before the first stop string.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace idaten::text {

// The concatenated results do not depend on how the bytes are divided among calls to push. To that
// end the stop string that counts is the one that is complete first; among several, the longest.
class TextStream {
 public:
  // Ignores a stop string that is empty or not UTF-8.
  explicit TextStream(std::vector<std::string> stop_strings = {});

  // The text that is now certain. Holds back a partial character and whatever may still become a
  // stop string. Invalid bytes become U+FFFD.
  std::string push(std::string_view bytes);
  // The text that was held back, once no more bytes will come.
  std::string finish();
  // Whether a stop string has occurred. Nothing is returned from there on.
  bool stopped() const { return !stop_string_.empty(); }
  const std::string& stop_string() const { return stop_string_; }

 private:
  // A Knuth-Morris-Pratt matcher, so that a long stop string costs no more than a short one.
  class StopString {
   public:
    explicit StopString(std::string text);
    void feed(char byte) { matched_ = advance(matched_, byte); }
    void reset() { matched_ = 0; }
    size_t matched() const { return matched_; }
    bool complete() const { return matched_ == text_.size(); }

   private:
    size_t advance(size_t matched, char byte) const;

    std::string text_;
    // For each prefix, the size of the longest shorter prefix that it ends with.
    std::vector<size_t> borders_;
    size_t matched_ = 0;
  };

  std::string release(std::string_view bytes);

  std::vector<StopString> stop_strings_;
  std::string partial_character_;
  std::string held_;
  std::string stop_string_;
};

}  // namespace idaten::text
