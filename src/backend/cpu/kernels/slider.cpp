#include "backend/cpu/kernels/slider.h"

#include <algorithm>

#include "backend/cpu/kernels/epilogue.h"

namespace lobula::cpu {
namespace {

/// A block's input should stay in the second cache beside a panel.
constexpr Index kBlockFloats = 32 << 10;
/// With fewer pixels, a block waits for its weights.
constexpr Index kPixelsToHideWeights = 96;
constexpr Index kFewestPixels = 12;

/// Whether the pixels of the output and of each residual are evenly spaced from one row into the next.
bool rows_join(const Step& step) {
  const auto joins = [](const View& view) { return view.strides[2] == view.shape[3] * view.strides[3]; };
  const auto* conv = step.op.as<ops::Conv>();
  return joins(step.outputs[0]) &&
         (conv == nullptr || std::ranges::all_of(residual_inputs(*conv), [&](int i) { return joins(step.inputs[i]); }));
}

}  // namespace

bool Slider::suits(const Step& step, const ops::Window& window) {
  const Index outputs = step.outputs[0].shape[3];
  const Index columns = (outputs - 1) * window.stride[1] + (window.size[1] - 1) * window.dilation[1];
  const bool sparse_rows = window.stride[0] > 64 + step.inputs[0].shape[2];
  return columns <= 8 * (step.inputs[0].shape[3] + outputs) + 256 && !sparse_rows;
}

Slider::Slider(const Step& step, const ops::Window& window, const Options& options, Preparation& preparation)
    : input_(step.inputs[0]),
      address_(preparation.address(input_)),
      output_shape_(step.outputs[0].shape),
      window_(window),
      padding_(options.padding),
      panels_(options.panels),
      planar_(input_.shape[1] > 1 && input_.strides[1] != 1),
      copies_(window.pad_before != ops::Window::Pair{0, 0}),
      tap_rows_(window.dilation[0]),
      strides_(input_.strides) {
  for (int axis = 0; axis < 2; ++axis)
    copies_ |= reach(axis, output_shape_[2 + axis]) + dilated(axis) > input_.shape[2 + axis];
  cut(step, options, preparation.threads());
  if (copies_) {
    const Index rows = reach(0, ceil_div(output_shape_[2], row_parts_));
    const Index channels = input_.shape[1];
    tap_rows_ = std::min(tap_rows_, rows);
    copy_rows_ = rows + (window.size[0] - 1) * tap_rows_;
    copy_columns_ = reach(1, ceil_div(output_shape_[3], column_parts_)) + dilated(1);
    strides_ = planar_ ? Strides{0, copy_rows_ * copy_columns_, copy_columns_, 1}
                       : Strides{0, 1, copy_columns_ * channels, channels};
  }
  list_runs(options);
}

void Slider::cut(const Step& step, const Options& options, int threads) {
  const Index height = output_shape_[2];
  const Index width = output_shape_[3];
  if (options.by_rows) {
    row_parts_ = height;
    return;
  }
  const Index pixel_floats = input_.shape[1] * window_.stride[0] * window_.stride[1];
  // The output counts too, lest a layer of few channels and many filters be left with one task.
  Index most_pixels = std::max(kBlockFloats / std::max(pixel_floats, output_shape_[1] / 4), kPixelsToHideWeights);
  if (copies_) most_pixels = std::max(most_pixels, width * (window_.size[0] - 1) / window_.stride[0]);
  const ProductParts parts = cut_product({.rows = output_shape_[0] * height * width,
                                          .row_floats = pixel_floats,
                                          .fewest_rows = kFewestPixels,
                                          .most_rows = most_pixels,
                                          .panels = options.panels,
                                          .panel_floats = options.panel_floats},
                                         threads);
  const Index in_a_picture = ceil_div(parts.rows, output_shape_[0]);
  row_parts_ = rows_join(step) ? std::min(in_a_picture, height) : height;
  column_parts_ = std::clamp<Index>(in_a_picture / height, 1, width);
  panel_parts_ = parts.panels;
}

void Slider::list_runs(const Options& options) {
  struct Loop {
    Index count;
    Index step;
  };
  const Loop channels{options.channels, strides_[1]};
  const Loop rows{window_.size[0], tap_rows_ * strides_[2]};
  const Loop columns{window_.size[1], window_.dilation[1] * strides_[3]};
  std::vector<Loop> loops = planar_ ? std::vector{channels, rows, columns} : std::vector{rows, columns, channels};
  const std::size_t loops_to_keep = options.join_taps ? 0 : 2;
  while (loops.size() > loops_to_keep && (loops.back().count == 1 || loops.back().step == run_length_)) {
    run_length_ *= loops.back().count;
    loops.pop_back();
  }
  runs_ = {0};
  for (const Loop& loop : loops)
    for (const Index start : std::exchange(runs_, {}))
      for (Index i = 0; i < loop.count; ++i) runs_.push_back(start + i * loop.step);
}

void Slider::copy_block(Index picture, const Range& rows, const Range& columns, const Workspace& workspace,
                        float* to) const {
  const Routines& routines = workspace.routines;
  const Index channels = input_.shape[1];
  // A matrix for each row of the picture, of channels and columns, with its own rows contiguous in the copy.
  const auto copy = [&](const float* from, Index channel_step, Index column_step, Index count, float* target) {
    if (count <= 0) return;
    if (planar_) return routines.copy(channels, count, {from, channel_step, column_step}, {target, strides_[1]});
    routines.copy(count, channels, {from, column_step, channel_step}, {target, channels});
  };

  const Index width = reach(1, columns.count) + dilated(1);
  const Index left = columns.first * window_.stride[1] - window_.pad_before[1];
  const Index first = std::clamp<Index>(-left, 0, width);
  const Index end = std::clamp(input_.shape[3] - left, first, width);
  const Index last_tap = window_.size[0] - 1;
  for (Index row = 0; row < reach(0, rows.count) + last_tap * tap_rows_; ++row, to += strides_[2]) {
    const Index skipped = std::min(row / tap_rows_, last_tap) * (window_.dilation[0] - tap_rows_);
    const Index y = rows.first * window_.stride[0] - window_.pad_before[0] + row + skipped;
    if (y < 0 || y >= input_.shape[2] || first == end) {
      copy(&padding_, 0, 0, width, to);
      continue;
    }
    const float* from = workspace.floats(address_) + picture * input_.strides[0] + y * input_.strides[2] +
                        (left + first) * input_.strides[3];
    copy(&padding_, 0, 0, first, to);
    copy(from, input_.strides[1], input_.strides[3], end - first, to + first * strides_[3]);
    copy(&padding_, 0, 0, width - end, to + end * strides_[3]);
  }
}

Slider::Area Slider::area(Index task) const {
  // Panels vary slowest: they are cut only where the weights are large, and then a thread should keep to its own.
  const Index blocks = tasks() / panel_parts_;
  const Index number = task % blocks;
  return {.picture = number / column_parts_ / row_parts_,
          .rows = part_of(output_shape_[2], row_parts_, number / column_parts_ % row_parts_),
          .columns = part_of(output_shape_[3], column_parts_, number % column_parts_),
          .panels = part_of(panels_, panel_parts_, task / blocks)};
}

Patches Slider::patches(const Area& area, const Workspace& workspace, float* scratch) const {
  Patches patches{.data = scratch,
                  .count = area.pixels(),
                  .columns = area.columns.count,
                  .pixel_step = window_.stride[1] * strides_[3],
                  .row_step = window_.stride[0] * strides_[2],
                  .runs = runs_,
                  .run_length = run_length_};
  if (copies_) {
    copy_block(area.picture, area.rows, area.columns, workspace, scratch);
  } else {
    patches.data = workspace.floats(address_) + area.picture * strides_[0] + area.rows.first * patches.row_step +
                   area.columns.first * patches.pixel_step;
  }
  return patches;
}

void Slider::queue_input(const Area& area, const Workspace& workspace, Lookahead& lookahead) const {
  struct Line {
    Index offset;
    Index step;
    Index count;
  };
  const auto covered = [&](int axis, const Range& outputs) {
    const Index start = outputs.first * window_.stride.at(axis) - window_.pad_before.at(axis);
    const Index size = input_.shape[2 + axis];
    const Index first = std::clamp<Index>(start, 0, size - 1);
    const Index end = std::clamp(start + reach(axis, outputs.count) + dilated(axis), first, size);
    const Index spacing = window_.size.at(axis) == 1 && !planar_ ? window_.stride.at(axis) : 1;
    const Index stride = input_.strides[2 + axis];
    return Line{first * stride, spacing * stride, ceil_div(end - first, spacing)};
  };
  if (dilated(0) >= 2 * window_.size[0]) return;  // Most of the rows between are never read.
  const Line rows = covered(0, area.rows);
  const Line columns = covered(1, area.columns);
  const float* first = workspace.floats(address_) + area.picture * input_.strides[0] + rows.offset + columns.offset;
  if (planar_) {
    for (Index channel = 0; channel < input_.shape[1]; ++channel)
      lookahead.add(first + channel * input_.strides[1], columns.count * columns.step, rows.step, rows.count);
  } else {
    for (Index row = 0; row < rows.count; ++row)
      lookahead.add(first + row * rows.step, input_.shape[1], columns.step, columns.count);
  }
}

}  // namespace lobula::cpu
