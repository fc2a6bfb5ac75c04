// Interprets a Map one term at a time, over blocks that stay in the first cache.
#include "graph/ops/map.h"

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"

namespace lobula::cpu {
namespace {

using ops::Function;

constexpr Index kBlockElements = 2048;
constexpr Index kCopyElements = 8192;

/// Whether floats can stand for all of its values.
bool fits_floats(const Step& step, const ops::Map& map) {
  const auto fits = [&](const ops::Term& term) {
    if (term.function == Function::Input) return step.inputs[term.operands[0]].type == DataType::Float32;
    const bool makes_truth = term.function != Function::Cast && term.function != Function::Constant;
    return term.type == DataType::Float32 || (term.type == DataType::Bool && makes_truth);
  };
  return std::ranges::all_of(map.terms, fits);
}

Loops loops_of(const Step& step) {
  Loops loops{step.outputs[0].shape, {step.outputs[0].strides}};
  for (const View& input : step.inputs) loops.strides.push_back(input.strides);
  return simplify(loops);
}

class MapKernel final : public Kernel {
 public:
  MapKernel(const Step& step, const ops::Map& map, Preparation& preparation)
      : terms_(map.terms),
        blocks_(loops_of(step), terms_.size() == 1 ? kCopyElements : kBlockElements, false),
        room_(round_up(blocks_.largest(), kMaxLanes)),
        output_(preparation.address(step.outputs[0])) {
    for (const View& input : step.inputs) inputs_.push_back(preparation.address(input));
    assign_rooms();
  }

  void run(const Workspace& workspace) const override {
    workspace.for_each(blocks_.count(),
                       [&](Index number, float* scratch) { compute(workspace, blocks_[number], scratch); });
  }

  std::string tactic() const override { return terms_.size() == 1 ? "copy" : ""; }
  Index scratch_floats() const override { return rooms_ * room_; }

 private:
  /// A term takes over the room of one that has had its last use.
  void assign_rooms() {
    std::vector<std::size_t> last_use(terms_.size());
    for (std::size_t i = 0; i < terms_.size(); ++i)
      for (int k = 0; k < ops::arity(terms_[i].function); ++k) last_use[terms_[i].operands.at(k)] = i;
    std::vector<Index> vacant;
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      for (int k = 0; k < ops::arity(terms_[i].function); ++k) {
        const int operand = terms_[i].operands.at(k);
        if (last_use[operand] != i) continue;
        vacant.push_back(room_of_[operand]);
        last_use[operand] = 0;
      }
      if (vacant.empty()) vacant.push_back(rooms_++);
      room_of_.push_back(vacant.back());
      vacant.pop_back();
    }
  }

  /// Where an Input or a Constant comes from.
  Strided<const float> source(const ops::Term& term, const Workspace& workspace, const Blocks::Block& block) const {
    if (term.function == Function::Constant) return {&term.alpha, 0, 0};
    return blocks_.of<const float>(block, 1 + term.operands[0], workspace.floats(inputs_[term.operands[0]]));
  }

  void compute(const Workspace& workspace, const Blocks::Block& block, float* scratch) const {
    const Routines& routines = workspace.routines;
    const auto is_dense = [&](const auto& matrix) {
      return matrix.column_step == 1 && (block.rows == 1 || matrix.row_step == block.columns);
    };
    const auto room = [&](std::size_t term) { return scratch + room_of_[term] * room_; };
    const auto is_leaf = [&](std::size_t term) { return ops::arity(terms_[term].function) == 0; };
    const auto values = [&](std::size_t term) -> const float* {
      if (!is_leaf(term)) return room(term);
      const Strided<const float> from = source(terms_[term], workspace, block);
      return is_dense(from) ? from.data : room(term);
    };

    const Strided<float> output = blocks_.of(block, 0, workspace.floats(output_));
    const std::size_t last = terms_.size() - 1;
    if (is_leaf(last)) return routines.copy(block.rows, block.columns, source(terms_[last], workspace, block), output);
    for (std::size_t i = 0; i <= last; ++i) {
      const ops::Term& term = terms_[i];
      if (is_leaf(i)) {
        const Strided<const float> from = source(term, workspace, block);
        if (!is_dense(from)) routines.copy(block.rows, block.columns, from, {room(i), block.columns});
        continue;
      }
      std::array<const float*, 3> operands{};
      for (int k = 0; k < ops::arity(term.function); ++k) operands.at(k) = values(term.operands.at(k));
      routines.map({term.function, term.alpha, term.beta}, operands,
                   i == last && is_dense(output) ? output.data : room(i), block.rows * block.columns);
    }
    if (!is_dense(output)) routines.copy(block.rows, block.columns, {room(last), block.columns}, output);
  }

  std::vector<ops::Term> terms_;
  Blocks blocks_;
  Index room_;  ///< The floats that one term's values take in the scratch.
  Index rooms_ = 0;
  std::vector<Index> room_of_;
  Address output_;
  std::vector<Address> inputs_;
};

}  // namespace

std::unique_ptr<Kernel> make_map(const Step& step, Preparation& preparation) {
  const auto* map = step.op.as<ops::Map>();
  if (map == nullptr || !fits_floats(step, *map)) return nullptr;
  return std::make_unique<MapKernel>(step, *map, preparation);
}

}  // namespace lobula::cpu
