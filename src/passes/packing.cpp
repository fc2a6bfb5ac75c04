#include "passes/packing.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "base/dispatch.h"
#include "graph/ops/conv.h"
#include "graph/ops/map.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "passes/view_algebra.h"

namespace lobula {
namespace {

bool is_stem(const Op& op, const Shape& pictures) {
  const auto* conv = op.as<ops::Conv>();
  return conv != nullptr && conv->groups == 1 && pictures[1] <= 4;
}

/// Calls visit(view, axis) for each operand that must be packed.
template <class AnyStep, class Visitor>
void for_packed_operands(AnyStep& step, Visitor visit) {
  for (std::size_t i = 0; i < step.inputs.size(); ++i)
    if (const auto axis = packed_input_axis(step.op, step.inputs[0].shape, i)) visit(step.inputs[i], *axis);
  if (const auto axis = packed_output_axis(step.op))
    for (auto& output : step.outputs) visit(output, *axis);
}

bool is_copy(const Step& step) {
  const auto* map = step.op.as<ops::Map>();
  return map != nullptr && map->terms.size() == 1 && step.inputs.size() == 1;
}

/// The step with its views of from's buffer moved to `to`, if it can take them there.
std::optional<Step> with_buffer_moved(Step step, const View& from, const View& to, const LayoutRules& rules) {
  for (std::vector<View>* views : {&step.inputs, &step.outputs}) {
    for (View& view : *views) {
      if (view.buffer != from.buffer) continue;
      const std::optional<View> moved = relocated(view, from, to);
      // Other readers keep the precision that they had.
      if (!moved || (views == &step.inputs && size_of(to.type) < size_of(from.type))) return std::nullopt;
      view = *moved;
    }
  }
  return obeys(step, rules) ? std::optional(step) : std::nullopt;
}

}  // namespace

bool is_stem(const Step& step) { return is_stem(step.op, step.inputs[0].shape); }

std::optional<int> packed_output_axis(const Op& op) {
  if (op.is<ops::Conv, ops::Pool>()) return 1;
  if (op.is<ops::Attention>()) return 3;
  return std::nullopt;
}

std::optional<int> packed_input_axis(const Op& op, const Shape& first_shape, std::size_t input) {
  const auto* conv = op.as<ops::Conv>();
  if (conv == nullptr) return packed_output_axis(op);
  const bool residual = std::ranges::any_of(conv->epilogue, [&](const ops::EpilogueStep& step) {
    return step.function == ops::Function::Add && step.operand == static_cast<int>(input);
  });
  return residual || (input == 0 && !is_stem(op, first_shape)) ? std::optional(1) : std::nullopt;
}

DataType packed_real_type(const Op& op, const LayoutRules& rules) {
  const auto marked = [](const auto* kind) { return kind != nullptr && kind->keeps_fp32; };
  const bool keeps_fp32 = marked(op.as<ops::Conv>()) || marked(op.as<ops::Pool>()) || marked(op.as<ops::Attention>());
  return keeps_fp32 ? DataType::Float32 : rules.activation_type;
}

std::int64_t alignment_of(DataType type, const LayoutRules& rules) {
  return ceil_div(rules.alignment, static_cast<std::int64_t>(size_of(type)));
}

bool is_packed(const View& view, int axis, const Op& op, const LayoutRules& rules) {
  const std::int64_t alignment = alignment_of(view.type, rules);
  bool packed = (!is_floating(view.type) || view.type == packed_real_type(op, rules)) && view.offset % alignment == 0;
  for (int i = 0; i < std::ssize(view.shape); ++i) {
    const std::int64_t stride = view.strides[i];
    if (view.shape[i] > 1) packed &= i == axis ? stride == 1 : stride > 0 && stride % alignment == 0;
  }
  return packed;
}

bool obeys(const Step& step, const LayoutRules& rules) {
  bool all = true;
  for_packed_operands(step, [&](const View& view, int axis) { all &= is_packed(view, axis, step.op, rules); });
  return all;
}

void settle_unit_strides(Step& step, const LayoutRules& rules) {
  for_packed_operands(step, [&](View& view, int packed_axis) {
    view.strides[packed_axis] = 1;
    std::int64_t next = round_up(view.shape[packed_axis], alignment_of(view.type, rules));
    for (int axis = static_cast<int>(view.shape.size()) - 1; axis >= 0; --axis) {
      if (axis == packed_axis) continue;
      if (view.shape[axis] == 1) view.strides[axis] = next;
      next = view.strides[axis] * view.shape[axis];
    }
  });
}

void elide_copies(Program& program, const std::vector<std::int64_t>& elements, const LayoutRules& rules) {
  std::vector<std::set<std::size_t>> users(program.buffers.size());
  for (std::size_t i = 0; i < program.steps.size(); ++i)
    for (const auto* views : {&program.steps[i].inputs, &program.steps[i].outputs})
      for (const View& view : *views) users[view.buffer].insert(i);

  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    Step& copy = program.steps[i];
    if (!is_copy(copy)) continue;
    const View from = copy.inputs[0];
    const View to = copy.outputs[0];
    const Strides strides = simplify({from.shape, {from.strides}}).strides[0];
    if (element_count(from.shape) != elements[from.buffer] || std::ranges::min(strides) <= 0) continue;

    std::set<std::size_t> others = users[from.buffer];
    others.erase(i);
    std::vector<Step> moved;
    for (const std::size_t other : others)
      if (auto step = with_buffer_moved(program.steps[other], from, to, rules)) moved.push_back(std::move(*step));
    if (moved.size() != others.size()) continue;

    auto next = moved.begin();
    for (const std::size_t other : others) program.steps[other] = std::move(*next++);
    users[to.buffer].erase(i);
    users[to.buffer].merge(others);
    program.buffers[from.buffer].bytes = 0;
    copy.outputs.clear();
  }
  std::erase_if(program.steps, [](const Step& step) { return step.outputs.empty(); });
}

}  // namespace lobula
