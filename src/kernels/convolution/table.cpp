#include "kernels/table.h"

#include "kernels/convolution/entries.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

using namespace convolution;

template <size_t Width, size_t Stride>
constexpr SlidingKernel sliding = {Width, Stride, depthwise<Width, Stride>};

template <size_t Size>
constexpr WinogradKernels winograd = {Size, Winograd<Size>::transform_weights,
                                      Winograd<Size>::transform_input,
                                      Winograd<Size>::transform_output};

}  // namespace

constinit const ConvolutionKernels convolution_kernels = {
    .lanes = lanes,
    .panel_vectors = convolution::panel_vectors,
    .tile_pixels = tallest_tile<convolution::panel_vectors>,
    .pack_panel = convolution::pack_panel,
    .multiply = convolution::multiply,
    .depthwise = convolution::depthwise<1, 1>,
    .sliding = {sliding<3, 1>, sliding<3, 2>, sliding<5, 1>, sliding<5, 2>},
    .winograd_2 = winograd<2>,
    .winograd_4 = winograd<4>,
};

}  // namespace idaten::kernels::IDATEN_ISA
