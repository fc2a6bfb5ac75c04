// The bands of kernels/conv/wgmma_bands.cuh, for the chain of a first convolution and its pool, as in ResNet.
#include "backend/cuda/tactics/wgmma_tiling.h"
#include "graph/ops/pool.h"
#include "passes/lower.h"

namespace lobula::cuda {
namespace {

constexpr int kThreads = 128;
constexpr std::int64_t kProductRows = 64;

struct Bands {
  ConvShape shape;
  Shape final;  ///< Of the pool's output.
  std::int64_t pool_pad = 0;
  std::int64_t height = 0;  ///< In pooled rows.
  std::int64_t strips = 0;
  std::int64_t patches = 0;

  std::int64_t rows() const { return 2 * height + 1; }
  std::int64_t quads() const { return ceil_div(shape.window.size[1], 4); }
  std::int64_t steps() const { return shape.window.size[0] * quads(); }
  std::int64_t rounds() const { return ceil_div(shape.span(0, rows()) * (16 * strips - 2 + 4 * quads()), kThreads); }
  std::int64_t pairs() const { return 4 * strips * patches; }
  std::int64_t skipped() const { return pool_pad == 1 && pairs() >= final[3] ? 0 : 1; }
  std::int64_t count() const { return final[0] * ceil_div(final[2], height) * ceil_div(final[3], pairs() - skipped()); }

  /// The blocks of a multiprocessor hide each other's work between products.
  double microseconds(const Target& target) const {
    const std::int64_t products = strips * steps() * rows() * 4;
    const std::int64_t rest = strips * height * 30 + rounds() * 40 + 300;
    const std::int64_t turns = ceil_div(count(), target.multiprocessors);
    const std::int64_t cycles = turns * std::max(products, rest) + (turns % 2 + 1) * std::min(products, rest);
    return kLaunchMicroseconds + static_cast<double>(patches * cycles + turns * 200) / 1750;
  }
};

/// Whether a larger sum never gives a smaller result, so that the pool may come first.
bool keeps_order(const ops::EpilogueStep& step) {
  using enum ops::Function;
  return step.function == Relu || step.function == Clip || (step.function == LeakyRelu && step.alpha >= 0);
}

Tensor pack_weights(const Job& layer, const Bands& bands) {
  const Weights weights(layer, DataType::Float16);
  const std::int64_t width = bands.shape.window.size[1];
  std::vector<Half> packed;
  for (std::int64_t step = 0; step < bands.steps(); ++step)
    for (int thread = 0; thread < kThreads; ++thread)
      for (int i = 0; i < 8; ++i) {
        const int depth = i / 4 * 8 + thread % 4 * 2 + i % 2;
        const std::int64_t x = step % bands.quads() * 4 + depth / 4;
        const std::int64_t tap = step / bands.quads() * width + x;
        packed.emplace_back(x < width ? weights.at(thread / 4 * 2 + i / 2 % 2, depth % 4, tap) : 0);
      }
  return Tensor::from({std::ssize(packed)}, packed);
}

Kernel build(const Job& job, const Bands& bands) {
  const Job layer{job.step.links[0], job.program, job.target};
  const View& final = job.step.outputs[0];
  Step seen = layer.step;
  seen.outputs = {final};
  Kernel kernel = conv_source(seen, bands.shape)
                      .constants({{"BAND", bands.height}, {"STRIPS", bands.strips}, {"POOL_PAD", bands.pool_pad}})
                      .constants({{"FINAL_H", final.shape[2]}, {"FINAL_W", final.shape[3]}})
                      .constants({{"FINAL_ROW_STRIDE", final.strides[2]}})
                      .constants({{"PATCHES", bands.patches}, {"SKIPPED", bands.skipped()}})
                      .line(wgmma::definition(8 * bands.rows(), false, true))
                      .kernel("conv/wgmma_bands", bands.count() * kThreads, kThreads,
                              conv_arguments({seen, job.program, job.target}, seen.inputs[0],
                                             [=] { return pack_weights(layer, bands); }));
  kernel.persistent_unit = 1;
  return kernel;
}

std::optional<Bands> bands_of(const std::vector<Step>& links) {
  if (links.size() != 2 || !is_stem(links[0]) || !links[1].op.is<ops::Pool>()) return std::nullopt;
  if (links[0].inputs[0].type == DataType::Int8 || links[0].outputs[0].type == DataType::Float32) return std::nullopt;
  const auto& conv = *links[0].op.as<ops::Conv>();
  const auto& pool = *links[1].op.as<ops::Pool>();
  const std::int64_t pad = pool.window.pad_before[0];
  const Bands bands{{links[0], conv.window}, links[1].outputs[0].shape, pad};
  constexpr std::int64_t kMostSteps = 14;  // Each takes four registers.
  const bool suits_product = conv.window.stride[1] == 2 && conv.window.dilation == ops::Window::Pair{1, 1} &&
                             bands.shape.filters > kProductRows / 2 && bands.shape.filters <= kProductRows &&
                             bands.steps() <= kMostSteps;
  const bool suits_pool = pool.kind == ops::Pool::Kind::Max && pad <= 1 &&
                          pool.window == ops::Window{{3, 3}, {2, 2}, {1, 1}, {pad, pad}, pool.window.pad_after};
  if (!suits_product || !suits_pool || !std::ranges::all_of(conv.epilogue, keeps_order)) return std::nullopt;
  return bands;
}

}  // namespace

void add_wgmma_band_tactics(const Job& job, std::vector<Tactic>& tactics) {
  std::optional<Bands> bands = bands_of(job.step.links);
  if (job.target.architecture != 90 || !bands) return;
  constexpr std::int64_t kMostRounds = 12;  // A patch waits in the registers too.
  for (const auto& [height, strips] : {std::pair(8, 2), {8, 1}, {7, 2}, {4, 2}, {4, 1}, {2, 2}, {2, 1}}) {
    bands->height = height;
    bands->strips = strips;
    if (bands->rounds() > kMostRounds) continue;
    bands->patches = 1;
    Bands best = *bands;
    while (bands->pairs() <= bands->final[3]) {
      ++bands->patches;
      if (bands->microseconds(job.target) < best.microseconds(job.target)) best = *bands;
    }
    tactics.push_back({fmt::format("wgmma bands {}x{}x{}", height, strips, best.patches), best.microseconds(job.target),
                       [job, best] { return build(job, best); }});
  }
}

}  // namespace lobula::cuda
