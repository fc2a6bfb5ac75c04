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

}  // namespace lobula::cpu
