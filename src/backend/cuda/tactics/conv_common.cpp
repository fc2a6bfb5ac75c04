#include "backend/cuda/tactics/conv_common.h"

#include <cmath>

#include "base/arithmetic.h"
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

/// A multiple of 4, so that each edge's bias loads as vectors.
std::int64_t padded_length(std::int64_t filters) { return round_up(filters, 4) + kWidestTile; }

/// One number for each filter, then zeros to the end of any tile. Null for no view.
Argument padded(const Program& program, const View* view) {
  if (view == nullptr) return {};
  return [&program, view = *view] {
    const Tensor numbers = program.constant(view);
    Tensor result(DataType::Float32, {padded_length(view.shape[0])});
    std::ranges::copy(numbers.bytes(), result.bytes().begin());
    return result;
  };
}

/// [edges, padded_length()]
Tensor edge_biases(const Program& program, const Step& step) {
  const auto& conv = *step.op.as<ops::Conv>();
  const auto constant = [&](int input) { return program.constant(step.inputs[input]); };
  const Edges edges(step);
  const std::int64_t taps = conv.window.size[0] * conv.window.size[1];
  const auto on_padding = [&](int axis, std::int64_t edge, std::int64_t tap) {
    const std::int64_t before = edges.before.at(axis);
    const std::int64_t output = edge <= before ? edge - 1 : edges.outputs.at(axis) - (edge - before);
    const std::int64_t place =
        output * conv.window.stride.at(axis) + tap * conv.window.dilation.at(axis) - conv.window.pad_before.at(axis);
    return edge > 0 && (place < 0 || place >= step.inputs[0].shape[2 + axis]);
  };

  const Tensor bias = constant(2);
  const std::int64_t filters = bias.shape()[0];
  const Tensor sums = conv.padding_sums(constant(1), constant(conv.weight_scales), constant(conv.pad_values));
  Tensor biases(DataType::Float32, {edges.count(), padded_length(filters)});
  for (std::int64_t edge = 0; edge < edges.count(); ++edge) {
    const auto own = biases.values<float>().subspan(edge * padded_length(filters));
    std::ranges::copy(bias.values<float>(), own.begin());
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      if (!on_padding(0, edge / edges.along(1), tap / conv.window.size[1]) &&
          !on_padding(1, edge % edges.along(1), tap % conv.window.size[1]))
        continue;
      for (std::int64_t filter = 0; filter < filters; ++filter)
        own[filter] += sums.values<float>()[filter * taps + tap];
    }
  }
  return biases;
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

std::int64_t number_kinds(const Step& step) {
  const auto& conv = *step.op.as<ops::Conv>();
  const auto is_bytes = [](const View* view) { return view != nullptr && size_of(view->type) == 1; };
  const std::array besides_bias{operand_of(step, Function::PRelu) != nullptr, is_bytes(step.inputs.data()),
                                is_bytes(operand_of(step, Function::Add)), conv.output_factors >= 0,
                                conv.output_offsets >= 0};
  return 1 + std::ranges::count(besides_bias, true);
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

Edges::Edges(const Step& conv) {
  const auto& op = *conv.op.as<ops::Conv>();
  if (op.pad_values < 0) return;
  for (const int axis : {0, 1}) {
    const std::int64_t size = conv.inputs[0].shape[2 + axis];
    const std::int64_t stride = op.window.stride.at(axis);
    const std::int64_t pad = op.window.pad_before.at(axis);
    const std::int64_t count = outputs.at(axis) = op.window.output_size(axis, size);  // Before any pool that is fused.
    const std::int64_t overhang = ConvShape(conv, op.window).span(axis, count) - pad - size;
    before.at(axis) = std::min(ceil_div(pad, stride), count);
    after.at(axis) = std::min(ceil_div(std::max<std::int64_t>(overhang, 0), stride), count - before.at(axis));
  }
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
  const auto& conv = *step.op.as<ops::Conv>();
  const Edges edges(step);
  return window_source(step, shape)
      .constants({{"GROUPS", conv.groups}, {"OUTPUTS", step.outputs.size()}})
      .constants({{"TOP", edges.before[0]}, {"BOTTOM", edges.after[0]}})
      .constants({{"LEFT", edges.before[1]}, {"RIGHT", edges.after[1]}})
      .constants({{"BIAS_PITCH", padded_length(shape.filters)}})
      .constants({{"HAS_OUTPUT_FACTORS", conv.output_factors >= 0}, {"HAS_OUTPUT_OFFSETS", conv.output_offsets >= 0}})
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
  Argument bias = padded(job.program, &job.step.inputs[2]);
  if (conv.pad_values >= 0) bias = [&program = job.program, step = job.step] { return edge_biases(program, step); };
  std::vector<Argument> arguments{std::move(input), std::move(weights), std::move(bias),
                                  padded(job.program, operand_of(job.step, Function::PRelu))};
  for (const int scales : {conv.weight_scales, conv.residual_scales, conv.output_factors, conv.output_offsets})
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
