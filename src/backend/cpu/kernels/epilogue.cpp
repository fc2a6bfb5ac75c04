#include "backend/cpu/kernels/epilogue.h"

#include <fmt/core.h>

namespace lobula::cpu {

using ops::Function;

std::vector<int> residual_inputs(const ops::Conv& conv) {
  std::vector<int> inputs;
  for (const ops::EpilogueStep& step : conv.epilogue)
    if (step.function == Function::Add) inputs.push_back(step.operand);
  return inputs;
}

const ops::Conv* conv_of_constants(const Step& step, const Program& program) {
  const auto* conv = step.op.as<ops::Conv>();
  if (conv == nullptr || !is_constant(step.inputs[1], program) || !is_constant(step.inputs[2], program)) return nullptr;
  for (const ops::EpilogueStep& part : conv->epilogue)
    if (part.function == Function::PRelu && !is_constant(step.inputs[part.operand], program)) return nullptr;
  return conv;
}

std::string describe_conv(const Step& step) {
  const ops::Window& window = step.op.as<ops::Conv>()->window;
  return fmt::format("{}x{}/{} from {}", window.size[0], window.size[1], window.stride[1], step.inputs[1].shape[1]);
}

Epilogue::Epilogue(const Step& step, Preparation& preparation) {
  for (const ops::EpilogueStep& part : step.op.as<ops::Conv>()->epilogue) {
    const bool residual = part.function == Function::Add;
    if (passes_.empty() || passes_.back().after || (!residual && passes_.back().activation)) passes_.emplace_back();
    PlannedPass& pass = passes_.back();
    if (residual) {
      (pass.before || pass.activation ? pass.after : pass.before).emplace(step.inputs[part.operand], preparation);
      continue;
    }
    pass.activation = {part.function, part.alpha, part.beta};
    if (part.function == Function::PRelu) {
      const Tensor slopes = preparation.program().constant(step.inputs[part.operand]);
      float* kept = preparation.allocate(slopes.shape()[0]);
      std::ranges::copy(slopes.values<float>(), kept);
      pass.slopes = kept;
    }
  }
}

std::vector<Pass> Epilogue::passes(const Workspace& workspace) const {
  const auto locate = [&](const std::optional<PicturesView>& view) { return view ? view->in(workspace) : Pictures(); };
  std::vector<Pass> passes;
  passes.reserve(passes_.size());
  for (const PlannedPass& pass : passes_)
    passes.push_back({locate(pass.before), pass.activation.value_or(Unary()), pass.slopes, locate(pass.after)});
  return passes;
}

}  // namespace lobula::cpu
