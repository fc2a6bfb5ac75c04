// What the convolutions' tactics share.
#pragma once

#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "graph/ops/conv.h"

namespace lobula::cuda {

constexpr std::int64_t kWidestTile = 256;  ///< In filters.

struct ConvShape {
  /// Of a Conv or Pool step.
  ConvShape(const Step& step, const ops::Window& sliding);

  std::int64_t taps() const { return window.size[0] * window.size[1]; }
  std::int64_t output_pixels() const { return pictures * output_height * output_width; }
  /// The input pixels under `outputs` adjacent windows, along an axis (0 or 1).
  std::int64_t span(int axis, std::int64_t outputs) const {
    return (outputs - 1) * window.stride.at(axis) + (window.size.at(axis) - 1) * window.dilation.at(axis) + 1;
  }

  ops::Window window;
  std::int64_t pictures;
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  std::int64_t filters = 0;  ///< Of all outputs together.
  std::int64_t output_height;
  std::int64_t output_width;
};

/// The outputs whose windows reach into padding that is not zeros, and so need a bias of their own. Along each axis,
/// edge 0 is the inside; then come the first outputs, and then the last, counted from the end.
struct Edges {
  explicit Edges(const Step& conv);

  std::int64_t along(int axis) const { return 1 + before.at(axis) + after.at(axis); }
  std::int64_t count() const { return along(0) * along(1); }

  ops::Window::Pair outputs{};
  ops::Window::Pair before{};
  ops::Window::Pair after{};
};

/// The sizes and window that kernels/conv/epilogue.cuh lists, with Input and CHANNEL_STRIDE.
Source window_source(const Step& step, const ConvShape& shape);
/// Everything that kernels/conv/epilogue.cuh lists, and the same two.
Source conv_source(const Step& step, const ConvShape& shape);
/// A convolution's epilogue, in terms of `sum`, `residual` and `slope`.
std::string epilogue_expression(const Step& step);
/// The residual (for Add) or the slopes (for PRelu), or null.
const View* operand_of(const Step& step, ops::Function function);
/// The kernel's NUMBER_KINDS: how many floats its epilogue takes for each filter.
std::int64_t number_kinds(const Step& step);
/// The input and the weights, then what fills a ConvOperands.
std::vector<Argument> conv_arguments(const Job& job, Argument input, Packer weights);

/// A convolution's weights, of any type, with zeros past the last filter and channel.
class Weights {
 public:
  /// With Float16, each is rounded to a half. That throws ModelError for one that is too large.
  explicit Weights(const Job& job, DataType rounded_to = DataType::Float32);

  float at(std::int64_t filter, std::int64_t channel, std::int64_t tap) const {
    const bool real = filter < filters_ && channel < channels_ && tap < taps_;
    return real ? values_[(filter * channels_ + channel) * taps_ + tap] : 0;
  }

 private:
  Tensor tensor_;
  std::span<const float> values_;
  std::int64_t filters_;
  std::int64_t channels_;
  std::int64_t taps_;
};

/// The filter that a column of a tensor-core tile holds; see kernels/conv/fragments.cuh.
std::int64_t filter_of_column(std::int64_t column, std::int64_t tile_columns, std::int64_t run = 8);
/// The longest run of filters that a thread may store at once, from tiles of that width.
std::int64_t longest_run(const Step& step, std::int64_t tile_columns);

}  // namespace lobula::cuda
