#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"
#include "graph/ops/gather.h"

namespace lobula::cpu {
namespace {

constexpr Index kBlockElements = 2048;

/// The other axes are cut into blocks, and a task blends one block for one position along the axis.
class Resample final : public Kernel {
 public:
  Resample(const Step& step, int axis, Tensor positions, Preparation& preparation)
      : blocks_(across(step, axis), kBlockElements, false),
        input_(preparation.address(step.inputs[0])),
        output_(preparation.address(step.outputs[0])),
        input_step_(step.inputs[0].strides[axis]),
        output_step_(step.outputs[0].strides[axis]),
        positions_(std::move(positions)),
        weights_(preparation.program().constant(step.inputs[2])) {}

  void run(const Workspace& workspace) const override {
    const Routines& routines = workspace.routines;
    const auto positions = positions_.values<std::int32_t>();
    const auto weights = weights_.values<float>();
    const Index size = positions_.shape()[0];
    const Index taps = positions_.shape()[1];
    workspace.for_each(blocks_.count() * size, [&](Index task, float* sums) {
      const Blocks::Block block = blocks_[task / size];
      const Index i = task % size;
      float* term = sums + room();
      std::fill_n(sums, block.rows * block.columns, 0.0F);
      for (Index tap = i * taps; tap < (i + 1) * taps; ++tap) {
        const float* from = workspace.floats(input_) + positions[tap] * input_step_;
        routines.copy(block.rows, block.columns, blocks_.of(block, 1, from), {term, block.columns});
        routines.add_scaled(term, weights[tap], sums, block.rows * block.columns);
      }
      routines.copy(block.rows, block.columns, {sums, block.columns},
                    blocks_.of(block, 0, workspace.floats(output_) + i * output_step_));
    });
  }

  Index scratch_floats() const override { return 2 * room(); }

 private:
  static Loops across(const Step& step, int axis) {
    Loops loops{step.outputs[0].shape, {step.outputs[0].strides, step.inputs[0].strides}};
    loops.shape[axis] = 1;
    return simplify(loops);
  }

  Index room() const { return round_up(blocks_.largest(), kMaxLanes); }

  Blocks blocks_;
  Address input_;
  Address output_;
  Index input_step_;
  Index output_step_;
  Tensor positions_;
  Tensor weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_resample(const Step& step, Preparation& preparation) {
  const auto* op = step.op.as<ops::Resample>();
  if (op == nullptr || !is_constant(step.inputs[1], preparation.program()) ||
      !is_constant(step.inputs[2], preparation.program()))
    return nullptr;
  const Tensor positions = preparation.program().constant(step.inputs[1]);
  const auto is_inside = [&](std::int32_t position) {
    return position >= 0 && position < step.inputs[0].shape[op->axis];
  };
  if (!std::ranges::all_of(positions.values<std::int32_t>(), is_inside)) return nullptr;  // The definition says so.
  return std::make_unique<Resample>(step, op->axis, positions, preparation);
}

}  // namespace lobula::cpu
