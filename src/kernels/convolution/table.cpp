#include "kernels/table.h"

#include "kernels/convolution/entries.h"
#include "kernels/convolution/halves.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

using namespace convolution;

template <size_t Width, size_t Stride>
constexpr SlidingKernel sliding = {Width, Stride, false, slide<Width, Stride, false>};

template <size_t Stride>
constexpr SlidingKernel first_layer = {3, Stride, true,
                                       slides_dense_layers ? slide<3, Stride, true> : nullptr};

template <typename Scheme>
constexpr WinogradKernels winograd = {Scheme::shape, Winograd<Scheme>::transform_weights,
                                      Winograd<Scheme>::transform_input,
                                      Winograd<Scheme>::transform_output};

}  // namespace

constinit const ConvolutionKernels convolution_kernels = {
    .lanes = lanes,
    .panel_vectors = convolution::panel_vectors,
    .tile_pixels = tallest_tile<convolution::panel_vectors>,
    .pack_panel = convolution::pack_panel,
    .multiply = convolution::multiply,
    .multiply_pointwise = multiply_pointwise,
    .multiply_pairs = lanes == paired_lanes ? multiply_pairs : nullptr,
    .multiply_narrow = lanes > least_group ? multiply_narrow : nullptr,
    .multiply_group_points = multiply_group_points,
    .depthwise = convolution::depthwise,
    .sliding = {sliding<3, 1>, sliding<3, 2>, sliding<5, 1>, sliding<5, 2>, sliding<7, 1>,
                first_layer<1>, first_layer<2>},
    .winograd_2 = winograd<TwoOfThree>,
    .winograd_4 = winograd<SixPoints<4>>,
    .winograd_four_taps = winograd<SixPoints<3>>,
    .winograd_five_taps = winograd<SixPoints<2>>,
    .winograd_strided = winograd<TwoOfThreeStrided>,
    .multiply_small_image = multiplies_small_images ? convolution::multiply_small_image : nullptr,
#ifdef IDATEN_HALF_ARITHMETIC
    .halves = {half_feature, half_lanes, half_panel_vectors, multiply_halves},
#endif
};

}  // namespace idaten::kernels::IDATEN_ISA
