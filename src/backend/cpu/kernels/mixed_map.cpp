// Interprets a Map that has integers or truth values among its operands. Within a block, truth values are floats like
// the real numbers, so that both take the vector routines, and every integer is an int64.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"
#include "base/convert.h"
#include "base/dispatch.h"
#include "graph/ops/integers.h"
#include "graph/ops/map.h"

namespace lobula::cpu {
namespace {

using ops::Function;

constexpr Index kBlockElements = 512;

template <class T>
using Held = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, std::int64_t, float>;

bool is_integer(DataType type) { return type != DataType::Bool && !is_floating(type); }

/// Calls visit(T{}) for the types that a graph's values have.
template <class Visit>
void with_type(DataType type, const Visit& visit) {
  dispatch(type, [&]<class T>(T zero) {
    if constexpr (std::is_integral_v<T> || std::is_same_v<T, float>) visit(zero);
  });
}

/// One term's values in a block.
struct Room {
  float* floats;

  template <class T>
  Held<T>* as() const {
    return reinterpret_cast<Held<T>*>(floats);
  }
  std::int64_t* integers() const { return as<std::int64_t>(); }

  /// Element i becomes value(i), converted to the type.
  template <class Value>
  void fill(DataType type, Index count, const Value& value) const {
    with_type(type, [&]<class T>(T) {
      Held<T>* to = as<T>();
      for (Index i = 0; i < count; ++i) to[i] = convert<Held<T>>(convert<T>(value(i)));
    });
  }
};

class MixedMap final : public Kernel {
 public:
  MixedMap(const Step& step, const ops::Map& map, Preparation& preparation)
      : terms_(map.terms),
        blocks_(loops_of(step), kBlockElements, false),
        room_(2 * round_up(blocks_.largest(), kMaxLanes)),
        output_(preparation.address(step.outputs[0])) {
    for (const View& input : step.inputs) inputs_.push_back(preparation.address(input));
  }

  void run(const Workspace& workspace) const override {
    workspace.for_each(blocks_.count(), [&](Index number, float* scratch) {
      const Blocks::Block block = blocks_[number];
      Room room{scratch};
      for (const ops::Term& term : terms_) {
        if (term.function == Function::Input) {
          load(workspace, block, term, room);
        } else {
          compute(workspace.routines, term, scratch, block.rows * block.columns, room);
        }
        room.floats += room_;
      }
      store(workspace, block, {room.floats - room_});
    });
  }

  std::string tactic() const override { return "mixed types"; }
  Index scratch_floats() const override { return std::ssize(terms_) * room_; }

 private:
  static Loops loops_of(const Step& step) {
    Loops loops{step.outputs[0].shape, {step.outputs[0].strides}};
    for (const View& input : step.inputs) loops.strides.push_back(input.strides);
    return simplify(loops);
  }

  void load(const Workspace& workspace, const Blocks::Block& block, const ops::Term& term, Room room) const {
    const int input = term.operands[0];
    with_type(term.type, [&]<class T>(T) {
      const auto from = blocks_.of(block, 1 + input, reinterpret_cast<const T*>(workspace.bytes(inputs_[input])));
      Held<T>* to = room.as<T>();
      for (Index row = 0; row < block.rows; ++row)
        for (Index column = 0; column < block.columns; ++column)
          *to++ = convert<Held<T>>(from.data[row * from.row_step + column * from.column_step]);
    });
  }

  void store(const Workspace& workspace, const Blocks::Block& block, Room room) const {
    with_type(terms_.back().type, [&]<class T>(T) {
      const auto to = blocks_.of(block, 0, reinterpret_cast<T*>(workspace.bytes(output_)));
      const Held<T>* from = room.as<T>();
      for (Index row = 0; row < block.rows; ++row)
        for (Index column = 0; column < block.columns; ++column)
          to.data[row * to.row_step + column * to.column_step] = convert<T>(*from++);
    });
  }

  void compute(const Routines& routines, const ops::Term& term, float* scratch, Index count, Room result) const {
    if (term.function == Function::Constant) return result.fill(term.type, count, [&](Index) { return term.alpha; });
    const int arity = ops::arity(term.function);
    const auto operand = [&](int i) { return Room{scratch + term.operands.at(std::min(i, arity - 1)) * room_}; };
    const Room x = operand(0);
    const Room y = operand(1);
    const Room z = operand(2);
    if (is_integer(terms_[term.operands.at(arity - 1)].type)) {
      result.fill(term.type, count, [&](Index i) {
        if (term.function == Function::Cast) return x.integers()[i];
        if (term.function == Function::Where) return (x.floats[i] != 0 ? y : z).integers()[i];
        return static_cast<std::int64_t>(ops::apply_to_integers(term.function, x.integers()[i], y.integers()[i]));
      });
    } else if (term.function == Function::Cast) {
      result.fill(term.type, count, [&](Index i) { return x.floats[i]; });
    } else {
      routines.map({term.function, term.alpha, term.beta},
                   {x.floats, arity > 1 ? y.floats : nullptr, arity > 2 ? z.floats : nullptr}, result.floats, count);
    }
  }

  std::vector<ops::Term> terms_;
  Blocks blocks_;
  Index room_;  ///< The floats that one term's values take in the scratch.
  Address output_;
  std::vector<Address> inputs_;
};

}  // namespace

std::unique_ptr<Kernel> make_mixed_map(const Step& step, Preparation& preparation) {
  const auto* map = step.op.as<ops::Map>();
  return map != nullptr ? std::make_unique<MixedMap>(step, *map, preparation) : nullptr;
}

}  // namespace lobula::cpu
