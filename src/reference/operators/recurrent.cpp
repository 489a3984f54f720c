#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

// One sequence of the batch in one direction. Gates are in ONNX's order.
class Sequence {
 public:
  static constexpr size_t most_gates = 4;

  static size_t scratch_numbers(const Operands& in) {
    return (3 + 2 * most_gates) * in.result().shape().back() + in[Recurrent::X].shape().back();
  }

  Sequence(const Recurrent& op, const Operands& in, size_t direction, size_t member)
      : op_(op), in_(in), direction_(direction), member_(member) {
    double* next = in.scratch<double>();
    const auto take = [&](size_t count) {
      return std::span(std::exchange(next, next + count), count);
    };
    state_ = take(width_);
    cell_ = take(width_);
    reset_state_ = take(width_);
    from_input_ = take(rows_);
    from_state_ = take(rows_);
    x_ = take(in[Recurrent::X].shape().back());
  }

  // Steps after the sequence's length give zeros, and so does the end of an empty sequence.
  void run(size_t length) {
    const Shape& out = in_.result().shape();
    const size_t batch = out[2];
    const Elements ends = {(direction_ * batch + member_) * width_, width_};
    const auto output = [&](size_t time) {
      return Elements{time * out.elements(1) + ends.first, width_};
    };
    std::ranges::fill(state_, 0);
    for (size_t time = length; time < out[0]; ++time) {
      write(in_.result(), output(time), state_.data());
    }
    const auto initial = [&](size_t input, size_t unit) {
      return length == 0 ? 0 : number_at(in_.find(input), ends.first + unit);
    };
    for (size_t unit = 0; unit < width_; ++unit) {
      state_[unit] = initial(Recurrent::State, unit);
      cell_[unit] = initial(Recurrent::CellState, unit);
    }

    const bool backward = op_.direction == Direction::Backward || direction_ == 1;
    for (size_t count = 0; count < length; ++count) {
      const size_t time = backward ? length - 1 - count : count;
      read(in_[Recurrent::X], {(time * batch + member_) * x_.size(), x_.size()}, x_.data());
      step();
      write(in_.result(), output(time), state_.data());
    }
    write(in_.result(1), ends, state_.data());
    if (op_.cell == Cell::Lstm) {
      write(in_.result(2), ends, cell_.data());
    }
  }

 private:
  // One row of either weight times a vector, plus the bias that belongs to it.
  double affine(size_t weights, size_t row, std::span<const double> vector) const {
    const size_t half = 2 * direction_ + (weights == Recurrent::StateWeights ? 1 : 0);
    double sum = number_at(in_.find(Recurrent::Bias), half * rows_ + row);
    Chunk<double> numbers;
    for (size_t first = 0; first < vector.size(); first += chunk_size) {
      const size_t count = std::min(chunk_size, vector.size() - first);
      read(in_[weights], {(direction_ * rows_ + row) * vector.size() + first, count},
           numbers.data());
      sum = std::inner_product(numbers.data(), numbers.data() + count, &vector[first], sum);
    }
    return sum;
  }

  double gate(size_t index, size_t unit) const {
    return from_input_[index * width_ + unit] + from_state_[index * width_ + unit];
  }

  const UnaryFunction& activation(size_t index) const {
    return op_.activations[direction_ * op_.activations.size() / 2 + index];
  }

  double activate(size_t index, double x) const {
    return unary_element(activation(index), clamped({.low = -op_.clip, .high = op_.clip}, x));
  }

  void step() {
    for (size_t row = 0; row < rows_; ++row) {
      from_input_[row] = affine(Recurrent::InputWeights, row, x_);
      from_state_[row] = affine(Recurrent::StateWeights, row, state_);
    }
    for (size_t unit = 0; unit < width_ && op_.cell == Cell::Gru; ++unit) {
      reset_state_[unit] = activate(0, gate(1, unit)) * state_[unit];
    }
    for (size_t unit = 0; unit < width_; ++unit) {
      state_[unit] = op_.cell == Cell::Lstm  ? lstm(unit)
                     : op_.cell == Cell::Gru ? gru(unit)
                                             : activate(0, gate(0, unit));
    }
  }

  double gru(size_t unit) const {
    const size_t row = 2 * width_ + unit;
    const double update = activate(0, gate(0, unit));
    const double recalled = op_.linear_before_reset
                                ? activate(0, gate(1, unit)) * from_state_[row]
                                : affine(Recurrent::StateWeights, row, reset_state_);
    return (1 - update) * activate(1, from_input_[row] + recalled) + update * state_[unit];
  }

  double lstm(size_t unit) {
    double& cell = cell_[unit];
    const auto peeping = [&](size_t index) {
      const size_t peephole = (3 * direction_ + index) * width_ + unit;
      return activate(
          0, gate(index, unit) + cell * number_at(in_.find(Recurrent::Peepholes), peephole));
    };
    const double input = peeping(0);
    const double forget = op_.couples_input_and_forget ? 1 - input : peeping(2);
    cell = forget * cell + input * activate(1, gate(3, unit));
    return peeping(1) * unary_element(activation(2), cell);
  }

  const Recurrent& op_;
  const Operands& in_;
  size_t direction_;
  size_t member_;
  size_t width_ = in_[Recurrent::StateWeights].shape()[2];
  size_t rows_ = in_[Recurrent::StateWeights].shape()[1];
  std::span<double> state_;
  std::span<double> cell_;
  std::span<double> reset_state_;
  std::span<double> from_input_;
  std::span<double> from_state_;
  std::span<double> x_;
};

}  // namespace

size_t scratch_of(const Recurrent& /*op*/, const Operands& in) {
  return checked_multiply(Sequence::scratch_numbers(in), sizeof(double));
}

Failure run(const Recurrent& op, const Operands& in) {
  const Shape& out = in.result().shape();
  const TensorView* lengths = in.find(Recurrent::Lengths);
  for (size_t member = 0; member < out[2]; ++member) {
    const size_t length = lengths == nullptr ? out[0] : lengths->get<size_t>(member);
    if (length > out[0]) {
      return "a sequence's length is negative or more than the input has steps";
    }
    for (size_t direction = 0; direction < out[1]; ++direction) {
      Sequence(op, in, direction, member).run(length);
    }
  }
  return nullptr;
}

}  // namespace idaten::reference
