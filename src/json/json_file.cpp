#include "json/json_file.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/file.h"

namespace idaten {
namespace {

constexpr size_t max_file_bytes = size_t{256} << 20;
// Whoever walks the tree may recurse.
constexpr size_t max_depth = 64;

struct SyntaxError : std::exception {
  explicit SyntaxError(size_t read) : bytes_read(read) {}
  size_t bytes_read;
};

void clear_from_the_leaves(Json& value) {
  if (value.is_structured()) {
    for (Json& child : value) {
      clear_from_the_leaves(child);
    }
    value.clear();
  }
}

// The library's own filter, the parser callback, is quadratic in the length of a list of objects.
class TreeBuilder final : public Json::json_sax_t {
 public:
  TreeBuilder(Json& root, const JsonSink& sink) : root_(root), sink_(sink) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& value) override { return add(value); }
  bool start_object(size_t /*size*/) override { return open(Json::object()); }
  bool start_array(size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    keys_.back() = name;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw SyntaxError(position);
  }

 private:
  bool open(Json container) {
    if (open_.size() == max_depth) {
      fail(ErrorCode::InvalidFile, "values are nested more than {} deep", max_depth);
    }
    open_.emplace_back(std::move(container));
    keys_.emplace_back();
    return true;
  }

  bool close() {
    JsonTree container = std::move(open_.back());
    open_.pop_back();
    keys_.pop_back();
    return place(container);
  }

  bool add(Json leaf) { return place(leaf); }

  bool place(Json& value) {
    if (sink_ && sink_(keys_, value)) {
      return true;
    }
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().is_array()) {
      open_.back().push_back(std::move(value));
    } else {
      open_.back()[keys_.back()].swap(value);
    }
    return true;
  }

  Json& root_;
  const JsonSink& sink_;
  std::vector<JsonTree> open_;
  std::vector<std::string> keys_;
};

}  // namespace

JsonTree::~JsonTree() {
  clear_from_the_leaves(*this);
}

JsonTree parse_json_object(std::string_view text, const JsonSink& sink) {
  JsonTree root;
  TreeBuilder builder(root, sink);
  try {
    Json::sax_parse(text, &builder);
  } catch (const SyntaxError& error) {
    if (error.bytes_read > text.size()) {
      fail(ErrorCode::InvalidFile, "invalid JSON: the file ends early, and is probably incomplete");
    }
    fail(ErrorCode::InvalidFile,
         "invalid JSON in line {}; it must be UTF-8, with no comment, trailing comma or NaN",
         1 + std::ranges::count(text.substr(0, error.bytes_read - 1), '\n'));
  }
  if (!root.is_object()) {
    fail(ErrorCode::InvalidFile, "the file holds a JSON {}, not an object", root.type_name());
  }
  return root;
}

JsonTree read_json_object(const std::filesystem::path& path, const JsonSink& sink) {
  const std::string text = read_text_file(path, max_file_bytes);
  return blaming(path, [&] { return parse_json_object(text, sink); });
}

const Json& member(const Json& object, std::string_view key) {
  static const Json absent;
  const auto found = object.find(std::string(key));
  return found == object.end() ? absent : *found;
}

}  // namespace idaten
