// Operators that read at places which are known only when they run.
#include "graph/ops/gather.h"

#include <cmath>

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"
#include "graph/ops/sampling.h"

namespace lobula::cpu {
namespace {

constexpr Index kBlockElements = 8192;
constexpr Index kPointsInTask = 256;

/// T is any type of the elements' size.
template <class T>
class Gather final : public Kernel {
 public:
  Gather(const Step& step, int axis, Preparation& preparation)
      : blocks_(loops_of(step, axis), kBlockElements, false),
        data_(preparation.address(step.inputs[0])),
        indices_(preparation.address(step.inputs[1])),
        output_(preparation.address(step.outputs[0])),
        size_(step.inputs[0].shape[axis]),
        step_(step.inputs[0].strides[axis]) {}

  void run(const Workspace& workspace) const override {
    workspace.for_each(blocks_.count(), [&](Index number, float* /*scratch*/) {
      const Blocks::Block block = blocks_[number];
      const auto output = blocks_.of(block, 0, reinterpret_cast<T*>(workspace.bytes(output_)));
      const auto data = blocks_.of(block, 1, reinterpret_cast<const T*>(workspace.bytes(data_)));
      const auto indices = blocks_.of(block, 2, reinterpret_cast<const std::int64_t*>(workspace.bytes(indices_)));
      for (Index row = 0; row < block.rows; ++row) {
        for (Index column = 0; column < block.columns; ++column) {
          const Index given = indices.data[row * indices.row_step + column * indices.column_step];
          const Index index = std::clamp<Index>(given < 0 ? given + size_ : given, 0, size_ - 1);
          output.data[row * output.row_step + column * output.column_step] =
              data.data[row * data.row_step + column * data.column_step + index * step_];
        }
      }
    });
  }

 private:
  static Loops loops_of(const Step& step, int axis) {
    Loops loops{step.outputs[0].shape, {step.outputs[0].strides, step.inputs[0].strides, step.inputs[1].strides}};
    loops.strides[1][axis] = 0;
    return simplify(loops);
  }

  Blocks blocks_;
  Address data_;
  Address indices_;
  Address output_;
  Index size_;
  Index step_;
};

/// A point's pixels and weights are found once, for all channels.
class Sample final : public Kernel {
 public:
  Sample(const Step& step, Preparation& preparation)
      : pictures_(step.inputs[0]),
        points_(step.inputs[1]),
        output_(step.outputs[0]),
        addresses_{preparation.address(pictures_), preparation.address(points_), preparation.address(output_)} {}

  void run(const Workspace& workspace) const override {
    const Shape& shape = output_.shape;
    const Index points = shape[0] * shape[2] * shape[3];
    const Index tasks = ceil_div(points, kPointsInTask);
    workspace.for_each(tasks, [&](Index task, float* sums) {
      const Range range = part_of(points, tasks, task);
      for (Index i = range.first; i < range.end(); ++i) {
        const Index picture = i / (shape[2] * shape[3]);
        const Index row = i / shape[3] % shape[2];
        const Index column = i % shape[3];
        const float* point = workspace.floats(addresses_[1]) + picture * points_.strides[0] + row * points_.strides[1] +
                             column * points_.strides[2];
        blend(workspace.routines, workspace.floats(addresses_[0]) + picture * pictures_.strides[0], point[0],
              point[points_.strides[3]], sums);
        float* result = workspace.floats(addresses_[2]) + picture * output_.strides[0] + row * output_.strides[2] +
                        column * output_.strides[3];
        for (Index channel = 0; channel < shape[1]; ++channel) result[channel * output_.strides[1]] = sums[channel];
      }
    });
  }

  Index scratch_floats() const override { return round_up(output_.shape[1], kMaxLanes); }

 private:
  void blend(const Routines& routines, const float* picture, float x, float y, float* sums) const {
    const Shape& shape = pictures_.shape;
    const Strides& strides = pictures_.strides;
    std::fill_n(sums, shape[1], 0.0F);
    for (const float row : {std::floor(y), std::floor(y) + 1}) {
      for (const float column : {std::floor(x), std::floor(x) + 1}) {
        const float weight = (1 - std::abs(x - column)) * (1 - std::abs(y - row));
        const bool counts = weight > 0 && column >= 0 && column < static_cast<float>(shape[3]) && row >= 0 &&
                            row < static_cast<float>(shape[2]);
        if (!counts) continue;
        const float* pixel = picture + static_cast<Index>(row) * strides[2] + static_cast<Index>(column) * strides[3];
        if (strides[1] == 1) {
          routines.add_scaled(pixel, weight, sums, shape[1]);
        } else {
          for (Index channel = 0; channel < shape[1]; ++channel) sums[channel] += weight * pixel[channel * strides[1]];
        }
      }
    }
  }

  View pictures_;
  View points_;
  View output_;
  std::array<Address, 3> addresses_;  ///< Of those three.
};

}  // namespace

std::unique_ptr<Kernel> make_gather(const Step& step, Preparation& preparation) {
  if (step.op.is<ops::Sample>()) return std::make_unique<Sample>(step, preparation);
  const auto* op = step.op.as<ops::Gather>();
  if (op == nullptr) return nullptr;
  const std::size_t bytes = size_of(step.outputs[0].type);
  if (bytes == 1) return std::make_unique<Gather<std::uint8_t>>(step, op->axis, preparation);
  if (bytes == 4) return std::make_unique<Gather<std::uint32_t>>(step, op->axis, preparation);
  return bytes == 8 ? std::make_unique<Gather<std::uint64_t>>(step, op->axis, preparation) : nullptr;
}

}  // namespace lobula::cpu
