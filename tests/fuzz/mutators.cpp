#include "fuzz/mutators.h"

#include <nlohmann/json.hpp>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include <array>
#include <optional>

#include "base/error.h"
#include "fuzz/targets.h"
#include "json/ordered_json.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace idaten::fuzz {
namespace {

using Tree = nlohmann::ordered_json;

int64_t awkward_number(Dice& dice) {
  constexpr std::array<int64_t, 8> edges = {1 << 8,    1 << 16,          1 << 24,   1 << 30,
                                            INT32_MAX, int64_t{1} << 32, INT64_MAX, INT64_MIN + 1};
  const int64_t edge = edges[dice.below(edges.size())];
  return dice.one_in(3) ? edge - static_cast<int64_t>(dice.below(2))
                        : static_cast<int64_t>(dice.below(20)) - 4;
}

// Each level is as likely as the next, so that a long list does not draw all the attention.
Tree& some_value(Tree& value, Dice& dice, size_t depth = 0) {
  if (!value.is_structured() || value.empty() || (depth != 0 && dice.one_in(4))) {
    return value;
  }
  const auto index = static_cast<ptrdiff_t>(dice.below(value.size()));
  return some_value(*std::next(value.begin(), index), dice, depth + 1);
}

void mutate_json(Tree& root, Dice& dice) {
  const Tree other = some_value(root, dice);
  Tree& value = some_value(root, dice);
  if (value.is_string() && !dice.one_in(4)) {
    value = mutate_bytes(value.get<std::string>(), dice);
  } else if (value.is_number() && !dice.one_in(4)) {
    value = dice.one_in(4) ? Tree(static_cast<double>(awkward_number(dice)) * 1e30 / 7)
                           : Tree(awkward_number(dice));
  } else if (value.is_structured() && !value.empty() && dice.one_in(3)) {
    value.erase(std::next(value.begin(), static_cast<ptrdiff_t>(dice.below(value.size()))));
  } else if (value.is_object() && !dice.one_in(4)) {
    value[mutate_bytes("", dice)] = dice.one_in(2) ? other : Tree(awkward_number(dice));
  } else if (value.is_array() && dice.one_in(2)) {
    value.push_back(value.empty() ? other : Tree(value.back()));
  } else {
    const std::array<Tree, 9> kinds = {
        nullptr, true, false, 0.5, "", other, Tree::object(), Tree::array(), Tree::array({value})};
    value = kinds[dice.below(kinds.size())];
  }
}

struct Field {
  uint64_t key;
  uint64_t number = 0;  // Of a varint.
  std::string bytes;

  bool is_varint() const { return key % 8 == 0; }
  bool has_length() const { return key % 8 == 2; }
};

std::optional<std::vector<Field>> fields_of(std::string_view message) try {
  std::vector<Field> fields;
  const char* end = message.data() + message.size();
  for (const char* next = message.data(); next != end;) {
    Field& field = fields.emplace_back(Field{protozero::decode_varint(&next, end)});
    if (field.is_varint()) {
      field.number = protozero::decode_varint(&next, end);
      continue;
    }
    const uint64_t size = field.has_length() ? protozero::decode_varint(&next, end) : 4;
    if (field.key < 8 || (!field.has_length() && field.key % 8 != 5) ||
        std::cmp_greater(size, end - next)) {
      return std::nullopt;
    }
    field.bytes.assign(next, size);
    next += size;
  }
  return fields;
} catch (const protozero::exception&) {
  return std::nullopt;
}

std::string serialise(const std::vector<Field>& fields) {
  std::string message;
  for (const Field& field : fields) {
    protozero::add_varint_to_buffer(&message, field.key);
    if (field.is_varint() || field.has_length()) {
      protozero::add_varint_to_buffer(&message,
                                      field.is_varint() ? field.number : field.bytes.size());
    }
    message += field.bytes;
  }
  return message;
}

}  // namespace

std::string mutate_bytes(std::string_view input, Dice& dice) {
  std::string bytes(input);
  // Sizes and offsets in a binary format.
  if (const size_t width = dice.one_in(2) ? 4 : 8; bytes.size() >= width && dice.one_in(6)) {
    const int64_t number = awkward_number(dice);
    const size_t step = dice.one_in(2) ? 1 : 4;
    return bytes.replace(dice.below(bytes.size() - width + 1) / step * step, width,
                         reinterpret_cast<const char*>(&number), width);
  }
  bytes.resize(input.size() + 64);
  bytes.resize(
      LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), input.size(), bytes.size()));
  return bytes;
}

std::string mutate_json_parts(std::string_view input, Dice& dice) {
  if (input.empty() || dice.one_in(8)) {
    return mutate_bytes(input, dice);
  }
  const std::vector<std::string_view> parts = parts_of(input);
  const std::string_view part = parts[dice.below(parts.size())];
  std::string mutated;
  try {
    Tree root = parse_ordered_json(part, "the part");
    mutate_json(root, dice);
    mutated = root.dump(-1, ' ', false, Tree::error_handler_t::replace);
  } catch (const Error&) {
    return mutate_bytes(input, dice);
  }
  return std::string(input).replace(part.data() - input.data(), part.size(), mutated);
}

std::string mutate_protobuf(std::string_view input, Dice& dice) {
  std::optional<std::vector<Field>> fields = fields_of(input);
  if (!fields || fields->empty() || dice.one_in(50)) {
    return mutate_bytes(input, dice);
  }
  // The longer of two, which leads towards the graph and its nodes.
  const size_t first = dice.below(fields->size());
  const size_t second = dice.below(fields->size());
  const bool is_longer = (*fields)[second].bytes.size() > (*fields)[first].bytes.size();
  const auto field = fields->begin() + static_cast<ptrdiff_t>(is_longer ? second : first);
  if (dice.one_in(12)) {
    dice.one_in(2) ? fields->erase(field) : fields->insert(field, Field(*field));
  } else if (field->is_varint()) {
    field->number = static_cast<uint64_t>(awkward_number(dice));
  } else if (field->has_length()) {
    field->bytes = mutate_protobuf(field->bytes, dice);
  } else {
    field->bytes = mutate_bytes(field->bytes, dice);
    field->bytes.resize(4);
  }
  return serialise(*fields);
}

}  // namespace idaten::fuzz
