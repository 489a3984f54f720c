#include "kernels/integer_layers/entries.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

using namespace integer_layers;

template <typename Dot>
constexpr IntegerDepthwiseKernels depthwise = {
    Dot::depth, Dot::is_signed, integer_layers::Depthwise<Dot>::pack,
    integer_layers::Depthwise<Dot>::run, has_slide&& Dot::depth == 4 ? slide : nullptr};

}  // namespace

extern constinit const IntegerLayerKernels integer_layer_kernels = {
    .lanes = lanes,
    .panel_vectors = integer_layers::panel_vectors,
    .step_depth = ProductDot::depth,
    .is_signed = ProductDot::is_signed,
    .copy_bytes = copy_codes<uint8_t>,
    .copy_words = copy_codes<uint16_t>,
    .pack_panel = integer_layers::pack_panel,
    .multiply = integer_layers::multiply,
    .depthwise = depthwise<DepthwiseDot>,
    .wide_depthwise = depthwise<PairDot>,
    .winograd = {Winograd::tile_sums * vector_bytes, Winograd::transform_weights,
                 Winograd::transform_input, Winograd::multiply, Winograd::transform_output},
};

}  // namespace idaten::kernels::IDATEN_ISA
