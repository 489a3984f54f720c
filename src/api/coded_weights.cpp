#include "api/coded_weights.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "frontends/dynamic_linear.h"

namespace idaten::api {
namespace {

enum Input { X, Codes, Scales, Zeros, Bias, Count };

// A front end's builder that has a graph on loan.
struct Borrower {
  explicit Borrower(ir::Graph& graph) : lender(graph) { builder.graph = std::move(lender); }
  ~Borrower() { lender = std::move(builder.graph); }
  Borrower(const Borrower&) = delete;
  Borrower& operator=(const Borrower&) = delete;

  ir::Graph& lender;
  frontends::Builder builder;
};

std::shared_ptr<const ir::Literal> constant(const ir::Graph& graph, ir::ValueId id,
                                            std::string_view name) {
  if (id == ir::absent || !graph.value(id).is_constant()) {
    fail(ErrorCode::InvalidArgument, "the {} must be a constant", name);
  }
  return graph.value(id).read();
}

frontends::CodedMatrix read_matrix(const ir::Graph& graph, std::span<const ir::ValueId> inputs,
                                   Attributes& attributes) {
  const auto codes = constant(graph, inputs[Codes], "codes");
  const auto& [dtype, shape] = codes->type;
  if ((dtype != DType::I8 && dtype != DType::U8) || shape.rank() != 2) {
    fail(ErrorCode::InvalidArgument, "the codes must be a matrix of i8 or u8, not {} {}",
         name_of(dtype), shape.to_string());
  }
  const size_t bits = attributes.size("bits", 8);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail(ErrorCode::InvalidArgument, "bits must be 2, 4 or 8, not {}", bits);
  }
  const size_t stride = checked_multiply(shape[1], 8 / bits);
  const Shape& x = graph.value(inputs[X]).type.shape;
  const size_t depth = x.rank() == 0 || x.back() == dynamic ? stride : x.back();
  if (divide_up(depth, 8 / bits) != shape[1]) {
    fail(ErrorCode::InvalidArgument, "x of shape {} needs rows of {} bytes of codes, not {}",
         x.to_string(), divide_up(depth, 8 / bits), shape[1]);
  }
  const auto numbers = [&](Input input, std::string_view name) {
    return constant(graph, inputs[input], name)->view().to_vector<float>();
  };
  return {
      .columns = shape[0],
      .depth = depth,
      .bits = static_cast<int>(bits),
      .is_signed = dtype == DType::I8,
      .stride = stride,
      .read = [codes](size_t offset, size_t bytes,
                      std::byte* out) { std::copy_n(codes->bytes.data() + offset, bytes, out); },
      .block = attributes.size("block", 0),
      .scales = numbers(Scales, "scales"),
      .zeros = inputs[Zeros] == ir::absent ? std::vector<float>() : numbers(Zeros, "zeros")};
}

}  // namespace

ir::ValueId add_dynamic_linear(ir::Graph& graph, std::span<const ir::ValueId> inputs,
                               Attributes& attributes) {
  if (inputs.empty() || inputs.size() > Count || inputs[X] == ir::absent) {
    fail(ErrorCode::InvalidArgument, "it takes x, codes and scales, and may take zeros and a bias");
  }
  std::vector<ir::ValueId> all(inputs.begin(), inputs.end());
  all.resize(Count, ir::absent);
  frontends::CodedMatrix weight = read_matrix(graph, all, attributes);
  std::string name = attributes.text("name");
  attributes.check_all_read();

  Borrower borrower(graph);
  frontends::Builder* builder = &borrower.builder;
  builder->node_name = std::move(name);
  return frontends::dynamic_linear({builder, all[X]}, std::move(weight), {builder, all[Bias]}).id;
}

}  // namespace idaten::api
