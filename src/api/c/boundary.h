// What every function of the C interface does: check its arguments, and turn exceptions into
// statuses.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "base/error.h"
#include "base/shape.h"
#include "idaten/idaten.h"
#include "ir/tensor.h"

namespace idaten::api {

// Inside a handler: records the message as the thread's last error.
idt_status status_of_exception() noexcept;

template <typename Action>
idt_status guard(const Action& action) noexcept {
  try {
    action();
    return IDT_OK;
  } catch (...) {
    return status_of_exception();
  }
}

[[noreturn]] void refuse_null(std::string_view name);

template <typename T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) {
    refuse_null(name);
  }
  return *pointer;
}

inline std::string_view required_text(const char* text, std::string_view name) {
  return &required(text, name);
}

inline std::string optional_text(const char* text) {
  return text != nullptr ? text : "";
}

inline std::filesystem::path path_of(std::string_view utf8) {
  return std::u8string(utf8.begin(), utf8.end());
}

// An empty one may be null.
template <typename T>
std::span<T> array_of(T* first, size_t count, std::string_view name) {
  if (count > PTRDIFF_MAX / sizeof(T)) {
    fail(ErrorCode::InvalidArgument, "{} cannot have {} elements", name, count);
  }
  return {count == 0 ? first : &required(first, name), count};
}

inline std::span<const std::byte> bytes_of(const void* data, size_t count) {
  return array_of(static_cast<const std::byte*>(data), count, "data");
}

// Gives the caller the handle whose members make() returns, or null.
template <typename Handle, typename Make>
idt_status create(Handle** out, const Make& make) {
  return guard([&] {
    required(out, "the handle's address") = nullptr;
    *out = new Handle(make());
  });
}

// A struct that starts with its size. A caller's may be shorter than this library's, and then gets
// the defaults, or longer, if it sets nothing in the rest.
void read_sized(const void* given, std::span<std::byte> known);
void write_sized(std::span<const std::byte> known, void* wanted);

template <typename Options>
Options read_options(const Options* given, Options defaults = {}) {
  if (given != nullptr) {
    read_sized(given, std::as_writable_bytes(std::span(&defaults, 1)));
  }
  return defaults;
}

template <typename Sized>
void write_sized(const Sized& known, Sized* wanted, std::string_view name) {
  write_sized(std::as_bytes(std::span(&known, 1)), &required(wanted, name));
}

// Holds a handle that takes one call at a time.
template <typename Handle>
class Turn {
 public:
  explicit Turn(Handle* handle) : handle_(required(handle, Handle::name)) {
    if (handle_.busy.exchange(true, std::memory_order_acquire)) {
      fail(ErrorCode::Busy, "the {} is in use by another call", Handle::name);
    }
  }
  ~Turn() { handle_.busy.store(false, std::memory_order_release); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  Handle* operator->() const { return &handle_; }

 private:
  Handle& handle_;
};

DType to_dtype(idt_dtype dtype);
Shape to_shape(const idt_shape& shape);
idt_shape to_c(const Shape& shape);
idt_tensor_info describe(const std::string& name, const ir::TensorType& type);

}  // namespace idaten::api
