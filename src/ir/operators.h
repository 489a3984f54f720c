// The operators. Each lists its inputs in an enumeration; those marked optional may be absent.
// Axes may be negative, counting from the end, and broadcasting is NumPy's.
#pragma once

#include <variant>

#include "ir/operators/control.h"
#include "ir/operators/decoding.h"
#include "ir/operators/delta_net.h"
#include "ir/operators/elementwise.h"
#include "ir/operators/experts.h"
#include "ir/operators/image.h"
#include "ir/operators/indexing.h"
#include "ir/operators/products.h"
#include "ir/operators/quantised.h"
#include "ir/operators/reductions.h"
#include "ir/operators/rotary.h"
#include "ir/operators/shards.h"
#include "ir/operators/state.h"
#include "ir/operators/views.h"

namespace idaten::ir {

using Operator = std::variant<Unary, Binary, Select, Cast, Reseed,                            //
                              Reshape, Squeeze, Unsqueeze, Transpose, Slice, Expand,          //
                              ShapeOf, Range, Concat, Pad, Gather, GatherElements, GatherNd,  //
                              ScatterElements, ScatterNd, NonZero, TopK,                      //
                              Reduce, ArgReduce, CumulativeSum, Softmax, Norm, GroupNorm,     //
                              ResidualNorm,                                                   //
                              Linear, MatMul, DotProductAttention, TextAttention, Recurrent,  //
                              Convolution, Pool, Unpool, Resize, GridSample,                  //
                              Quantise, Dequantise, QuantiseToRange, LookUp,                  //
                              Coded<Binary>, Coded<Pool>, Coded<Reduce>, Coded<Resize>,       //
                              IntegerLinear, IntegerConvolution,                              //
                              Embedding, RotaryTable, Rope, StoreKv, Attention,               //
                              CausalConvolution, DeltaRule,                                   //
                              Scatter, PartialLinear, GatherSum, GatherColumns,               //
                              GatherExperts, AllGather,                                       //
                              ChooseExperts, ExpertLinear, MixExperts,                        //
                              If, Loop>;

}  // namespace idaten::ir
