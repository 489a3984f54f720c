// FlatBuffers' tables, with each field verified as it is read, so that no schema is needed.
#pragma once

#include <flatbuffers/string.h>
#include <flatbuffers/table.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace idaten::frontends::tflite {

class FlatBuffer {
 public:
  // The tables lie in the first 2 GiB, and only weights may follow.
  explicit FlatBuffer(std::string_view bytes)
      : start_(reinterpret_cast<const uint8_t*>(bytes.data())),
        size_(std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)),
        verifier_(start_, size_, {.max_tables = UINT32_MAX}),
        allowance_(uint64_t{size_} * 16) {}

  // Tables may share their contents, so a few bytes could describe a great many.
  void count_copy(size_t bytes) {
    if (bytes > allowance_) {
      fail(ErrorCode::InvalidFile, "its tables describe over 16 times what its bytes can hold");
    }
    allowance_ -= bytes;
  }

 private:
  friend class Table;

  static void check(bool is_sound) {
    if (!is_sound) {
      fail(ErrorCode::InvalidFile, "the flatbuffer is damaged, or its download is incomplete");
    }
  }

  // Where the offset at this place leads.
  const uint8_t* follow(const uint8_t* place) const {
    const flatbuffers::uoffset_t offset = verifier_.VerifyOffset(place - start_);
    check(offset != 0);
    return place + offset;
  }

  const uint8_t* start_;
  size_t size_;
  flatbuffers::Verifier verifier_;
  uint64_t allowance_;
};

// Fields go by their numbers. In an absent table every field is absent.
class Table {
 public:
  static Table root(FlatBuffer& buffer) { return {buffer, buffer.start_}; }

  explicit operator bool() const { return table_ != nullptr; }

  template <typename T>
  T number(int field, T otherwise = {}) const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const flatbuffers::voffset_t offset = offset_of(field);
    if (offset == 0) {
      return otherwise;
    }
    FlatBuffer::check(buffer_->verifier_.VerifyField<Stored>(start(), offset, 1));
    Stored value{};
    std::memcpy(&value, start() + offset, sizeof(value));
    return static_cast<T>(value);
  }

  // Of a string, or of a vector whose elements have this size.
  std::string_view bytes(int field, size_t element_size = 1) const {
    if (offset_of(field) == 0) {
      return {};
    }
    const uint8_t* vector = buffer_->follow(start() + offset_of(field));
    FlatBuffer::check(buffer_->verifier_.VerifyVectorOrString(vector, element_size));
    return {reinterpret_cast<const char*>(vector) + sizeof(flatbuffers::uoffset_t),
            flatbuffers::ReadScalar<flatbuffers::uoffset_t>(vector) * element_size};
  }

  std::string text(int field) const {
    buffer_->count_copy(bytes(field).size());
    return std::string(bytes(field));
  }

  template <typename T>
  std::vector<T> numbers(int field) const {
    const std::string_view stored = bytes(field, sizeof(T));
    buffer_->count_copy(stored.size());
    std::vector<T> values(stored.size() / sizeof(T));
    std::ranges::copy(stored, reinterpret_cast<char*>(values.data()));
    return values;
  }

  Table table(int field) const {
    return {*buffer_, offset_of(field) == 0 ? nullptr : start() + offset_of(field)};
  }

  std::vector<Table> tables(int field) const {
    constexpr size_t step = sizeof(flatbuffers::uoffset_t);
    const std::string_view offsets = bytes(field, step);
    buffer_->count_copy(offsets.size() / step * sizeof(Table));
    std::vector<Table> found;
    for (size_t place = 0; place < offsets.size(); place += step) {
      found.push_back({*buffer_, reinterpret_cast<const uint8_t*>(&offsets[place])});
    }
    return found;
  }

 private:
  Table(FlatBuffer& buffer, const uint8_t* offset) : buffer_(&buffer) {
    if (offset != nullptr) {
      table_ = reinterpret_cast<const flatbuffers::Table*>(buffer.follow(offset));
      FlatBuffer::check(table_->VerifyTableStart(buffer.verifier_) && buffer.verifier_.EndTable());
    }
  }

  const uint8_t* start() const { return reinterpret_cast<const uint8_t*>(table_); }

  // A table's list of fields starts with two sizes.
  flatbuffers::voffset_t offset_of(int field) const {
    const auto slot = static_cast<flatbuffers::voffset_t>((field + 2) * 2);
    return table_ != nullptr ? table_->GetOptionalFieldOffset(slot) : 0;
  }

  FlatBuffer* buffer_;
  const flatbuffers::Table* table_ = nullptr;
};

struct Skip {};

// Reads a table's first fields, in order. One that is absent keeps its target's value.
template <typename... Targets>
void read_fields(const Table& table, Targets&&... targets) {
  int field = 0;
  const auto read = [&]<typename T>([[maybe_unused]] T& target) {
    if constexpr (std::is_same_v<T, std::vector<int32_t>>) {
      target = table.numbers<int32_t>(field);
    } else if constexpr (std::is_same_v<T, std::string>) {
      target = table.text(field);
    } else if constexpr (!std::is_same_v<T, Skip>) {
      target = table.number(field, target);
    }
    ++field;
  };
  (read(targets), ...);
}

}  // namespace idaten::frontends::tflite
