// Convolutions and pooling that address their pixels themselves, without the copy engine.
#include <algorithm>
#include <cmath>

#include "backend/cuda/tactics/conv_common.h"
#include "base/arithmetic.h"
#include "graph/ops/pool.h"
#include "passes/lower.h"

namespace lobula::cuda {
namespace {

Tensor pack_for_stem(const Job& job, const ConvShape& shape, std::int64_t columns) {
  const Weights weights(job, DataType::Float16);
  const std::int64_t run = longest_run(job.step, columns);
  std::vector<Half> packed;
  for (std::int64_t first = 0; first < shape.filters; first += columns)
    for (std::int64_t tap = 0; tap < shape.taps(); tap += 4)
      for (std::int64_t column = 0; column < columns; ++column)
        for (int k = 0; k < 16; ++k)
          packed.emplace_back(weights.at(first + filter_of_column(column, columns, run), k % 4, tap + k / 4));
  return Tensor::from({std::ssize(packed)}, packed);
}

/// As [group][tap][channel][filter], with `filters` in each of the groups.
Tensor pack_floats(const Job& job, std::int64_t groups, std::int64_t taps, std::int64_t channels,
                   std::int64_t filters) {
  const Weights weights(job);
  Tensor packed(DataType::Float32, {groups, taps, channels, filters});
  auto next = packed.values<float>().begin();
  for (std::int64_t group = 0; group < groups; ++group)
    for (std::int64_t k = 0; k < taps * channels; ++k)
      for (std::int64_t filter = 0; filter < filters; ++filter)
        *next++ = weights.at(group * filters + filter, k % channels, k / channels);
  return packed;
}

}  // namespace

void add_stem_tactics(const Job& job, std::vector<Tactic>& tactics) {
  if (!is_stem(job.step) || job.step.inputs[0].type == DataType::Int8) return;
  if (job.step.outputs[0].type == DataType::Float32) return;
  if (!job.target.tensor_cores || job.target.architecture < 75) return;
  const ConvShape shape(job.step, job.step.op.as<ops::Conv>()->window);
  const std::int64_t columns = std::min<std::int64_t>(round_up(shape.filters, 16), 64);
  for (const auto& [warps, rows] : {std::pair{4, 1}, {8, 1}, {4, 2}, {1, 1}}) {
    const double cost = tactics.empty() ? kLaunchMicroseconds : std::ranges::max(tactics, {}, &Tactic::cost).cost + 1;
    constexpr std::int64_t kStaticSharedBytes = 48 << 10;
    const std::int64_t height = std::int64_t{warps} * rows;
    if (shape.span(0, height) * shape.span(1, 32) * 8 > kStaticSharedBytes) continue;
    const std::int64_t blocks =
        shape.pictures * ceil_div(shape.output_height, height) * ceil_div(shape.output_width, 32);
    tactics.push_back(
        {fmt::format("stem {}x{}", warps, rows), cost, [=, warps = warps, rows = rows] {
           return conv_source(job.step, shape)
               .constants({{"WARPS", warps}, {"ROWS", rows}, {"BN", columns}, {"RUN", longest_run(job.step, columns)}})
               .kernel("conv/stem", blocks * warps * 32, warps * 32,
                       conv_arguments(job, job.step.inputs[0], [=] { return pack_for_stem(job, shape, columns); }));
         }});
  }
}

void add_depthwise_tactics(const Job& job, std::vector<Tactic>& tactics) {
  const auto* conv = job.step.op.as<ops::Conv>();
  if (conv == nullptr) return;
  const ConvShape shape(job.step, conv->window);
  if (!conv->is_depthwise(shape.channels, shape.filters)) return;
  for (const auto& [height, width] : {std::pair{1, 1}, {1, 2}, {2, 2}, {4, 2}, {2, 4}, {4, 4}}) {
    const std::int64_t patch = shape.span(0, height) * shape.span(1, width);
    if (patch > (height * width == 1 ? 1024 : 64)) continue;  // The patch lives in registers.
    const std::int64_t threads = shape.pictures * ceil_div(shape.output_height, height) *
                                 ceil_div(shape.output_width, width) * ceil_div(shape.channels, 4);
    // Instructions for a thread, times how many warps take turns on a scheduler.
    const auto instructions =
        static_cast<double>(patch * 7 + (shape.taps() * 4 + 24) * height * width + shape.taps() + 40);
    const double turns = std::max(2.0, static_cast<double>(threads) / 128 / job.target.multiprocessors);
    const double crowding = height * width > 8 ? 1.3 : 1;  // Fewer warps fit.
    const std::int64_t elements =
        (shape.pictures * shape.height * shape.width + shape.output_pixels()) * shape.channels;
    const double moving = memory_microseconds(static_cast<double>(elements * size_of(job.step.inputs[0].type)));
    tactics.push_back({fmt::format("depthwise {}x{}", height, width),
                       kLaunchMicroseconds + std::hypot(instructions * turns * crowding / 1700, moving),
                       [=, height = height, width = width] {
                         return conv_source(job.step, shape)
                             .constants({{"TILE_H", height}, {"TILE_W", width}})
                             .kernel("conv/depthwise", threads, 128, conv_arguments(job, job.step.inputs[0], [=] {
                                       return pack_floats(job, 1, shape.taps(), 1, round_up(shape.filters, 4));
                                     }));
                       }});
  }
}

Kernel pool_kernel(const Job& job) {
  const auto& pool = *job.step.op.as<ops::Pool>();
  const ConvShape shape(job.step, pool.window);
  const View& output = job.step.outputs[0];
  const auto run = static_cast<std::int64_t>(16 / size_of(output.type));
  return window_source(job.step, shape)
      .constants(
          {{"END_H", shape.height + pool.window.pad_after[0]}, {"END_W", shape.width + pool.window.pad_after[1]}})
      .constants({{"IS_MAX", pool.kind == ops::Pool::Kind::Max},
                  {"COUNTS_PADDING", pool.kind == ops::Pool::Kind::PaddedAverage}})
      .alias("T", type_name(output.type))
      .alias("Output", pixels_type(output))
      .kernel("conv/pool", shape.output_pixels() * ceil_div(shape.channels, run), 128, {job.step.inputs[0], output});
}

void add_pyramid_tactics(const Job& job, std::vector<Tactic>& tactics) {
  const auto* pool = job.step.op.as<ops::Pool>();
  if (pool == nullptr) return;
  const ConvShape shape(job.step.links[0], pool->window);
  const std::vector<View>& outputs = job.step.outputs;
  const auto run = static_cast<std::int64_t>(16 / size_of(outputs[0].type));
  for (const std::int64_t runs : {1, 2}) {
    constexpr std::int64_t kMostCells = 1536;  // Two copies fill the 48 KB that every GPU allows.
    const std::int64_t cells = shape.height * shape.width * runs;
    if (cells > kMostCells || shape.channels % (run * runs) != 0) continue;
    const std::int64_t blocks = shape.pictures * shape.channels / (run * runs);
    const auto threads = static_cast<int>(round_up(ceil_div(cells, ceil_div(cells, 512)), 32));
    const double cost = blocks < job.target.multiprocessors ? static_cast<double>(runs) : 1 / static_cast<double>(runs);
    tactics.push_back({fmt::format("pyramid {}", runs), cost, [=] {
                         std::string place;
                         for (std::size_t i = 0; i < outputs.size(); ++i)
                           place += fmt::format("level == {0} ? levels[{0}] + {1}::offset(pixel) : ", i,
                                                pixels_type(outputs[i]));
                         std::vector<Argument> arguments{job.step.inputs[0]};
                         arguments.insert(arguments.end(), outputs.begin(), outputs.end());
                         return window_source(job.step, shape)
                             .constants({{"LEVELS", outputs.size()}, {"RUNS", runs}, {"THREADS", threads}})
                             .alias("T", type_name(outputs[0].type))
                             .line(fmt::format("INLINE T* destination(T* const* levels, int level, u32 pixel) "
                                               "{{ return {}nullptr; }}",
                                               place))
                             .kernel("conv/pyramid", blocks * threads, threads, arguments);
                       }});
  }
}

}  // namespace lobula::cuda
