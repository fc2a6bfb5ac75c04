// The tilings of kernels/conv/wgmma.cuh and what each should cost. kernels/conv/wgmma_layout.cuh explains the terms.
#pragma once

#include "backend/cuda/tactics/conv_common.h"
#include "base/arithmetic.h"

namespace lobula::cuda::wgmma {

/// A convolution, or a chain that starts with one.
struct Problem {
  ConvShape shape;  ///< Of the first layer.
  std::int64_t element_bytes = 2;
  bool evenly_spaced = false;  ///< The pixels are, through all rows and pictures.
  bool diagonal = false;
  bool pooled = false;
  int links = 0;
  std::int64_t middle_filters = 0;  ///< With two links, of the first.

  // Of the last layer.
  std::int64_t filters = 0;
  std::int64_t output_bytes = 2;
  std::int64_t residual_bytes = 0;  ///< 0 for no residual.
  std::int64_t number_kinds = 1;
  bool uses_special_functions = false;

  /// Along an axis (0 or 1), the size to which a strip's pictures are padded. Neighbours share their padding.
  std::int64_t grid(int axis) const;
  /// How far the copy engine's windows reach before the first pixel (x, y) and past the last (x, y).
  std::array<int, 4> corners(bool of_grid) const;
  std::int64_t middle_bn() const { return round_up(middle_filters, 16); }
  std::int64_t last_bn() const { return round_up(ceil_div(filters, ceil_div(filters, 128)), 16); }
};

enum class Load : std::uint8_t { Flat, Im2col, Patch, Strip };

struct Tiling : Problem {
  Load load = Load::Flat;
  int teams = 1;
  bool alternate = false;
  int mi = 1;
  std::int64_t bn = 0;
  std::int64_t bk = 0;
  std::int64_t taps = 1;
  std::int64_t pixel_stages = 0;
  std::int64_t weight_stages = 0;
  double cost = 0;  ///< Estimated microseconds.

  bool shifts() const { return load == Load::Patch || load == Load::Strip; }
  bool resident() const { return weight_stages == 0; }
  std::int64_t bm() const { return std::int64_t{64} * mi * (alternate ? 1 : teams); }
  std::int64_t pixel_bytes() const { return bk * element_bytes; }
  std::int64_t patch_width() const { return 8 + (shape.window.size[1] - 1) / shape.window.stride[1]; }
  std::int64_t patch_height() const { return bm() / 8 + (shape.window.size[0] - 1) / shape.window.stride[0]; }
  std::int64_t boxes() const { return load == Load::Patch ? shape.window.stride[0] * shape.window.stride[1] : 1; }
  std::int64_t box_pixels() const;
  std::int64_t loads() const { return ceil_div(shape.channels, bk) * (shifts() ? 1 : shape.taps()); }
  std::int64_t steps() const { return ceil_div(shape.channels, bk) * shape.taps() / taps; }
  std::int64_t weight_columns() const { return diagonal ? 16 : bn; }
  std::int64_t step_bytes() const { return taps * weight_columns() * pixel_bytes(); }
  std::int64_t load_room() const { return boxes() * round_up(box_pixels() * pixel_bytes(), 1024); }
  std::int64_t link_bytes() const;
  std::int64_t shared_bytes() const;
  std::int64_t filter_tiles() const { return ceil_div(shape.filters, bn); }
  std::int64_t tiles() const;
  /// Of a thread: those that hold sums and residuals, when most are in use.
  std::int64_t live_registers() const;
  bool borrows_registers() const { return teams == 2 && live_registers() > 112; }
  int threads() const { return teams * 128 + (borrows_registers() ? 128 : resident() ? 32 : 64); }
  /// How many blocks fit a multiprocessor, by shared memory and by an estimate of registers.
  std::int64_t blocks_that_fit(const Target& target) const;
  SumOrder order() const;

  std::string name() const;
};

/// The most promising, the cheapest first. There are none if the problem is beyond the kernel's limits.
std::vector<Tiling> tilings_for(const Problem& problem, const Job& job);

/// In microseconds.
double cost_of(const Tiling& tiling, const Target& target);

/// The source of an overload of wgmma() in kernels/common/hopper.cuh.
std::string definition(std::int64_t columns, bool is_int8, bool from_registers);

}  // namespace lobula::cuda::wgmma
