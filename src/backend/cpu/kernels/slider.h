#pragma once

#include "backend/cpu/kernel.h"
#include "backend/cpu/kernels/tasks.h"
#include "graph/ops/window.h"

namespace lobula::cpu {

/// Slides a window over a step's first input, a block of output pixels at a time. Where the window reaches past the
/// picture, the block's input is first copied, with its padding, so that no routine has an edge to mind.
class Slider {
 public:
  struct Options {
    float padding = 0;
    /// Each run is one tap of this many channels, or part of a row of taps with `join_taps`.
    Index channels = 0;
    bool join_taps = false;
    bool by_rows = false;  ///< Each task is one whole row.
    Index panels = 1;      ///< What each pixel is multiplied by.
    Index panel_floats = 0;
  };

  /// The outputs of a task.
  struct Area {
    Index picture = 0;
    Range rows;
    Range columns;
    Range panels;

    Place place(Index channel = 0) const { return {picture, rows.first, columns.first, channel}; }
    Index pixels() const { return rows.count * columns.count; }
  };

  /// False for a window that is mostly dilation and padding, and would need room out of all proportion.
  static bool suits(const Step& step, const ops::Window& window);

  Slider(const Step& step, const ops::Window& window, const Options& options, Preparation& preparation);

  /// Whether a patch goes by channel, row and column. Otherwise it goes by row, column and channel.
  bool planar() const { return planar_; }
  Index tasks() const { return output_shape_[0] * row_parts_ * column_parts_ * panel_parts_; }
  Index most_pixels() const {
    return ceil_div(output_shape_[2], row_parts_) * ceil_div(output_shape_[3], column_parts_);
  }
  Index scratch_floats() const { return copies_ ? input_.shape[1] * copy_rows_ * copy_columns_ : 0; }

  Area area(Index task) const;
  Patches patches(const Area& area, const Workspace& workspace, float* scratch) const;
  void queue_input(const Area& area, const Workspace& workspace, Lookahead& lookahead) const;

 private:
  /// The input pixels that `outputs` positions cover along an axis, with one tap.
  Index reach(int axis, Index outputs) const { return (outputs - 1) * window_.stride.at(axis) + 1; }
  Index dilated(int axis) const { return (window_.size.at(axis) - 1) * window_.dilation.at(axis); }
  void cut(const Step& step, const Options& options, int threads);
  void list_runs(const Options& options);
  void copy_block(Index picture, const Range& rows, const Range& columns, const Workspace& workspace, float* to) const;

  View input_;
  Address address_;
  Shape output_shape_;
  ops::Window window_;
  float padding_;
  Index panels_;
  bool planar_;
  bool copies_;

  Index row_parts_ = 1;
  Index column_parts_ = 1;
  Index panel_parts_ = 1;

  Index copy_rows_ = 0;
  Index copy_columns_ = 0;
  Index tap_rows_;   ///< From one row of taps to the next. A copy leaves out the rows that dilation skips altogether.
  Strides strides_;  ///< Of what the patches lie in: the input or the copy.
  std::vector<Index> runs_;
  Index run_length_ = 1;
};

}  // namespace lobula::cpu
