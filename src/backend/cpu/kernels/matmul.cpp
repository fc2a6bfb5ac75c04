// Products of two activations, whose right side is packed into panels on each run: MatMul and Attention.
#include "graph/ops/matmul.h"

#include <numeric>

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"

namespace lobula::cpu {
namespace {

/// The matrices in the last two axes of a view, one for each position in the leading axes of `all`.
class Matrices {
 public:
  Matrices(const View& view, const Shape& all, Preparation& preparation)
      : address_(preparation.address(view)), all_(all), strides_(view.strides) {
    for (std::size_t axis = 0; axis + 2 < all.size(); ++axis)
      if (view.shape[axis] == 1) strides_[axis] = 0;
  }

  template <class T = const float>
  Strided<T> at(const Workspace& workspace, Index number, Index row = 0, Index column = 0) const {
    const std::size_t rows = all_.size() - 2;
    Index offset = row * strides_[rows] + column * strides_.back();
    for (std::size_t axis = rows; axis-- > 0; number /= all_[axis]) offset += number % all_[axis] * strides_[axis];
    return {workspace.floats(address_) + offset, strides_[rows], strides_.back()};
  }

 private:
  Address address_;
  Shape all_;
  Strides strides_;
};

/// `left` and `result` have contiguous rows.
void multiply(const Routines& routines, Index rows, Index depth, const Strided<const float>& left, const Panel& panel,
              const Strided<float>& result) {
  const Patches patches{.data = left.data,
                        .count = rows,
                        .columns = rows,
                        .pixel_step = left.row_step,
                        .runs = kOneRun,
                        .run_length = depth};
  Lookahead nothing;
  routines.multiply(patches, panel, {{.data = result.data, .pixel_step = result.row_step}}, {}, nothing);
}

class MatMul final : public Kernel {
 public:
  MatMul(const Step& step, const Shape& shape, Preparation& preparation)
      : left_(step.inputs[0], shape, preparation),
        right_(step.inputs[1], shape, preparation),
        result_(step.outputs[0], shape, preparation),
        rows_(shape[shape.size() - 2]),
        depth_(step.inputs[0].shape.back()),
        matrices_(element_count(shape) / rows_ / shape.back()),
        panels_(shape.back(), preparation.routines()) {
    constexpr Index kBlockFloats = 64 << 10;
    const int threads = preparation.threads();
    parts_ = cut_product({.rows = rows_,
                          .row_floats = depth_,
                          .fewest_rows = 24,
                          .most_rows = std::max<Index>(kBlockFloats / std::max(depth_, panels_.width(0)), 96),
                          .panels = panels_.count(),
                          .panel_floats = depth_ * panels_.width(0)},
                         threads / static_cast<int>(std::gcd(matrices_, threads)));
  }

  void run(const Workspace& workspace) const override {
    const Routines& routines = workspace.routines;
    workspace.for_each(matrices_ * parts_.rows * parts_.panels, [&](Index task, float* scratch) {
      const Index matrix = task / parts_.panels / parts_.rows;
      const Range rows = part_of(rows_, parts_.rows, task / parts_.panels % parts_.rows);
      const Range panels = part_of(panels_.count(), parts_.panels, task % parts_.panels);
      float* packed = scratch;
      float* sums = packed + depth_ * panels_.width(0);
      const auto left = with_contiguous_rows(routines, rows.count, depth_, left_.at(workspace, matrix, rows.first),
                                             sums + rows.count * panels_.width(0));
      for (Index panel = panels.first; panel < panels.end(); ++panel) {
        const Range columns = panels_.filters(panel);
        const Index width = panels_.width(panel);
        routines.copy(depth_, columns.count, right_.at(workspace, matrix, 0, columns.first), {packed, width});
        const auto result = result_.at<float>(workspace, matrix, rows.first, columns.first);
        const bool direct = result.column_step == 1;
        multiply(routines, rows.count, depth_, left, {packed, nullptr, columns.count},
                 direct ? result : Strided<float>{sums, width});
        if (!direct) routines.copy(rows.count, columns.count, {sums, width}, result);
      }
    });
  }

  Index scratch_floats() const override {
    return depth_ * panels_.width(0) + ceil_div(rows_, parts_.rows) * (panels_.width(0) + depth_);
  }

 private:
  Matrices left_;
  Matrices right_;
  Matrices result_;
  Index rows_;
  Index depth_;
  Index matrices_;
  Panels panels_;
  ProductParts parts_;
};

/// Takes a few queries at a time from scores to results, so that the scores never leave the cache.
class Attention final : public Kernel {
 public:
  Attention(const Step& step, const Shape& shape, float scale, Preparation& preparation)
      : queries_(step.inputs[0], shape, preparation),
        keys_(step.inputs[1], shape, preparation),
        values_(step.inputs[2], shape, preparation),
        result_(step.outputs[0], shape, preparation),
        scale_(scale),
        heads_(shape[0] * shape[1]),
        rows_(shape[2]),
        columns_(step.inputs[1].shape[2]),
        depth_(step.inputs[1].shape[3]),
        row_parts_(
            std::min(preparation.threads() / std::gcd(heads_, preparation.threads()), ceil_div(rows_, kQueries))),
        key_panels_(columns_, preparation.routines()),
        value_panels_(shape[3], preparation.routines()) {}

  void run(const Workspace& workspace) const override {
    workspace.for_each(heads_ * row_parts_, [&](Index task, float* scratch) {
      attend(workspace, task / row_parts_, part_of(rows_, row_parts_, task % row_parts_), scratch);
    });
  }

  Index scratch_floats() const override {
    return (depth_ + kQueries) * key_panels_.total_width() + columns_ * value_panels_.total_width();
  }

 private:
  static constexpr Index kQueries = 24;

  void attend(const Workspace& workspace, Index head, const Range& rows, float* scratch) const {
    const Routines& routines = workspace.routines;
    const Index score_step = key_panels_.total_width();
    float* keys = scratch;
    float* values = keys + depth_ * score_step;
    float* scores = values + columns_ * value_panels_.total_width();
    for (Index panel = 0; panel < key_panels_.count(); ++panel) {
      const auto [first, count] = key_panels_.filters(panel);
      const Strided<const float> own = keys_.at(workspace, head, first);
      routines.copy(depth_, count, {own.data, 1, own.row_step}, {keys + first * depth_, key_panels_.width(panel)});
    }
    for (Index panel = 0; panel < value_panels_.count(); ++panel) {
      const auto [first, count] = value_panels_.filters(panel);
      routines.copy(columns_, count, values_.at(workspace, head, 0, first),
                    {values + first * columns_, value_panels_.width(panel)});
    }

    for (Index row = rows.first; row < rows.end(); row += kQueries) {
      const Index queries = std::min(kQueries, rows.end() - row);
      for (Index panel = 0; panel < key_panels_.count(); ++panel) {
        const Index first = key_panels_.filters(panel).first;
        multiply(routines, queries, depth_, queries_.at(workspace, head, row),
                 {keys + first * depth_, nullptr, key_panels_.width(panel)}, {scores + first, score_step});
      }
      routines.softmax(queries, columns_, {scores, score_step}, scale_, {scores, score_step});
      for (Index panel = 0; panel < value_panels_.count(); ++panel) {
        const auto [first, count] = value_panels_.filters(panel);
        multiply(routines, queries, columns_, {scores, score_step}, {values + first * columns_, nullptr, count},
                 result_.at<float>(workspace, head, row, first));
      }
    }
  }

  Matrices queries_;
  Matrices keys_;
  Matrices values_;
  Matrices result_;
  float scale_;
  Index heads_;  ///< Of all pictures.
  Index rows_;
  Index columns_;
  Index depth_;
  Index row_parts_;
  Panels key_panels_;
  Panels value_panels_;
};

}  // namespace

std::unique_ptr<Kernel> make_matmul(const Step& step, Preparation& preparation) {
  if (!step.op.is<ops::MatMul>()) return nullptr;
  return std::make_unique<MatMul>(step, step.outputs[0].shape, preparation);
}

std::unique_ptr<Kernel> make_attention(const Step& step, Preparation& preparation) {
  const auto* attention = step.op.as<ops::Attention>();
  if (attention == nullptr || !(attention->scale > 0)) return nullptr;
  return std::make_unique<Attention>(step, step.outputs[0].shape, attention->scale, preparation);
}

}  // namespace lobula::cpu
