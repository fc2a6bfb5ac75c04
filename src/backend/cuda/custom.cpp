#include "backend/cuda/custom.h"

#include "backend/cuda/tactics/source.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "base/limits.h"
#include "graph/ops/custom.h"

namespace lobula::cuda {
namespace {

constexpr std::string_view kOperandHeader = "#include \"custom/operand.cuh\"";

std::string operand_type(const View& view) {
  std::string axes;
  for (std::size_t axis = view.shape.size(); axis-- > 0;)
    axes += fmt::format(", Axis<{}, {}>", view.shape[axis], view.strides[axis]);
  return fmt::format("Operand<{}, {}{}>", type_name(view.type),
                     type_name(is_floating(view.type) ? DataType::Float32 : view.type), axes);
}

Kernel custom_kernel(const Step& step, const ops::Custom& op) {
  const CudaFunction function = op.definition->cuda(op.node);
  const std::int64_t threads = function.threads != 0 ? function.threads : element_count(step.outputs[0].shape);
  if (threads < 0 || threads > limits::kTensorElements)
    fail<ModelError>("the operator {} asks for {} threads, where up to {} are possible", op.definition->type, threads,
                     limits::kTensorElements);
  Source source;
  source.line(kOperandHeader).line("namespace custom {");
  std::vector<Argument> arguments;
  std::string operands;
  for (const auto& [kind, views] : {std::pair{"Input", &step.inputs}, {"Output", &step.outputs}}) {
    for (std::size_t i = 0; i < views->size(); ++i) {
      source.alias(fmt::format("{}{}", kind, i), operand_type((*views)[i]));
      operands += fmt::format(", custom::{}{}(views[{}])", kind, i, arguments.size());
      arguments.emplace_back((*views)[i]);
    }
  }
  return source.line("#line 1 \"the operator's source\"")
      .line(function.source)
      .line("}")
      .constants({{"THREADS", threads}, {"OPERANDS", std::ssize(arguments)}})
      .line(fmt::format("INLINE void call_custom(u32 thread, void* const* views) {{ custom::compute(thread{}); }}",
                        operands))
      .kernel("custom/call", threads, 256, arguments);
}

}  // namespace

std::vector<Tactic> ways_to_run(const Job& job) {
  const auto* op = job.step.op.as<ops::Custom>();
  if (op == nullptr) return tactics_for(job);
  if (!op->definition->cuda)
    fail<ModelError>(
        "node '{}' needs the operator {}, which was registered without CUDA source; add that, or use the "
        "device cpu",
        job.step.name, op->definition->type);
  return {{"registered", 0, [&step = job.step, op] { return custom_kernel(step, *op); }}};
}

bool is_custom_source(std::string_view source) { return source.find(kOperandHeader) != std::string_view::npos; }

}  // namespace lobula::cuda
