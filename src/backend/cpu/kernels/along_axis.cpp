// Operators that work along one axis. A block has some lines along that axis as its rows.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"
#include "graph/ops/detection.h"
#include "graph/ops/reductions.h"

namespace lobula::cpu {
namespace {

constexpr Index kBlockElements = 4096;

/// One block of each of a step's operands: the inputs in their order, then the output.
class Lines {
 public:
  Lines(const Workspace& workspace, const Blocks& blocks, std::span<const Address> operands, Index number,
        float* scratch)
      : workspace_(workspace), blocks_(blocks), operands_(operands), block_(blocks[number]), scratch_(scratch) {}

  const Routines& routines() const { return workspace_.routines; }
  Index rows() const { return block_.rows; }
  Index columns() const { return block_.columns; }
  /// Each has space for a block.
  float* room(int number) const { return scratch_ + number * round_up(blocks_.largest(), kMaxLanes); }

  Strided<const float> input(std::size_t i) const {
    return blocks_.of<const float>(block_, i, workspace_.floats(operands_[i]));
  }
  template <class T = float>
  Strided<T> output() const {
    return blocks_.of(block_, operands_.size() - 1, reinterpret_cast<T*>(workspace_.bytes(operands_.back())));
  }
  /// The first input, with contiguous rows. It may take room 0.
  Strided<const float> x() const { return with_contiguous_rows(routines(), rows(), columns(), input(0), room(0)); }
  /// Writes the output from a dense matrix.
  void write(const float* from, Index columns) const { routines().copy(rows(), columns, {from, columns}, output()); }

 private:
  const Workspace& workspace_;
  const Blocks& blocks_;
  std::span<const Address> operands_;
  Blocks::Block block_;
  float* scratch_;
};

Blocks lines_of(const Step& step, int axis) {
  Loops loops{step.inputs[0].shape};
  for (const View& input : step.inputs) loops.strides.push_back(input.strides);
  // An output without the axis has no say in how the rows are chosen.
  loops.strides.push_back(step.outputs[0].strides);
  if (step.outputs[0].shape[axis] == 1) loops.strides.back()[axis] = 1;
  return {with_axis_last(loops, axis), kBlockElements, true};
}

/// `Compute` takes Lines, and may use three rooms.
template <class Compute>
class AlongAxis final : public Kernel {
 public:
  AlongAxis(const Step& step, int axis, Preparation& preparation, Compute compute)
      : blocks_(lines_of(step, axis)), compute_(compute) {
    for (const View& input : step.inputs) operands_.push_back(preparation.address(input));
    operands_.push_back(preparation.address(step.outputs[0]));
  }

  void run(const Workspace& workspace) const override {
    workspace.for_each(blocks_.count(), [&](Index number, float* scratch) {
      compute_(Lines(workspace, blocks_, operands_, number, scratch));
    });
  }

  Index scratch_floats() const override { return 3 * round_up(blocks_.largest(), kMaxLanes); }

 private:
  Blocks blocks_;
  std::vector<Address> operands_;
  Compute compute_;
};

template <class Compute>
std::unique_ptr<Kernel> along_axis(const Step& step, int axis, Preparation& preparation, Compute compute) {
  return std::make_unique<AlongAxis<Compute>>(step, axis, preparation, compute);
}

void softmax(const Lines& lines) {
  lines.routines().softmax(lines.rows(), lines.columns(), lines.x(), 1, {lines.room(1), lines.columns()});
  lines.write(lines.room(1), lines.columns());
}

/// For lines that lie side by side in memory and have one scale and bias each, as the channels of a picture do.
bool normalise_in_lanes(const Lines& lines, float epsilon) {
  const Strided<const float> x = lines.input(0);
  const Strided<float> output = lines.output();
  if (x.row_step != 1 || output.row_step != 1 || lines.input(1).column_step != 0 || lines.input(2).column_step != 0)
    return false;
  for (int i = 1; i <= 2; ++i) lines.routines().copy(lines.rows(), 1, lines.input(i), {lines.room(i), 1});
  lines.routines().normalise_columns(lines.columns(), lines.rows(), {x.data, x.column_step}, epsilon, lines.room(1),
                                     lines.room(2), {output.data, output.column_step});
  return true;
}

void normalise(const Lines& lines, float epsilon) {
  if (normalise_in_lanes(lines, epsilon)) return;
  const Routines& routines = lines.routines();
  float* result = lines.room(1);
  routines.standardise(lines.rows(), lines.columns(), lines.x(), epsilon, {result, lines.columns()});
  for (const auto& [input, function] : {std::pair(1, ops::Function::Mul), std::pair(2, ops::Function::Add)}) {
    routines.copy(lines.rows(), lines.columns(), lines.input(input), {lines.room(0), lines.columns()});
    routines.map({function}, {result, lines.room(0)}, result, lines.rows() * lines.columns());
  }
  lines.write(result, lines.columns());
}

/// The inputs are the scores, the boxes and perhaps the objectness.
void decode_boxes(const Lines& lines, bool centred, bool has_objectness) {
  float* scores = lines.room(1);
  float* classes = lines.room(2);
  lines.routines().find_best(lines.rows(), lines.columns(), lines.x(), scores, classes);
  const Strided<const float> boxes = lines.input(1);
  const Strided<const float> objectness = has_objectness ? lines.input(2) : Strided<const float>();
  const Strided<float> output = lines.output();
  for (Index i = 0; i < lines.rows(); ++i) {
    const auto field = [&](Index number) -> float& {
      return output.data[i * output.row_step + number * output.column_step];
    };
    for (Index axis = 0; axis < 2; ++axis) {
      const float first = boxes.data[i * boxes.row_step + axis * boxes.column_step];
      const float second = boxes.data[i * boxes.row_step + (axis + 2) * boxes.column_step];
      field(axis) = centred ? first - second / 2 : first;
      field(axis + 2) = centred ? first + second / 2 : second;
    }
    field(4) = has_objectness ? scores[i] * objectness.data[i * objectness.row_step] : scores[i];
    field(5) = classes[i];
  }
}

}  // namespace

std::unique_ptr<Kernel> make_along_axis(const Step& step, Preparation& preparation) {
  if (const auto* op = step.op.as<ops::Softmax>()) return along_axis(step, op->axis, preparation, softmax);
  if (const auto* op = step.op.as<ops::Normalize>())
    return along_axis(step, op->axis, preparation,
                      [epsilon = op->epsilon](const Lines& lines) { normalise(lines, epsilon); });
  if (const auto* op = step.op.as<ops::SoftmaxMean>()) {
    float* weights = preparation.allocate(std::ssize(op->weights));
    std::ranges::copy(op->weights, weights);
    return along_axis(step, op->axis, preparation, [weights](const Lines& lines) {
      lines.routines().softmax_mean(lines.rows(), lines.columns(), lines.x(), weights, lines.room(1));
      lines.write(lines.room(1), 1);
    });
  }
  const auto* op = step.op.as<ops::Reduce>();
  if (op == nullptr || op->kind == ops::Reduce::Kind::Product) return nullptr;
  return along_axis(step, op->axis, preparation, [kind = op->kind](const Lines& lines) {
    lines.routines().reduce(lines.rows(), lines.columns(), lines.x(), kind, lines.room(1));
    lines.write(lines.room(1), 1);
  });
}

std::unique_ptr<Kernel> make_arg_max(const Step& step, Preparation& preparation) {
  constexpr Index kMostColumns = 1 << 24;  // They are counted in floats.
  const auto* op = step.op.as<ops::Reduce>();
  if (op == nullptr || op->kind != ops::Reduce::Kind::ArgMax || step.inputs[0].type != DataType::Float32 ||
      step.inputs[0].shape[op->axis] > kMostColumns)
    return nullptr;
  return along_axis(step, op->axis, preparation, [](const Lines& lines) {
    lines.routines().find_best(lines.rows(), lines.columns(), lines.x(), lines.room(1), lines.room(2));
    const Strided<std::int64_t> output = lines.output<std::int64_t>();
    for (Index i = 0; i < lines.rows(); ++i) output.data[i * output.row_step] = static_cast<Index>(lines.room(2)[i]);
  });
}

std::unique_ptr<Kernel> make_decode_boxes(const Step& step, Preparation& preparation) {
  const auto* op = step.op.as<ops::DecodeBoxes>();
  if (op == nullptr) return nullptr;
  Step scores_first = step;
  std::swap(scores_first.inputs[0], scores_first.inputs[1]);
  return along_axis(scores_first, 2, preparation,
                    [centred = op->centred, has_objectness = step.inputs.size() == 3](const Lines& lines) {
                      decode_boxes(lines, centred, has_objectness);
                    });
}

}  // namespace lobula::cpu
