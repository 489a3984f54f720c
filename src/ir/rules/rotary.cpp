#include "ir/rules/rules.h"

namespace idaten::ir {

template <>
Schema describe<RotaryTable>() {
  return {"rotary_table",
          {{"positions"},
           {"frequencies"},
           {"long_frequencies", Role::Data, optional},
           {"regimes", Role::Data, optional}}};
}

template <>
void infer(const RotaryTable& /*op*/, const Inputs& in, Results& out) {
  in.expect(RotaryTable::Positions, DType::I32);
  in.expect(RotaryTable::Frequencies, DType::F32);
  in.expect(RotaryTable::LongFrequencies, DType::F32);
  in.expect(RotaryTable::Regimes, DType::I32);
  in.require(in.has(RotaryTable::LongFrequencies) == in.has(RotaryTable::Regimes),
             "both long frequencies and regimes, or neither");
  out[0].dtype = DType::F32;
  const size_t pairs = in.shape(RotaryTable::Frequencies, 1)[0];
  const size_t tokens = in.shape(RotaryTable::Positions, 1)[0];
  in.expect(RotaryTable::LongFrequencies, Shape{pairs});
  in.expect(RotaryTable::Regimes, Shape{tokens});
  out[0].shape = {tokens, 2, pairs == dynamic ? dynamic : 2 * pairs};
}

template <>
Schema describe<Rope>() {
  return {"rope", {{"x"}, {"table"}}};
}

template <>
void infer(const Rope& /*op*/, const Inputs& in, Results& out) {
  in.expect(Rope::X, DType::F32);
  in.expect(Rope::Table, DType::F32);
  const Shape& x = in.shape(Rope::X, 3);
  in.require(x.elements(1) != dynamic && x.elements(1) != 0,
             "heads of a fixed, non-zero number and size");
  in.expect(Rope::Table, {x[0], 2, dynamic});
  out[0].shape = x;
  const size_t width = in.shape(Rope::Table, 3)[2];
  in.require(width == dynamic || (width % 2 == 0 && width <= x[2]),
             "a table of an even width of at most the head size ({}), not {}", x[2], width);
}

}  // namespace idaten::ir
