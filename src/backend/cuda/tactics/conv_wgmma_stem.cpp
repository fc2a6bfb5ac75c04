// The tilings of kernels/conv/wgmma_stem.cuh, for a first convolution or its chain with a pool.
#include "backend/cuda/tactics/wgmma_tiling.h"
#include "graph/ops/pool.h"
#include "passes/lower.h"

namespace lobula::cuda {
namespace {

constexpr int kThreads = 128;

struct Stem {
  ConvShape shape;
  std::int64_t pool_size = 0;
  std::int64_t pool_pad = 0;
  std::int64_t tile_height = 0;  ///< In the convolution's outputs.
  std::int64_t tile_width = 0;

  std::int64_t columns() const { return round_up(shape.filters, 16); }
  std::int64_t steps() const { return ceil_div(shape.taps(), 4); }
  /// A network is most sensitive to its first weights, and a small window leaves the tensor cores time to spare.
  std::int64_t terms() const { return steps() <= 3 && columns() <= 32 ? 2 : 1; }
  std::int64_t rounds() const { return ceil_div(shape.span(0, tile_height) * shape.span(1, tile_width), kThreads); }
  std::int64_t tiles(const Shape& final) const {
    const auto along = [&](std::int64_t tile) { return pool_size > 0 ? (tile - pool_size) / 2 + 1 : tile; };
    return final[0] * ceil_div(final[2], along(tile_height)) * ceil_div(final[3], along(tile_width));
  }
};

Tensor pack_weights(const Job& layer, const Stem& stem) {
  const Weights exact(layer);
  const Weights halves(layer, DataType::Float16);
  const std::int64_t run = longest_run(layer.step, stem.columns());
  std::vector<Half> packed;
  for (std::int64_t term = 0; term < stem.terms(); ++term)
    for (std::int64_t half_step = 0; half_step < 2 * stem.steps(); ++half_step)
      for (std::int64_t column = 0; column < stem.columns(); ++column)
        for (int k = 0; k < 8; ++k) {
          const std::int64_t filter = filter_of_column(column, stem.columns(), run);
          const std::int64_t channel = half_step % 2 * 2 + k % 2;
          const std::int64_t tap = half_step / 2 * 4 + k / 2;
          const float rounded = halves.at(filter, channel, tap);
          packed.emplace_back(term == 0 ? rounded : exact.at(filter, channel, tap) - rounded);
        }
  return Tensor::from({std::ssize(packed)}, packed);
}

Kernel build(const Job& job, const Stem& stem) {
  const Step& conv = job.step.links.empty() ? job.step : job.step.links[0];
  const View& final = job.step.outputs[0];
  const auto bytes = static_cast<std::int64_t>(size_of(final.type));
  const std::int64_t pitch = stem.columns() + 16 / bytes;  // Keeps a warp's pixels out of each other's banks.
  const std::int64_t staged = stem.pool_size > 0 ? stem.tile_height * stem.tile_width : 0;
  Step seen = conv;
  if (staged > 0)
    seen.outputs[0] = {.type = final.type,
                       .shape = {1, stem.shape.filters, 1, staged},
                       .strides = {staged * pitch, 1, staged * pitch, pitch}};
  Source source = conv_source(seen, stem.shape);
  seen.outputs = job.step.outputs;

  const Job layer{conv, job.program, job.target};
  Kernel kernel =
      source.constants({{"TILE_H", stem.tile_height}, {"TILE_W", stem.tile_width}, {"BN", stem.columns()}})
          .constants({{"RUN", longest_run(conv, stem.columns())}, {"STAGED_PITCH", pitch}, {"TERMS", stem.terms()}})
          .constants({{"POOL_SIZE", stem.pool_size}, {"POOL_PAD", stem.pool_pad}})
          .constants({{"FINAL_H", final.shape[2]}, {"FINAL_W", final.shape[3]}})
          .alias("Final", pixels_type(final))
          .line(wgmma::definition(stem.columns(), false, true))
          .kernel("conv/wgmma_stem", stem.tiles(final.shape) * kThreads, kThreads,
                  conv_arguments({seen, job.program, job.target}, conv.inputs[0],
                                 [=] { return pack_weights(layer, stem); }));
  kernel.shared_bytes = stem.columns() * (stem.terms() * stem.steps() * 32 + number_kinds(conv) * 4) +
                        stem.rounds() * kThreads * 8 + staged * pitch * bytes + 16;
  kernel.persistent_unit = 1;
  return kernel;
}

/// Whether the kernel takes the step that follows the convolution, whose sizes it then notes.
bool take_pool(const Step& conv, const Step& next, Stem& stem) {
  const auto* pool = next.op.as<ops::Pool>();
  if (pool == nullptr || pool->kind != ops::Pool::Kind::Max || operand_of(conv, ops::Function::Add) != nullptr)
    return false;
  const std::int64_t size = stem.pool_size = pool->window.size[0];
  const std::int64_t pad = stem.pool_pad = pool->window.pad_before[0];
  constexpr std::int64_t kMostTilePixels = 256;  // The epilogue takes a tile's cells for pixels of its own outputs.
  return pool->window == ops::Window{{size, size}, {2, 2}, {1, 1}, {pad, pad}, pool->window.pad_after} &&
         (size == 2 || size == 3) && stem.shape.filters % 16 == 0 && stem.shape.output_pixels() >= kMostTilePixels;
}

}  // namespace

void add_wgmma_stem_tactics(const Job& job, std::vector<Tactic>& tactics) {
  const std::vector<Step>& links = job.step.links;
  const Step& conv = links.empty() ? job.step : links[0];
  if (job.target.architecture != 90 || !is_stem(conv) || links.size() > 2) return;
  if (conv.inputs[0].type == DataType::Int8 || conv.outputs[0].type == DataType::Float32) return;
  Stem stem{{conv, conv.op.as<ops::Conv>()->window}};
  // A patch and a product's operands must fit the registers.
  constexpr std::int64_t kMostSteps = 13;
  constexpr std::int64_t kMostRounds = 12;
  if (stem.columns() > 128 || stem.steps() > kMostSteps || (!links.empty() && !take_pool(conv, links[1], stem))) return;

  using Tiles = std::vector<std::pair<int, int>>;
  for (const auto& [height, width] :
       stem.pool_size == 3 ? Tiles{{15, 17}, {7, 17}, {7, 9}} : Tiles{{8, 32}, {4, 32}, {16, 16}, {8, 16}, {4, 16}}) {
    stem.tile_height = height;
    stem.tile_width = width;
    if (stem.rounds() > kMostRounds) continue;
    const std::int64_t step_cycles = stem.columns() / 2 + 16;
    const auto cycles =
        static_cast<double>(ceil_div(height * width, 64) * (stem.steps() + 4) * step_cycles + stem.rounds() * 40 + 100);
    const auto tiles = static_cast<double>(ceil_div(stem.tiles(job.step.outputs[0].shape), job.target.multiprocessors));
    tactics.push_back({fmt::format("wgmma stem {}x{}", height, width),
                       kLaunchMicroseconds + (tiles + 1) * cycles / 1750, [job, stem] { return build(job, stem); }});
  }
}

}  // namespace lobula::cuda
