#include "backend/cuda/tactics/conv_common.h"

#include <cmath>

#include "base/fail.h"
#include "passes/precision/layers.h"

namespace lobula::cuda {
namespace {

using ops::Function;

std::string destination_expression(const Step& step) {
  std::string text;
  std::int64_t first = 0;
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    const std::int64_t end = first + step.outputs[i].shape[1];
    const std::string place =
        fmt::format("outputs[{}] + {}::offset(pixel) + (filter - {})", i, pixels_type(step.outputs[i]), first);
    text += i + 1 < step.outputs.size() ? fmt::format("filter < {} ? {} : ", end, place) : place;
    first = end;
  }
  return text;
}

/// One number for each filter, then zeros to the end of any tile. Null for no view.
Argument padded(const Program& program, const View* view) {
  if (view == nullptr) return {};
  return [&program, view = *view] {
    constexpr std::int64_t kWidestTile = 256;
    const Tensor numbers = program.constant(view);
    Tensor result(DataType::Float32, {view.shape[0] + kWidestTile});
    std::ranges::copy(numbers.bytes(), result.bytes().begin());
    return result;
  };
}

std::string residual_type(const View& residual, const ConvShape& shape) {
  if (residual.shape[2] == shape.output_height) return pixels_type(residual);
  return fmt::format("Repeated<{}, OH, OW, {}>", pixels_type(residual), shape.output_height / residual.shape[2]);
}

}  // namespace

const View* operand_of(const Step& step, Function function) {
  const std::vector<ops::EpilogueStep>& epilogue = step.op.as<ops::Conv>()->epilogue;
  const auto found = std::ranges::find(epilogue, function, &ops::EpilogueStep::function);
  return found != epilogue.end() ? &step.inputs[found->operand] : nullptr;
}

std::string epilogue_expression(const Step& step) {
  std::string x = "sum";
  for (const ops::EpilogueStep& next : step.op.as<ops::Conv>()->epilogue) {
    if (next.function == Function::Add) x += ", residual";
    if (next.function == Function::PRelu) x += ", slope";
    const bool rough = next.function == Function::Silu && step.outputs[0].type != DataType::Float32;
    x = rough ? fmt::format("SiluForHalf({})", x) : call(next.function, x, next.alpha, next.beta);
  }
  return x;
}

ConvShape::ConvShape(const Step& step, const ops::Window& sliding)
    : window(sliding),
      pictures(step.inputs[0].shape[0]),
      channels(step.inputs[0].shape[1]),
      height(step.inputs[0].shape[2]),
      width(step.inputs[0].shape[3]),
      output_height(step.outputs[0].shape[2]),
      output_width(step.outputs[0].shape[3]) {
  for (const View& output : step.outputs) filters += output.shape[1];
}

Source window_source(const Step& step, const ConvShape& shape) {
  const ops::Window& window = shape.window;
  return Source()
      .constants({{"N", shape.pictures}, {"H", shape.height}, {"W", shape.width}, {"IC", shape.channels}})
      .constants({{"OH", shape.output_height}, {"OW", shape.output_width}, {"OC", shape.filters}})
      .constants({{"KH", window.size[0]}, {"KW", window.size[1]}, {"SH", window.stride[0]}, {"SW", window.stride[1]}})
      .constants({{"DH", window.dilation[0]}, {"DW", window.dilation[1]}})
      .constants({{"PH", window.pad_before[0]}, {"PW", window.pad_before[1]}})
      .constants({{"CHANNEL_STRIDE", step.inputs[0].strides[1]}})
      .alias("Input", pixels_type(step.inputs[0]));
}

Source conv_source(const Step& step, const ConvShape& shape) {
  const View* residual = operand_of(step, Function::Add);
  return window_source(step, shape)
      .constants({{"GROUPS", step.op.as<ops::Conv>()->groups}, {"OUTPUTS", step.outputs.size()}})
      .constants({{"HAS_RESIDUAL", residual != nullptr}, {"HAS_SLOPES", operand_of(step, Function::PRelu) != nullptr}})
      .alias("In", type_name(step.inputs[0].type))
      .alias("Out", type_name(step.outputs[0].type))
      .alias("Addend", type_name((residual != nullptr ? *residual : step.outputs[0]).type))
      .alias("Residual", residual != nullptr ? residual_type(*residual, shape) : "Input")
      .line(fmt::format("INLINE float finish(float sum, float residual, float slope) {{ return {}; }}",
                        epilogue_expression(step)))
      .line(fmt::format("INLINE Out* destination(Out* const* outputs, u32 pixel, int filter) {{ return {}; }}",
                        destination_expression(step)));
}

std::vector<Argument> conv_arguments(const Job& job, Argument input, Packer weights) {
  const auto& conv = *job.step.op.as<ops::Conv>();
  const View* residual = operand_of(job.step, Function::Add);
  std::vector<Argument> arguments{std::move(input), std::move(weights), padded(job.program, &job.step.inputs[2]),
                                  padded(job.program, operand_of(job.step, Function::PRelu))};
  for (const int scales : {conv.weight_scales, conv.residual_scales, conv.output_factors})
    arguments.push_back(padded(job.program, scales >= 0 ? &job.step.inputs[scales] : nullptr));
  arguments.push_back(residual != nullptr ? *residual : Argument{});
  arguments.insert(arguments.end(), job.step.outputs.begin(), job.step.outputs.end());
  return arguments;
}

Weights::Weights(const Job& job, DataType rounded_to)
    : tensor_(job.program.constant(job.step.inputs[1]).cast(DataType::Float32)),
      filters_(tensor_.shape()[0]),
      channels_(tensor_.shape()[1]),
      taps_(tensor_.shape()[2] * tensor_.shape()[3]) {
  if (rounded_to == DataType::Float16) {
    for (const float weight : tensor_.values<float>())
      if (std::abs(weight) > kLargestHalf)
        fail<ModelError>("node '{}' has a weight of {}, which is too large for FP16; use --precision fp32",
                         job.step.name, weight);
    tensor_ = rounded_to_halves(tensor_);
  }
  values_ = tensor_.values<float>();
}

std::int64_t filter_of_column(std::int64_t column, std::int64_t tile_columns, std::int64_t run) {
  const std::int64_t block = column / (4 * run) * (4 * run);
  return block + column % 8 / 2 * std::min(run, (tile_columns - block) / 4) + (column - block) / 8 * 2 + column % 2;
}

std::int64_t longest_run(const Step& step, std::int64_t tile_columns) {
  const auto ends_on_a_run = [](const View& output) { return output.shape[1] % 16 == 0; };
  // A residual of halves is only sure to have 8 to a run.
  const View* residual = operand_of(step, Function::Add);
  const bool long_runs = step.outputs[0].type == DataType::Int8 && tile_columns % 64 == 0 &&
                         std::all_of(step.outputs.begin(), step.outputs.end() - 1, ends_on_a_run) &&
                         (residual == nullptr || ends_on_a_run(*residual));
  return long_runs ? 16 : 8;
}

}  // namespace lobula::cuda
