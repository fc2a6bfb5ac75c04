// A convolution's weights, packed for the routines.
#pragma once

#include "backend/cpu/kernel.h"
#include "backend/cpu/kernels/tasks.h"
#include "graph/ops/conv.h"

namespace lobula::cpu {

/// For Routines::multiply. Panels are numbered through all groups.
class Filters {
 public:
  Filters(const Step& step, Preparation& preparation);

  /// Once, before any use. A planar patch goes by channel, row and column, and any other by row, column and channel.
  void pack(const Step& step, const Program& program, bool planar);

  Index channels() const { return channels_; }  ///< Of one group.
  Index panels() const { return groups_ * panels_.count(); }
  Index panel_floats() const { return depth_ * panels_.width(0); }
  Panel panel(Index number) const;
  Index first_input(Index panel) const { return panel / panels_.count() * channels_; }
  Range outputs(Index panel) const;
  /// Whether a Lookahead pays. A shallow product leaves it no time, and reads in an order that processors foresee.
  bool looks_ahead() const { return depth_ >= 3 * kMaxLanes; }

 private:
  Index first_column(Index panel) const;

  Index groups_;
  Index channels_;
  Index filters_;  ///< Of one group, like the panels.
  Index depth_;
  Panels panels_;
  float* bias_;
  float* weights_;
};

bool is_depthwise(const Step& conv);
/// For Routines::slide and Routines::depthwise_row.
ChannelWindow pack_depthwise(const Step& step, Preparation& preparation);

/// Whether Routines::depthwise_row takes the window.
inline bool suits_depthwise_row(const ops::Window& window) {
  return window.size == ops::Window::Pair{3, 3} && window.dilation[1] == 1 && window.stride[1] <= 2;
}

/// What that routine reads for the output's row at `place`. `pictures_with(y)` holds the input's row y.
template <class PicturesWith>
DepthwiseRow depthwise_row_at(const Place& place, const ops::Window& window, const Shape& input, const Shape& output,
                              const PicturesWith& pictures_with) {
  DepthwiseRow row{.input_width = input[3],
                   .output_width = output[3],
                   .pad_before = window.pad_before[1],
                   .stride = window.stride[1]};
  for (Index tap = 0; tap < std::ssize(row.rows); ++tap) {
    const Index y = place.y * window.stride[0] - window.pad_before[0] + tap * window.dilation[0];
    if (y < 0 || y >= input[2]) continue;
    const Pictures pictures = pictures_with(y);
    row.rows.at(tap) = pictures.at({place.picture, y});
    row.pixel_step = pictures.pixel_step;
    row.next_row = window.stride[0] * pictures.row_step;
  }
  return row;
}

}  // namespace lobula::cpu
