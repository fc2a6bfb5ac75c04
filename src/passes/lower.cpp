// Every value first gets a buffer of its own, with a copy wherever a view will not do. elide_copies() then removes
// the copies that it can.
#include "passes/lower.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "base/arithmetic.h"
#include "graph/ops/map.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
#include "passes/packing.h"
#include "passes/view_algebra.h"

namespace lobula {
namespace {

using Order = std::vector<int>;  // Axes, from the outermost in memory to the innermost.

/// What a value's readers would like.
struct Wish {
  std::optional<int> inner_axis;
  bool packed = false;                     ///< A step that needs it packed reads this very storage.
  DataType real_type = DataType::Float32;  ///< If packed: the widest that those steps ask for.
};

bool is_view(const Op& op) { return op.is<ops::Reshape, ops::Transpose, ops::Slice, ops::Expand>(); }

Order row_major(std::size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Axes along which the view does not move count as outermost.
Order order_of(const View& view) {
  Order order = row_major(view.shape.size());
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) {
    const bool still = view.shape[axis] == 1 || view.strides[axis] == 0;
    return still ? std::numeric_limits<std::int64_t>::max() : std::abs(view.strides[axis]);
  });
  return order;
}

/// The axis of a node's input that runs along the given axis of its output.
std::optional<int> input_axis(const Node& node, const Value& input, int output_axis) {
  const Value& output = *node.outputs[0];
  if (const auto* transposition = node.op.as<ops::Transpose>()) return transposition->order[output_axis];
  if (!node.op.is<ops::Reshape>()) return input.rank() == output.rank() ? std::optional(output_axis) : std::nullopt;
  const std::int64_t step = dense_strides(output.shape)[output_axis];
  const Strides steps = dense_strides(input.shape);
  for (int axis = 0; axis < input.rank(); ++axis)
    if (steps[axis] == step && input.shape[axis] > 1) return axis;
  return std::nullopt;
}

class Lowering {
 public:
  explicit Lowering(const LayoutRules& rules) : rules_(rules) {}

  Program run(const Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const Node* node) { pass_wishes_back(*node); });
    for (const Port& input : graph.inputs()) program_.inputs.push_back(views_[input.value] = new_port(*input.value));
    for (const Node* node : nodes) lower_node(*node);
    for (const Port& output : graph.outputs()) {
      program_.outputs.push_back(new_port(*output.value));
      add_copy(view_of(output.value), program_.outputs.back(), output.name);
    }
    elide_copies(program_, elements_, rules_);
    for (Step& step : program_.steps) settle_unit_strides(step, rules_);
    return std::move(program_);
  }

 private:
  Wish packed_for(const Op& op, int axis) const { return {axis, true, packed_real_type(op, rules_)}; }

  void pass_wishes_back(const Node& node) {
    const Wish own = wishes_[node.outputs[0]];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      Wish& wish = wishes_[node.inputs[i]];
      if (const auto axis = packed_input_axis(node.op, node.inputs[0]->shape, i)) {
        if (!wish.packed || wish.real_type != DataType::Float32) wish = packed_for(node.op, *axis);
      } else if (own.inner_axis && !packed_output_axis(node.op) && !node.op.is<ops::MatMul>()) {
        const bool packed = own.packed && (is_view(node.op) || node.op.is<ops::Concat>());
        if (!wish.packed) wish = {input_axis(node, *node.inputs[i], *own.inner_axis), packed, own.real_type};
        if (packed && own.real_type == DataType::Float32) wish.real_type = DataType::Float32;
      }
    }
  }

  void lower_node(const Node& node) {
    std::vector<View> inputs;
    for (const Value* input : node.inputs) inputs.push_back(view_of(input));
    if (is_view(node.op)) {
      views_[node.outputs[0]] = reindex(node, inputs[0]);
    } else if (const auto* join = node.op.as<ops::Concat>()) {
      views_[node.outputs[0]] = concatenate(node, join->axis, inputs);
    } else {
      add_kernel(node, std::move(inputs));
    }
  }

  View reindex(const Node& node, const View& input) {
    const Value& output = *node.outputs[0];
    if (const auto* transposition = node.op.as<ops::Transpose>()) return transposed(input, transposition->order);
    if (const auto* cut = node.op.as<ops::Slice>()) return sliced(input, cut->axis, cut->start, cut->count, cut->step);
    if (node.op.is<ops::Expand>()) return expanded(input, output.shape);
    if (const auto view = reshaped(input, output.shape)) return *view;

    // The copy may as well make the layout that the readers wish for. Row-major storage takes any shape.
    View target = arranged(input.type, output.shape, row_major(output.rank()), wishes_[&output]);
    if (!reshaped(target, input.shape)) target = arranged(target.type, output.shape, row_major(output.rank()), {});
    allocate(target);
    add_copy(input, reshaped(target, input.shape).value(), node.name);
    return target;
  }

  View concatenate(const Node& node, int axis, const std::vector<View>& parts) {
    const Value& output = *node.outputs[0];
    const bool uniform = std::ranges::count(parts, parts[0].type, &View::type) == std::ssize(parts);
    View whole =
        arranged(uniform ? parts[0].type : output.type, output.shape, order_to_follow(parts, output), wishes_[&output]);
    allocate(whole);
    std::int64_t start = 0;
    for (const View& part : parts) {
      add_copy(part, sliced(whole, axis, start, part.shape[axis]), node.name);
      start += part.shape[axis];
    }
    return whole;
  }

  void add_kernel(const Node& node, std::vector<View> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      View& input = inputs[i];
      if (node.op.is<ops::Map, ops::Normalize>()) input = expanded(input, node.outputs[0]->shape);
      const auto axis = packed_input_axis(node.op, node.inputs[0]->shape, i);
      if (!axis || is_packed(input, *axis, node.op, rules_)) continue;
      View packed =
          arranged(node.inputs[i]->type, input.shape, row_major(input.shape.size()), packed_for(node.op, *axis));
      allocate(packed);
      add_copy(input, packed, node.name);
      input = packed;
    }
    Step step{node.op, node.name, std::move(inputs)};
    for (const Value* output : node.outputs) {
      const auto axis = packed_output_axis(node.op);
      Order order =
          axis || node.op.is<ops::MatMul>() ? row_major(output->rank()) : order_to_follow(step.inputs, *output);
      if (node.op.is<ops::Attention>()) order = {0, 2, 1, 3};  // The heads are about to be joined into channels.
      View view = arranged(output->type, output->shape, order, axis ? packed_for(node.op, *axis) : wishes_[output]);
      allocate(view);
      step.outputs.push_back(views_[output] = view);
    }
    if (element_count(step.outputs[0].shape) > 0) program_.steps.push_back(std::move(step));
  }

  /// The order of the input that covers the most memory, so that both are walked alike.
  Order order_to_follow(const std::vector<View>& inputs, const Value& output) const {
    Order order = row_major(output.rank());
    std::int64_t most = 0;
    for (const View& input : inputs) {
      if (input.shape.size() != output.shape.size() || program_.buffers[input.buffer].constant) continue;
      std::int64_t covered = 1;
      for (int axis = 0; axis < output.rank(); ++axis) covered *= input.strides[axis] != 0 ? input.shape[axis] : 1;
      if (covered > most) order = order_of(input);
      most = std::max(most, covered);
    }
    return order;
  }

  /// A view with no buffer yet.
  View arranged(DataType type, const Shape& shape, Order order, const Wish& wish) const {
    if (wish.inner_axis) {
      std::erase(order, *wish.inner_axis);
      order.push_back(*wish.inner_axis);
    }
    const bool packed = wish.packed && wish.inner_axis;
    View view{-1, packed && type == DataType::Float32 ? wish.real_type : type, 0, shape, Strides(shape.size())};
    std::int64_t stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      view.strides[*axis] = stride;
      stride = round_up(stride * shape[*axis], packed ? alignment_of(view.type, rules_) : 1);
    }
    return view;
  }

  void allocate(View& view, bool movable = true) {
    std::int64_t extent = 1;
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis)
      extent = std::max(extent, view.shape[axis] * view.strides[axis]);
    view.buffer = static_cast<int>(program_.buffers.size());
    program_.buffers.push_back({extent * size_of(view.type)});
    elements_.push_back(movable ? element_count(view.shape) : -1);
  }

  View new_port(const ValueType& type) {
    View view = arranged(type.type, type.shape, row_major(type.shape.size()), {});
    allocate(view, false);
    return view;
  }

  View view_of(const Value* value) {
    if (value->constant && !views_.contains(value)) {
      views_[value] = new_port(*value);
      program_.buffers.back() = {value->constant->bytes().size(), value->constant};
    }
    return views_.at(value);
  }

  void add_copy(const View& from, const View& to, const std::string& name) {
    const DataType type = from.type == DataType::Float16 ? DataType::Float32 : from.type;
    if (element_count(from.shape) > 0)
      program_.steps.push_back({ops::Map{{{ops::Function::Input, type}}}, name, {from}, {to}});
  }

  LayoutRules rules_;
  Program program_;
  std::vector<std::int64_t> elements_;
  std::unordered_map<const Value*, View> views_;
  std::unordered_map<const Value*, Wish> wishes_;
};

}  // namespace

Program lower(const Graph& graph, const LayoutRules& rules) { return Lowering(rules).run(graph); }

}  // namespace lobula
