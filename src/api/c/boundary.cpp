#include "api/c/boundary.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/utf8.h"

namespace idaten::api {
namespace {

// The C interface numbers these as the library does.
static_assert(IDT_BOOL + 1 == dtypes.size() && IDT_U8 == static_cast<int>(DType::U8));
static_assert(IDT_BUSY == IDT_INVALID_ARGUMENT + static_cast<int>(ErrorCode::Busy));
static_assert(IDT_DYNAMIC == dynamic && IDT_MAX_RANK == Shape::max_rank);

constexpr size_t largest_struct = 4096;

// It neither allocates nor is destroyed, so it serves without memory, and while the process exits.
thread_local char last_error[4096];

idt_status record(idt_status status, std::string_view message) noexcept {
  last_error[whole_prefix(message, sizeof last_error - 1).copy(last_error, sizeof last_error)] =
      '\0';
  return status;
}

size_t size_of_struct(const void* start) {
  size_t size = 0;
  std::memcpy(&size, start, sizeof size);
  if (size == 0 || size > largest_struct || size % sizeof(size_t) != 0) {
    fail(ErrorCode::InvalidArgument, "a struct's size is {}; set it with sizeof", size);
  }
  return size;
}

}  // namespace

idt_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(IDT_INVALID_ARGUMENT + static_cast<idt_status>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return record(IDT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::length_error&) {
    return record(IDT_OUT_OF_MEMORY, "out of memory: a size is too large to allocate");
  } catch (const std::filesystem::filesystem_error& error) {
    return record(IDT_IO_ERROR, error.what());
  } catch (const std::exception& error) {
    return record(IDT_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record(IDT_INTERNAL_ERROR, "a callback threw an exception");
  }
}

void refuse_null(std::string_view name) {
  fail(ErrorCode::InvalidArgument, "{} is NULL", name);
}

void read_sized(const void* given, std::span<std::byte> known) {
  const std::span bytes(static_cast<const std::byte*>(given), size_of_struct(given));
  const size_t common = std::min(bytes.size(), known.size());
  if (std::ranges::any_of(bytes.subspan(common), std::to_integer<bool>)) {
    fail(ErrorCode::Unsupported, "an option is newer than this library, version {}", idt_version());
  }
  std::ranges::copy(bytes.first(common), known.begin());
}

void write_sized(std::span<const std::byte> known, void* wanted) {
  const auto bytes =
      std::span(static_cast<std::byte*>(wanted), size_of_struct(wanted)).subspan(sizeof(size_t));
  known = known.subspan(sizeof(size_t));
  std::ranges::fill(bytes, std::byte{0});
  std::ranges::copy(known.first(std::min(bytes.size(), known.size())), bytes.begin());
}

DType to_dtype(idt_dtype dtype) {
  if (dtype < IDT_F32 || dtype > IDT_BOOL) {
    fail(ErrorCode::InvalidArgument, "{} is not an idt_dtype", dtype);
  }
  return static_cast<DType>(dtype);
}

Shape to_shape(const idt_shape& shape) {
  if (shape.rank == IDT_DYNAMIC) {
    return Shape::unranked();
  }
  if (shape.rank > IDT_MAX_RANK) {
    fail(ErrorCode::InvalidArgument, "a shape has the rank {}; the most is {}", shape.rank,
         IDT_MAX_RANK);
  }
  Shape result;
  for (const size_t extent : std::span(shape.extents, shape.rank)) {
    result.push_back(extent);
  }
  return result;
}

idt_shape to_c(const Shape& shape) {
  idt_shape result = {shape.is_ranked() ? shape.rank() : IDT_DYNAMIC};
  std::ranges::copy(shape, result.extents);
  return result;
}

idt_tensor_info describe(const std::string& name, const ir::TensorType& type) {
  return {name.c_str(), static_cast<idt_dtype>(type.dtype), to_c(type.shape)};
}

}  // namespace idaten::api

const char* idt_last_error() {
  return idaten::api::last_error;
}

const char* idt_version() {
  return IDATEN_VERSION;
}
