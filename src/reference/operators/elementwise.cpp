#include <atomic>
#include <chrono>

#include "base/digest.h"
#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

// Sets each element of `out` to function(the same element of x).
template <typename Function>
void map(const TensorView& x, const TensorView& out, const Function& function) {
  with_number_type(x.type.dtype, [&]<typename T>(T /*zero*/) {
    Chunk<T> numbers;
    for (size_t first = 0, size = out.size(); first < size; first += chunk_size) {
      const Elements elements = {first, std::min(chunk_size, size - first)};
      read(x, elements, numbers.data());
      for (T& number : std::span(numbers.data(), elements.count)) {
        number = function(number);
      }
      write(out, elements, numbers.data());
    }
  });
}

}  // namespace

Failure run(const Unary& op, const Operands& in) {
  const TensorView& x = in[Unary::X];
  if (op.function.kind == UnaryKind::Not && x.type.dtype == DType::Bool) {
    map(x, in.result(), [](auto number) { return number == 0; });
  } else {
    map(x, in.result(), [&](auto number) { return unary_element(op.function, number); });
  }
  return nullptr;
}

Failure run(const Binary& op, const Operands& in) {
  const TensorView& left = in[Binary::Left];
  const TensorView& right = in[Binary::Right];
  const Shape& shape = in.result().shape();
  const Walk walk(shape, {repeating(left.shape(), shape), repeating(right.shape(), shape)});
  with_number_type(left.type.dtype, [&]<typename T>(T /*zero*/) {
    Chunk<T> lefts;
    Chunk<T> rights;
    const auto combine = [&](const Run& run) {
      read(left, elements_of(run, 0), lefts.data());
      read(right, elements_of(run, 1), rights.data());
      for (size_t index = 0; index < run.count; ++index) {
        lefts[index] = binary_element(op.kind, lefts[index], rights[index]);
      }
      write(in.result(), {run.position, run.count}, lefts.data());
    };
    walk.runs(combine, chunk_size);
  });
  return nullptr;
}

Failure run(const Select& /*op*/, const Operands& in) {
  const TensorView& out = in.result();
  const auto strides = [&](size_t input) { return repeating(in[input].shape(), out.shape()); };
  const Walk walk(out.shape(),
                  {strides(Select::Condition), strides(Select::IfTrue), strides(Select::IfFalse)});
  const auto* conditions = in[Select::Condition].as<uint8_t>();
  with_storage_type(out.type.dtype, [&]<typename T>(T /*zero*/) {
    walk.elements([&](size_t position, const Offsets& at) {
      const size_t chosen = conditions[at[0]] != 0 ? Select::IfTrue : Select::IfFalse;
      std::memcpy(out.as<T>() + position, in[chosen].as<T>() + at[chosen], sizeof(T));
    });
  });
  return nullptr;
}

Failure run(const Cast& /*op*/, const Operands& in) {
  map(in[Cast::X], in.result(), [](auto number) { return number; });
  return nullptr;
}

Failure run(const Reseed& /*op*/, const Operands& in) {
  // The clock tells processes apart, forked ones too, and the count runs within one tick of it.
  static std::atomic<uint32_t> runs;
  const uint64_t ticks = std::chrono::system_clock::now().time_since_epoch().count();
  const uint64_t seed = *in[Reseed::Seed].as<uint64_t>();
  *in.result().as<uint64_t>() = Digest().add(seed).add(ticks).add(runs++).value();
  return nullptr;
}

}  // namespace idaten::reference
