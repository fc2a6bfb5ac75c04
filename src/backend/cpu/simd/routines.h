// The inner loops, which are compiled once for each instruction set. They work on floats, and all steps count floats.
// Any of them may read, and ignore, up to kOverread floats past the end of what it is given. None writes there.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "backend/cpu/simd/lookahead.h"
#include "graph/ops/function.h"
#include "graph/ops/letterbox.h"
#include "graph/ops/reductions.h"

namespace lobula::cpu {

using Index = std::int64_t;

constexpr Index kMaxLanes = 16;
constexpr Index kOverread = kMaxLanes;

/// A matrix with any steps.
template <class T>
struct Strided {
  T* data = nullptr;
  Index row_step = 0;
  Index column_step = 1;
};

/// A position in a batch of pictures.
struct Place {
  Index picture = 0;
  Index y = 0;
  Index x = 0;
  Index channel = 0;
};

/// Channels-last pictures.
struct Pictures {
  float* data = nullptr;
  Index picture_step = 0;
  Index row_step = 0;
  Index pixel_step = 0;

  float* at(const Place& place) const {
    return data + place.picture * picture_step + place.y * row_step + place.x * pixel_step + place.channel;
  }
};

/// A function of one number. Cast stands for none.
struct Unary {
  ops::Function function = ops::Function::Cast;
  float alpha = 0;
  float beta = 0;
};

/// One pass of an epilogue: activation(x + before) + after. A residual without data is left out.
struct Pass {
  Pictures before;
  Unary activation;
  const float* slopes = nullptr;  ///< For each channel, if the activation is PRelu.
  Pictures after;
};

/// Where sums go, and what happens to them on the way.
struct Sink {
  Pictures output;
  std::span<const Pass> passes;

  /// Queues the residuals and the output of `count` pixels of a row.
  void queue(const Place& place, Index channels, Index count, Lookahead& lookahead) const {
    for (const Pass& pass : passes)
      for (const Pictures* residual : {&pass.before, &pass.after})
        if (residual->data != nullptr) lookahead.add(residual->at(place), channels, residual->pixel_step, count);
    lookahead.add(output.at(place), channels, output.pixel_step, count);
  }
};

/// The input elements behind a series of output pixels. Pixel i starts at column i % columns of row i / columns, and
/// takes `run_length` consecutive elements at each of `runs` from there.
struct Patches {
  const float* data = nullptr;
  Index count = 0;
  Index columns = 0;
  Index pixel_step = 0;
  Index row_step = 0;
  std::span<const Index> runs;
  Index run_length = 0;
};

/// The runs of a patch whose elements are all consecutive.
inline constexpr std::array<Index, 1> kOneRun{0};

/// The weights of up to Routines::panel_vectors vectors of filters, as [depth][filters, in whole vectors].
struct Panel {
  const float* weights = nullptr;
  const float* bias = nullptr;  ///< May be null.
  Index filters = 0;
};

/// What a window makes of each channel on its own.
struct ChannelWindow {
  enum class Kind : std::uint8_t { Weighted, Max, Mean };

  Kind kind = Kind::Weighted;
  Index channels = 0;
  const float* weights = nullptr;  ///< Weighted: for each vector of channels, the bias and then each run's weight.
  const float* scales = nullptr;   ///< Mean: for each pixel, one over the count of what it sums.
};

/// One output row of a depthwise 3x3 convolution, which reads the picture where it lies.
struct DepthwiseRow {
  std::array<const float*, 3> rows{};  ///< The first pixel of each input row, or null for a row of padding.
  Index pixel_step = 0;
  Index input_width = 0;
  Index output_width = 0;
  Index pad_before = 0;
  Index stride = 1;    ///< 1 or 2.
  Index next_row = 0;  ///< From these rows to those of the next output row, which are fetched on the way.
};

/// Winograd's ways to do a 3x3 convolution, a square tile of outputs at a time.
enum class WinogradScheme : std::uint8_t { Tile2, Tile4, Tile4Stride2 };

/// The points at which the schemes evaluate their polynomials, besides 0 and infinity, and for stride 2 also 1 and -1.
/// For Tile4, these give a quarter of the rounding error that the usual 1 and 2 do.
constexpr float kWinogradNear = 0.625F;
constexpr float kWinogradFar = 1.5F;
constexpr float kWinogradStride2 = 0.5F;

/// Consecutive tiles of a convolution, numbered along rows, then down each picture, then through the batch.
struct WinogradTiles {
  WinogradScheme scheme = WinogradScheme::Tile4;
  Index first = 0;
  Index count = 0;
  std::array<Index, 2> input_size{};  ///< Each pair is (vertical, horizontal).
  std::array<Index, 2> output_size{};
  std::array<Index, 2> pad_before{};
  Index channels = 0;
  float* transformed = nullptr;  ///< [point][tile][channels, in whole vectors]
  Index transformed_step = 0;    ///< From a point to the next.
  float* products = nullptr;     ///< [tile][point][a panel's filters, in whole vectors]
  Index products_step = 0;       ///< From a tile to the next.
};

/// One resized row of one colour. Each word holds a source pixel, with the colour's byte at bit `shift`.
struct BilinearRow {
  std::array<const std::uint32_t*, 2> left{};  ///< In the upper and the lower source row.
  std::array<const std::uint32_t*, 2> right{};
  const std::uint32_t* column_weights = nullptr;  ///< The left one in the low half, the right one in the high half.
  std::array<int, 2> row_weights{};
  int shift = 0;
  float mean = 0;
  float scale = 1;
};

struct Routines {
  std::string_view name;
  Index lanes;
  Index panel_vectors;

  /// Pixel i of the patches, times the panel, goes to column place.x + i, which may run on into the next rows.
  void (*multiply)(const Patches& patches, const Panel& panel, const Sink& sink, const Place& place,
                   Lookahead& lookahead);
  /// Likewise for each channel alone. The patches' runs are the window's taps.
  void (*slide)(const Patches& patches, const ChannelWindow& window, const Sink& sink, const Place& place);

  void (*depthwise_row)(const DepthwiseRow& row, const ChannelWindow& window, const Sink& sink, const Place& place);

  /// Fills tiles.transformed.
  void (*winograd_input)(const WinogradTiles& tiles, const Pictures& input);
  /// Computes the outputs from `channel` on. The panel holds the weights of one point after another.
  void (*winograd_output)(const WinogradTiles& tiles, const Panel& panel, const Sink& sink, Index channel,
                          Lookahead& lookahead);

  void (*copy)(Index rows, Index columns, const Strided<const float>& from, const Strided<float>& to);
  /// Any function but Input and Constant, on as many operands as it takes. Truth values are 0 and 1.
  void (*map)(const Unary& function, const std::array<const float*, 3>& operands, float* result, Index count);
  /// result += weight * x
  void (*add_scaled)(const float* x, float weight, float* result, Index count);

  // Each of these works on every row of `x`, which has a column step of 1, as `result` has if it is a matrix.
  void (*softmax)(Index rows, Index columns, const Strided<const float>& x, float scale, const Strided<float>& result);
  void (*softmax_mean)(Index rows, Index columns, const Strided<const float>& x, const float* weights, float* result);
  void (*standardise)(Index rows, Index columns, const Strided<const float>& x, float epsilon,
                      const Strided<float>& result);
  /// Down each column instead, and then times the column's scale, plus its bias.
  void (*normalise_columns)(Index rows, Index columns, const Strided<const float>& x, float epsilon,
                            const float* scales, const float* biases, const Strided<float>& result);
  /// Sum, Mean, Max or Min.
  void (*reduce)(Index rows, Index columns, const Strided<const float>& x, ops::Reduce::Kind kind, float* result);
  /// The first of the highest elements, and its column.
  void (*find_best)(Index rows, Index columns, const Strided<const float>& x, float* best, float* column);

  /// In place, from words whose bytes are Y, U and V to words of red, green and blue. It rounds `count` up to lanes.
  void (*yuv_to_rgb)(const ops::YuvMatrix& matrix, std::uint32_t* words, Index count);
  void (*blend_row)(const BilinearRow& row, float* result, Index count);
};

/// For each instruction set that this processor has, the fastest first.
std::vector<const Routines*> supported_routines();

}  // namespace lobula::cpu
