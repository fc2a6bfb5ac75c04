#include "passes/chains.h"

#include <algorithm>

#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "passes/lower.h"

namespace lobula {
namespace {

bool is_same(const View& a, const View& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.shape == b.shape && a.strides == b.strides;
}

bool is_pyramid(const Step& first, const Step& second) {
  const auto* lower = first.op.as<ops::Pool>();
  const auto* upper = second.op.as<ops::Pool>();
  if (lower == nullptr || upper == nullptr || lower->kind != ops::Pool::Kind::Max) return false;
  const ops::Window centred{.size = lower->window.size,
                            .pad_before = {lower->window.size[0] / 2, lower->window.size[1] / 2},
                            .pad_after = {(lower->window.size[0] - 1) / 2, (lower->window.size[1] - 1) / 2}};
  return upper->kind == lower->kind && lower->window == centred && upper->window == centred;
}

Step joined(const Step& first, const Step& second, bool keeps_outputs) {
  Step chain = first;
  if (chain.links.empty()) chain.links = {first};
  chain.links.push_back(second);
  chain.name += " + " + second.name;
  chain.inputs.insert(chain.inputs.end(), second.inputs.begin() + 1, second.inputs.end());
  if (!keeps_outputs) chain.outputs.clear();
  chain.outputs.insert(chain.outputs.end(), second.outputs.begin(), second.outputs.end());
  return chain;
}

}  // namespace

void form_chains(Program& program, const std::function<bool(const Step&, const Step&, const Step&)>& accepts) {
  std::vector<int> uses(program.buffers.size());
  for (const View& output : program.outputs) ++uses[output.buffer];
  for (const Step& step : program.steps)
    for (const auto* views : {&step.inputs, &step.outputs})
      for (const View& view : *views) ++uses[view.buffer];

  std::vector<std::vector<Step*>> writers(program.buffers.size());
  for (Step& step : program.steps) {
    Step* home = &step;
    for (Step* first : step.op.is<ops::Conv, ops::Pool>() ? writers[step.inputs[0].buffer] : std::vector<Step*>{}) {
      const View between = step.inputs[0];
      if (first->outputs.empty() || !is_same(first->outputs.back(), between)) continue;
      const bool pyramid = is_pyramid(*first, step);
      if (!pyramid && (!first->op.is<ops::Conv>() || first->outputs.size() > 1 || uses[between.buffer] > 2)) break;
      Step chain = joined(*first, step, pyramid);
      if (!accepts(chain, *first, step)) break;
      // Others may read a pyramid's levels early; a convolution may have a residual that is made late.
      first->outputs.clear(), step.outputs.clear();
      home = pyramid ? first : &step;
      *home = std::move(chain);
      if (!pyramid) program.buffers[between.buffer].bytes = 0;
      break;
    }
    for (const View& output : home->outputs) writers[output.buffer].push_back(home);
  }
  std::erase_if(program.steps, [](const Step& step) { return step.outputs.empty(); });
}

void alternate_directions(Program& program, std::size_t cache_bytes) {
  std::vector<bool> ended_at_the_start(program.buffers.size());
  for (Step& step : program.steps) {
    const auto* conv = step.op.as<ops::Conv>();
    if (conv != nullptr && !is_stem(step) && (conv->groups == 1 || !step.links.empty())) {
      std::size_t bytes = 0;
      for (const auto* views : {&step.inputs, &step.outputs})
        for (const View& view : *views) bytes += element_count(view.shape) * size_of(view.type);
      step.descending = bytes > cache_bytes && !ended_at_the_start[step.inputs[0].buffer];
    }
    for (const View& output : step.outputs) ended_at_the_start[output.buffer] = step.descending;
  }
}

}  // namespace lobula
