#include "text/reply/argument_reader.h"

#include <optional>
#include <utility>

#include "base/error.h"
#include "text/grammar/rule.h"

namespace idaten::text {
namespace {

using grammar::gemma_quote;

// Byte by byte, since a value is escaped piece by piece as it comes.
std::string json_escaped(std::string_view text) {
  std::string out;
  for (const char byte : text) {
    if (const size_t index = std::string_view("\"\\\n\r\t").find(byte); index != text.npos) {
      out += {'\\', "\"\\nrt"[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      out += formatted("\\u{:04x}", static_cast<int>(byte));
    } else {
      out += byte;
    }
  }
  return out;
}

// Knows whether the JSON so far ends inside a string.
class StringTracker {
 public:
  bool in_string() const { return in_string_; }

  void feed(char byte) {
    if (!std::exchange(escaped_, false)) {
      escaped_ = in_string_ && byte == '\\';
      in_string_ ^= byte == '"';
    }
  }

 private:
  bool in_string_ = false;
  bool escaped_ = false;
};

class JsonReader : public ArgumentReader {
 public:
  bool read(ReplyText& text, std::string& json) override {
    while (!text.rest().empty()) {
      const char byte = text.take(1).front();
      json += byte;
      strings_.feed(byte);
      if (!strings_.in_string() && byte == '{') {
        ++depth_;
      } else if (!strings_.in_string() && byte == '}' && --depth_ == 0) {
        return true;
      }
    }
    return false;
  }

 private:
  StringTracker strings_;
  size_t depth_ = 0;
};

class GemmaReader : public ArgumentReader {
 public:
  bool read(ReplyText& text, std::string& json) override {
    while (closing_.empty() ? read_symbol(text, json) : read_string(text, json)) {
      if (brackets_.empty()) {
        return true;
      }
    }
    return false;
  }

 private:
  bool read_string(ReplyText& text, std::string& json) {
    json += json_escaped(text.take_before({closing_}));
    if (!text.skip(closing_)) {
      return false;
    }
    json += std::exchange(closing_, {}) == gemma_quote ? "\"" : "\": ";
    return true;
  }

  bool read_symbol(ReplyText& text, std::string& json) {
    text.take_run(white_space);
    Cursor cursor(text.rest());
    const bool is_quote = cursor.take_text(gemma_quote);
    const bool is_none = !is_quote && !at_key_ && cursor.take_text("None");
    if (text.rest().empty() || text.must_wait(cursor)) {
      return false;
    }
    text.take(cursor.position());
    const bool is_key = std::exchange(at_key_, false) && !text.sees("}");
    if (is_quote || is_key) {
      closing_ = is_quote ? gemma_quote : ":";
      json += '"';
    } else if (is_none) {
      json += "null";
    } else {
      add_punctuation(text.take(1).front(), json);
    }
    return true;
  }

  // Numbers and the other constants pass through here too.
  void add_punctuation(char byte, std::string& json) {
    json += byte;
    if (byte == '{' || byte == '[') {
      brackets_ += byte;
    } else if (byte == '}' || byte == ']') {
      brackets_.pop_back();
    } else if (byte == ',' || byte == ':') {
      json += ' ';
    }
    at_key_ = (byte == '{' || byte == ',') && brackets_.ends_with('{');
  }

  std::string brackets_;      // Those that are open.
  std::string_view closing_;  // Of the string or the bare key that is open.
  bool at_key_ = false;
};

class TagReader : public ArgumentReader {
 public:
  TagReader(const TagSyntax& tags, const Tool& tool) : tags_(tags), tool_(tool) {}

  bool read(ReplyText& text, std::string& json) override {
    while (state_ != nullptr && (this->*state_)(text, json)) {
    }
    return state_ == nullptr;
  }

 private:
  // Returns false to wait for more.
  using State = bool (TagReader::*)(ReplyText& text, std::string& json);

  bool enter(State state) {
    state_ = state;
    return true;
  }

  bool at_start(ReplyText& /*text*/, std::string& json) {
    json += '{';
    return enter(&TagReader::before_parameter);
  }

  bool before_parameter(ReplyText& text, std::string& json) {
    Cursor cursor(text.rest());
    const bool opens = cursor.take_pattern(tags_.open);
    if (cursor.starved()) {
      return false;
    }
    text.take(cursor.position());
    json += !opens ? "}" : std::exchange(has_parameter_, true) ? ", \"" : "\"";
    return enter(opens ? &TagReader::in_key : nullptr);
  }

  bool in_key(ReplyText& text, std::string& json) {
    const std::string_view part = text.take_before({tags_.key_close});
    word_ += part;
    json += json_escaped(part);
    if (!text.skip(tags_.key_close)) {
      return false;
    }
    types_ = tool_.types_of(std::exchange(word_, {}));
    json += types_.bits == ValueTypes::String ? "\": \"" : "\": ";
    return enter(&TagReader::at_value);
  }

  bool at_value(ReplyText& text, std::string& /*json*/) {
    Cursor cursor(text.rest());
    const bool is_cdata = tags_.has_cdata && cursor.take_text(cdata_open);
    const bool is_absent = !is_cdata && cursor.take_text(tags_.close);
    if (text.must_wait(cursor)) {
      return false;
    }
    if (!is_absent) {
      text.skip(is_cdata ? cdata_open : tags_.value_open);
    }
    close_ = formatted("{}{}", is_cdata ? cdata_close : "", tags_.close);
    strings_ = {};
    return enter(types_.bits == ValueTypes::String ? &TagReader::in_string_value
                                                   : &TagReader::in_other_value);
  }

  bool in_string_value(ReplyText& text, std::string& json) {
    json += json_escaped(text.take_before({close_}));
    if (!text.skip(close_)) {
      return false;
    }
    json += '"';
    return enter(&TagReader::before_parameter);
  }

  // Only the whole text tells whether it needs quotes.
  bool in_other_value(ReplyText& text, std::string& json) {
    keep(text.take_before({close_}));
    const bool is_whole = text.skip(close_);
    if (is_whole && is_in_json_string()) {
      keep(close_);
      return true;
    }
    if (!is_whole && !text.is_last()) {
      return false;
    }
    const std::string word = std::exchange(word_, {});
    if (const std::optional<std::string> value = types_.read(word)) {
      json += *value;
    } else if (is_whole || types_.has(ValueTypes::String)) {
      json += '"' + json_escaped(word) + (is_whole ? "\"" : "");
    } else {
      json += word;
    }
    return is_whole && enter(&TagReader::before_parameter);
  }

  void keep(std::string_view part) {
    word_ += part;
    for (const char byte : part) {
      strings_.feed(byte);
    }
  }

  bool is_in_json_string() const {
    return strings_.in_string() && !types_.has(ValueTypes::String) &&
           (word_.starts_with('[') || word_.starts_with('{'));
  }

  const TagSyntax& tags_;
  const Tool& tool_;
  State state_ = &TagReader::at_start;
  bool has_parameter_ = false;
  std::string word_;  // The key so far, and then the value.
  ValueTypes types_;
  std::string close_;
  StringTracker strings_;
};

}  // namespace

std::unique_ptr<ArgumentReader> make_argument_reader(const CallSyntax& syntax, const Tool& tool) {
  if (syntax.tags != nullptr) {
    return std::make_unique<TagReader>(*syntax.tags, tool);
  }
  if (syntax.notation == grammar::Notation::Gemma) {
    return std::make_unique<GemmaReader>();
  }
  return std::make_unique<JsonReader>();
}

}  // namespace idaten::text
