#include "passes/program.h"

#include "base/fail.h"

namespace lobula {

Tensor Program::constant(const View& view) const {
  const std::optional<Tensor>& whole = buffers[view.buffer].constant;
  if (!whole) fail<ModelError>("an operand of shape {} must be a constant of the model", to_string(view.shape));
  const Strides dense = dense_strides(view.shape);
  if (view.shape == whole->shape() && view.strides == dense) return *whole;
  Tensor elements(view.type, view.shape);
  const std::size_t bytes = size_of(view.type);
  copy_strided(view.shape, bytes, whole->bytes().data() + view.offset * bytes, view.strides, elements.bytes().data(),
               dense);
  return elements;
}

std::string to_string(const Program& program) {
  const auto list = [&](const std::vector<View>& views) {
    std::string text;
    for (const View& view : views) {
      if (program.buffers[view.buffer].constant) {
        text += fmt::format(" constant:{}", to_string(view.shape));
        continue;
      }
      text += fmt::format(" b{}+{}:{}:{}(", view.buffer, view.offset, to_string(view.type), to_string(view.shape));
      for (const std::int64_t stride : view.strides) text += fmt::format("{}{}", text.back() == '(' ? "" : ",", stride);
      text += ')';
    }
    return text;
  };
  std::string text;
  for (const Step& step : program.steps)
    text += fmt::format("{}{} ->{}  ({})\n", step.op.name(), list(step.inputs), list(step.outputs), step.name);
  return text;
}

}  // namespace lobula
