#include <algorithm>
#include <array>
#include <numeric>

#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

Failure run(const Scatter& op, const Operands& in) {
  for (Shard shard = 0; shard < op.shards; ++shard) {
    std::copy_n(in[Scatter::X].data, in[Scatter::X].type.bytes(), in.result(shard).data);
  }
  return nullptr;
}

Failure run(const PartialLinear& op, const Operands& in) {
  const TensorView& x = in[PartialLinear::X];
  const TensorView& weight = in[PartialLinear::Weight];
  const size_t columns = weight.shape()[0];
  for (size_t part = 0; part < op.parts.size(); ++part) {
    const size_t begin = part == 0 ? 0 : op.parts[part - 1].back();
    for (size_t place = 0; place < in.result().size(); ++place) {
      const float* row = x.as<float>() + place / columns * x.shape()[1];
      const float* weights = weight.as<float>() + place % columns * weight.shape()[1] + op.skipped;
      in.result(part).as<float>()[place] = static_cast<float>(
          std::inner_product(row + begin, row + op.parts[part].back(), weights + begin, 0.0,
                             std::plus<double>(), std::multiplies<double>()));
    }
  }
  return nullptr;
}

Failure run(const GatherSum& op, const Operands& in) {
  const size_t addends = op.addends(in.size());
  for (size_t place = 0; place < in.result().size(); ++place) {
    std::array<float, GatherSum::max_pending> stack{};
    size_t pending = 0;
    for (size_t part = 0; part < op.parts(); ++part) {
      stack[pending++] = in[part].as<float>()[place];
      for (size_t merge = 0; merge < op.merges[part]; ++merge, --pending) {
        stack[pending - 2] += stack[pending - 1];
      }
    }
    for (Shard shard = 0; shard < op.shards; ++shard) {
      float sum = stack[0];
      for (size_t index = 0; index < addends; ++index) {
        const TensorView& addend = in[op.parts() + shard * addends + index];
        sum += addend.as<float>()[place % addend.size()];
      }
      in.result(shard).as<float>()[place] = sum;
    }
  }
  return nullptr;
}

Failure run(const GatherColumns& op, const Operands& in) {
  for (size_t copy = 0; copy < std::max<size_t>(op.shards, 1); ++copy) {
    float* out = in.result(copy).as<float>();
    for (size_t row = 0; row < in.result().size() / in.result().shape().back(); ++row) {
      for (size_t part = 0; part < in.size(); ++part) {
        const size_t width = in[part].shape().back();
        out = std::copy_n(in[part].as<float>() + row * width, width, out);
      }
    }
  }
  return nullptr;
}

Failure run(const GatherExperts& op, const Operands& in) {
  const size_t width = in.result().shape()[2];
  for (Shard shard = 0; shard < op.shards; ++shard) {
    const TensorView& choices = in[op.ends.size() + shard];
    for (size_t slot = 0; slot < choices.size(); ++slot) {
      const auto end = std::ranges::upper_bound(op.ends, size_t{choices.as<uint32_t>()[slot]});
      if (end == op.ends.end()) {
        return index_out_of_range;
      }
      std::copy_n(in[end - op.ends.begin()].as<float>() + slot * width, width,
                  in.result(shard).as<float>() + slot * width);
    }
  }
  return nullptr;
}

Failure run(const AllGather& /*op*/, const Operands& /*in*/) {
  return "one rank's part of a graph cannot be evaluated alone";
}

}  // namespace idaten::reference
