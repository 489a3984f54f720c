// The parts of LiteRT's classic delegate interface that are used here. No package ships its
// headers, and its library exports none of its functions. Newer releases only append to these
// structures.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>

namespace idaten::integrations::litert {

enum class Status : int { Ok, Error };
enum class Allocation : int { None, Mapped, Arena, PersistentArena, Dynamic };
enum class QuantisationKind : int { None, Affine, Blockwise };

// The elements follow it.
template <typename T>
struct Array {
  int size;
};

template <typename T>
std::span<const T> elements(const Array<T>* array) {
  if (array == nullptr) {
    return {};
  }
  return {reinterpret_cast<const T*>(array + 1), static_cast<size_t>(array->size)};
}

using IntArray = Array<int>;
using OwnedIntArray = std::unique_ptr<IntArray, decltype(&std::free)>;

// The host frees those that it is given with free().
template <typename Range>
OwnedIntArray make_int_array(const Range& values) {
  const size_t size = values.end() - values.begin();
  OwnedIntArray array(static_cast<IntArray*>(std::malloc(sizeof(int) * (size + 1))), std::free);
  if (!array) {
    throw std::bad_alloc();
  }
  array->size = static_cast<int>(size);
  int* next = reinterpret_cast<int*>(array.get() + 1);
  for (const auto value : values) {
    *next++ = static_cast<int>(value);
  }
  return array;
}

struct AffineQuantisation {
  const Array<float>* scales;
  const IntArray* zeros;
  int32_t axis;
};

struct BlockwiseQuantisation {
  int32_t scales;  // Both are indices of tensors.
  int32_t zeros;
  int32_t block;
};

struct SparseLevel {
  int format;  // 0 is dense.
  int extent;
  const IntArray* segments;
  const IntArray* indices;
};

struct SparseLayout {
  const IntArray* axis_of_level;
  const IntArray* blocked_axes;
  const SparseLevel* levels;
  int level_count;
};

struct Tensor {
  int type;
  void* data;
  const IntArray* shape;
  float scale;
  int32_t zero;
  Allocation allocation;
  size_t bytes;
  const void* allocator;
  const char* name;
  void* delegate;
  int buffer_handle;
  bool is_stale;
  bool is_variable;
  QuantisationKind quantisation_kind;
  const void* quantisation;
  const SparseLayout* sparsity;
  const IntArray* shape_signature;
};

struct Node {
  const IntArray* inputs;
  const IntArray* outputs;
  const IntArray* intermediates;
  const IntArray* temporaries;
  void* user_data;
  const void* builtin_options;
  const char* custom_options;
  int custom_options_size;
};

struct Context;
struct Delegate;

struct Registration {
  void* (*init)(Context*, const char* buffer, size_t length);
  void (*free)(Context*, void* user_data);
  Status (*prepare)(Context*, Node*);
  Status (*invoke)(Context*, Node*);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  void* external;
  void* asynchronous_kernel;
  uint64_t in_place;
};

struct Context {
  size_t tensor_count;
  Status (*get_execution_plan)(Context*, IntArray** plan);
  Tensor* tensors;
  void* implementation;
  Status (*resize_tensor)(Context*, Tensor*, IntArray* shape);
  void (*report_error)(Context*, const char* format, ...);
  void* add_tensors;
  Status (*get_node)(Context*, int index, Node**, Registration**);
  Status (*replace_nodes)(Context*, Registration, const IntArray* nodes, Delegate*);
  int threads;  // -1 if the user has not said.
};

struct Delegate {
  static constexpr int64_t allows_dynamic_tensors = 1;

  void* data;
  Status (*prepare)(Context*, Delegate*);
  void* buffer_functions[3];
  int64_t flags;
  void* opaque_builder;
};

// The buffer that a delegate's kernel is initialised with.
struct Subset {
  Delegate* delegate;
  const IntArray* nodes;
  const IntArray* inputs;
  const IntArray* outputs;
};

static_assert(sizeof(void*) == 8, "the layouts are those of 64-bit systems");
static_assert(sizeof(Tensor) == 112 && offsetof(Tensor, allocation) == 32 &&
              offsetof(Tensor, is_variable) == 77 && offsetof(Tensor, quantisation_kind) == 80);
static_assert(offsetof(Node, user_data) == 32 && offsetof(Node, custom_options_size) == 56);
static_assert(sizeof(Registration) == 88 && offsetof(Registration, version) == 56);
static_assert(offsetof(Context, replace_nodes) == 64 && offsetof(Context, threads) == 72);
static_assert(sizeof(Delegate) == 56 && offsetof(Delegate, flags) == 40);
static_assert(sizeof(SparseLevel) == 24 && offsetof(SparseLayout, level_count) == 24);

}  // namespace idaten::integrations::litert
