// Every value that is not a constant is *stacked*: [d0, ...] becomes [copies * d0, ...]. An operator that treats the
// rows of axis 0 apart runs on stacked values as it is. Any other runs on *unfolded* ones, [copies, d0, ...].
#include "passes/rebatch.h"

#include <unordered_map>

#include "base/fail.h"
#include "base/limits.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/crops.h"
#include "graph/ops/detection.h"
#include "graph/ops/gather.h"
#include "graph/ops/letterbox.h"
#include "graph/ops/map.h"
#include "graph/ops/masks.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/reductions.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"
#include "graph/ops/skeletons.h"
#include "graph/ops/views.h"

namespace lobula {
namespace {

using namespace ops;

/// What an operator does with one of its inputs.
enum class Role : std::uint8_t {
  Data,       ///< Each copy needs its own, so a constant is repeated.
  Broadcast,  ///< It broadcasts to the output, so a constant can stay as it is.
  Shared,     ///< It must be a constant.
};

Role role_of(const Node& node, std::size_t input) {
  if (node.op.is<Map, MatMul, Expand>() || (node.op.is<Normalize>() && input > 0)) return Role::Broadcast;
  if (node.op.is<Resample>() && input > 0) return Role::Shared;
  if (const auto* conv = node.op.as<Conv>(); conv != nullptr && input > 0) {
    const auto adds_it = [&](const EpilogueStep& step) {
      return step.function == Function::Add && std::cmp_equal(step.operand, input);
    };
    return std::ranges::any_of(conv->epilogue, adds_it) ? Role::Data : Role::Shared;
  }
  return Role::Data;
}

/// The operator for each form of the values, where it has one.
struct Forms {
  std::optional<Op> stacked;
  std::optional<Op> unfolded;
};

template <class... T>
Forms forms_along_axis(const Op& op) {
  Forms forms;
  const auto shift = [&](const auto* given) {
    if (given == nullptr) return;
    auto shifted = *given;
    if (shifted.axis++ > 0) forms.stacked = op;
    forms.unfolded = shifted;
  };
  (shift(op.as<T>()), ...);
  return forms;
}

Shape stacked_shape(Shape shape, std::int64_t copies) {
  if (shape.empty()) return {copies};
  shape[0] *= copies;
  return shape;
}

/// With axes of size 1 added, so that `rank` follow the copies.
Shape unfolded_shape(Shape shape, std::int64_t copies, std::size_t rank) {
  shape.insert(shape.begin(), rank + 1 - shape.size(), 1);
  shape[0] = copies;
  return shape;
}

/// A new operator joins one of the lists here. Until it does, it runs once for each copy.
Forms forms_of(const Node& node, std::int64_t copies) {
  const Op& op = node.op;
  const Shape& shape = node.outputs[0]->shape;
  if (op.is<Conv, Pool, Attention, Letterbox, DecodeBoxes, Masks, Nms>()) return {op};
  if (op.is<TopK, FindTrue, InvertIndices, Sample, Peaks, Limbs, Crops>()) return {op};
  if (op.is<Map, MatMul>()) return {op, op};
  if (op.is<Reshape>()) return {Reshape{stacked_shape(shape, copies)}};
  if (op.is<Expand>())
    return {Expand{stacked_shape(shape, copies)}, Expand{unfolded_shape(shape, copies, shape.size())}};
  if (const auto* given = op.as<Transpose>()) {
    Transpose shifted{{0}};
    for (const int axis : given->order) shifted.order.push_back(axis + 1);
    return {shape.empty() || given->order[0] != 0 ? std::nullopt : std::optional(op), shifted};
  }
  return forms_along_axis<Slice, Concat, Gather, Resample, Reduce, Softmax, SoftmaxMean, Normalize>(op);
}

/// Whether broadcasting pairs the right rows once the values are stacked.
bool broadcasts_when_stacked(const Node& node) {
  // Axis 0 of a plain right-hand matrix is the one that is summed over.
  if (node.op.is<MatMul>() && node.outputs[0]->rank() == 2) return node.inputs[1]->constant.has_value();
  const Value& output = *node.outputs[0];
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& input = *node.inputs[i];
    if (role_of(node, i) != Role::Broadcast) continue;
    const bool has_first_axis = input.rank() == output.rank() && output.rank() > 0;
    const bool fits =
        input.constant ? !has_first_axis || input.shape[0] == 1 : has_first_axis && input.shape[0] == output.shape[0];
    if (!fits) return false;
  }
  return true;
}

class Rebatching {
 public:
  explicit Rebatching(std::int64_t copies) : copies_(copies) {}

  Graph run(const Graph& original) && {
    for (const Port& input : original.inputs())
      values_[input.value] =
          graph_.add_input(input.name, {input.value->type, stacked_shape(input.value->shape, copies_)});
    for (const Node* node : original.nodes()) {
      graph_.name_new_nodes(node->name);
      const Values outputs = add(*node);
      for (std::size_t i = 0; i < outputs.size(); ++i)
        values_[node->outputs[i]] = reshape(graph_, outputs[i], stacked_shape(node->outputs[i]->shape, copies_));
    }
    for (const Port& output : original.outputs()) graph_.add_output(output.name, stacked(output.value));
    graph_.prune();
    return std::move(graph_);
  }

 private:
  Values add(const Node& node) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      if (role_of(node, i) == Role::Shared && !node.inputs[i]->constant) return add_for_each_copy(node);
    const Forms forms = forms_of(node, copies_);
    if (forms.stacked && broadcasts_when_stacked(node)) return add_stacked(*forms.stacked, node);
    if (forms.unfolded && node.outputs[0]->rank() < limits::kTensorAxes) return add_unfolded(*forms.unfolded, node);
    return add_for_each_copy(node);
  }

  Values add_stacked(const Op& op, const Node& node) {
    Values inputs;
    for (const Value* input : node.inputs)
      inputs.push_back(role_of(node, inputs.size()) == Role::Data ? stacked(input) : find(input));
    return graph_.add_node(op, inputs);
  }

  Values add_unfolded(const Op& op, const Node& node) {
    Values inputs;
    for (const Value* input : node.inputs) {
      const Role role = role_of(node, inputs.size());
      const std::size_t rank = (role == Role::Broadcast ? node.outputs[0] : input)->shape.size();
      if (role == Role::Shared) {
        inputs.push_back(find(input));
      } else if (role == Role::Broadcast && input->constant) {
        inputs.push_back(reshape(graph_, find(input), unfolded_shape(input->shape, 1, rank)));
      } else {
        inputs.push_back(reshape(graph_, stacked(input), unfolded_shape(input->shape, copies_, rank)));
      }
    }
    return graph_.add_node(op, inputs);
  }

  Values add_for_each_copy(const Node& node) {
    std::vector<Values> parts(node.outputs.size());
    for (std::int64_t copy = 0; copy < copies_; ++copy) {
      Values inputs;
      for (const Value* input : node.inputs) {
        const std::int64_t rows = stacked_shape(input->shape, 1)[0];
        inputs.push_back(input->constant
                             ? find(input)
                             : reshape(graph_, slice(graph_, find(input), 0, copy * rows, rows), input->shape));
      }
      const Values outputs = graph_.add_node(node.op, inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i)
        parts[i].push_back(reshape(graph_, outputs[i], stacked_shape(outputs[i]->shape, 1)));
    }
    Values outputs;
    for (const Values& copies : parts) outputs.push_back(concat(graph_, copies, 0));
    return outputs;
  }

  /// The stacked value, or the constant as it was.
  Value* find(const Value* original) {
    if (original->constant && !values_.contains(original)) values_[original] = graph_.add_constant(*original->constant);
    return values_.at(original);
  }

  Value* stacked(const Value* original) {
    if (!original->constant) return find(original);
    const Shape& shape = original->shape;
    Value* repeated =
        expand(graph_, reshape(graph_, find(original), {1, element_count(shape)}), {copies_, element_count(shape)});
    return reshape(graph_, repeated, stacked_shape(shape, copies_));
  }

  std::int64_t copies_;
  Graph graph_;
  std::unordered_map<const Value*, Value*> values_;
};

}  // namespace

Graph rebatch(const Graph& graph, std::int64_t copies) {
  if (copies < 1 || copies > limits::kBatch)
    fail<InputError>("the batch is {}, but must be from 1 to {}", copies, limits::kBatch);
  return Rebatching(copies).run(graph);
}

}  // namespace lobula
