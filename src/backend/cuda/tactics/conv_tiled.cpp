// The tilings of kernels/conv/{mma,wmma,simt}.cuh, and what each should cost. The first comments of conv/tiles.cuh
// and conv/pipeline.cuh explain their terms.
#include <algorithm>
#include <cmath>

#include "backend/cuda/tactics/conv_common.h"
#include "base/arithmetic.h"
#include "passes/lower.h"

namespace lobula::cuda {
namespace {

enum class Core : std::uint8_t { Mma, Wmma, Simt };
enum class Load : std::uint8_t { Im2col, Patch, Gather };

constexpr std::int64_t kUnitBytes = 16;

/// What all of a step's tilings share.
struct Layer {
  ConvShape shape;
  std::int64_t groups = 1;
  std::int64_t bundles = 1;
  DataType factor = DataType::Float32;
  Core core = Core::Simt;
  bool gathers = false;
  bool copies_in_background = false;

  std::int64_t unit() const { return kUnitBytes / static_cast<std::int64_t>(size_of(factor)); }
  std::int64_t channels() const { return shape.channels / bundles; }
  std::int64_t filters() const { return shape.filters / bundles; }
  /// The units that a core takes at a time.
  std::int64_t granule() const { return core != Core::Simt || factor == DataType::Float16 ? 2 : 1; }
};

struct Tiling : Layer {
  Load load = Load::Im2col;
  std::int64_t tm = 0;
  std::int64_t tn = 0;
  std::int64_t bm = 0;
  std::int64_t bn = 0;
  std::int64_t split = 1;
  std::int64_t bk = 0;
  std::int64_t stages = 0;

  bool is_patch() const { return load == Load::Patch; }
  std::int64_t threads() const { return bm / tm * (bn / tn) * split * (core == Core::Simt ? 1 : 32); }
  std::int64_t sums_per_thread() const { return bm * bn * split / threads(); }
  std::int64_t taps() const { return is_patch() ? shape.taps() : 1; }
  std::int64_t depth() const {
    return gathers ? ceil_div(shape.taps() * channels(), unit()) : shape.taps() / taps() * ceil_div(channels(), unit());
  }
  std::int64_t steps() const { return std::max<std::int64_t>(ceil_div(depth(), bk), 1); }
  std::int64_t pixel_units() const { return (is_patch() ? shape.span(0, bm / 8) * shape.span(1, 8) : bm) * bk; }
  std::int64_t weight_units() const { return taps() * bk * bn; }
  std::int64_t pixel_copies() const { return ceil_div(pixel_units(), threads()); }
  std::int64_t weight_copies() const { return ceil_div(weight_units(), threads()); }
  bool uses_planes() const { return split > 1 || core == Core::Wmma; }

  std::int64_t shared_bytes() const {
    const std::int64_t places =
        is_patch() ? shape.span(0, bm / 8) * round_up(shape.span(1, 8), shape.window.stride[1]) : bm;
    return std::max(stages * (round_up(places * (bk | 1), 8) + weight_units()) * kUnitBytes,
                    uses_planes() ? split * bm * (bn + 4) * 4 : 0);
  }

  /// An estimate, for each thread.
  std::int64_t registers() const {
    const std::int64_t halves = factor == DataType::Float16 ? tm * tn / 2 : 0;
    const std::int64_t factors = core == Core::Simt ? 4 * tm + tn + halves : (tm + tn) / 2;
    const std::int64_t early = sums_per_thread() / split <= 32 ? sums_per_thread() / split / 2 : 0;
    const std::int64_t in_flight = copies_in_background ? 0 : 4 * (pixel_copies() + weight_copies());
    const std::int64_t loading = steps() > 1 ? in_flight + pixel_copies() * (shape.taps() > 1 ? 4 : 2) : 0;
    return round_up(std::max(sums_per_thread() + factors + early + loading, in_flight) + 20, 8);
  }

  std::int64_t blocks() const {
    const std::int64_t places =
        is_patch() ? shape.pictures * ceil_div(shape.output_height, bm / 8) * ceil_div(shape.output_width, 8)
                   : ceil_div(shape.output_pixels(), bm);
    return places * ceil_div(shape.filters, bn);
  }

  bool fits(const Target& target) const {
    constexpr std::int64_t kMostRegisters = 240;
    return shared_bytes() <= target.shared_bytes_per_block && registers() <= kMostRegisters &&
           registers() * threads() <= target.registers_per_block;
  }

  std::int64_t resident_blocks(const Target& target) const {
    const std::int64_t reserved = target.architecture >= 80 ? 1024 : 0;
    return std::clamp<std::int64_t>(
        std::min({target.shared_bytes_per_multiprocessor / (shared_bytes() + reserved),
                  target.threads_per_multiprocessor / threads(), 65536 / (registers() * threads())}),
        1, 16);
  }

  SumOrder order() const {
    if (factor != DataType::Float16 || (split == 1 && !is_patch())) return {};
    return {bk, split, is_patch()};
  }

  const char* core_name() const { return std::array{"mma", "wmma", "simt"}.at(static_cast<int>(core)); }
  std::string name() const {
    return fmt::format("{} {} {}x{}x{} of {}x{} split{} stages{}", core_name(),
                       std::array{"im2col", "patch", "gather"}.at(static_cast<int>(load)), bm, bn, bk * unit(), tm, tn,
                       split, stages);
  }
};

/// The fewest groups at a time whose channels fill whole units and whose filters fill whole tiles, or else all.
std::int64_t bundles_for(const Layer& layer) {
  for (std::int64_t bundles = layer.groups; bundles > 1; --bundles)
    if (layer.groups % bundles == 0 && layer.shape.filters / bundles % 16 == 0 &&
        (layer.gathers || layer.shape.channels / bundles % layer.unit() == 0))
      return bundles;
  return 1;
}

Layer layer_of(const Job& job, const ops::Conv& conv) {
  const DataType input = job.step.inputs[0].type;
  Layer layer{ConvShape(job.step, conv.window), conv.groups};
  if (job.step.inputs[1].type == DataType::Int8) {
    layer.factor = DataType::Int8;
  } else if ((is_stem(job.step) ? job.step.outputs[0].type : input) == DataType::Float16) {
    layer.factor = DataType::Float16;
  }
  layer.gathers = is_stem(job.step) || input != layer.factor;
  layer.bundles = bundles_for(layer);
  layer.copies_in_background = job.target.architecture >= 80 && !layer.gathers;
  if (job.target.tensor_cores && layer.factor != DataType::Float32 && job.target.architecture >= 75) {
    layer.core = Core::Mma;
  } else if (job.target.tensor_cores && layer.factor == DataType::Float16) {
    layer.core = Core::Wmma;
  }
  return layer;
}

/// What one warp does with one step's products.
struct Products {
  double cycles;  ///< Of its quarter of the multiprocessor's arithmetic.
  double instructions;
  double shared_cycles;
};

double real(std::int64_t number) { return static_cast<double>(number); }

Products products_of(const Tiling& t, const Target& target) {
  const int sm = target.architecture;
  const double units = real(t.taps() * t.bk / t.split);
  if (t.core != Core::Simt) {
    const bool is_wide = sm == 80 || sm == 87 || (sm >= 90 && sm < 120);
    const double products = units / 2 * real(t.tm * t.tn) / 128;
    const double loads = units / 2 * real(t.tm + t.tn) / 16 * (t.core == Core::Wmma ? 2 : 1);
    return {products * (is_wide ? 8 : 16), products * (sm >= 80 ? 1 : sm == 75 ? 2 : 8) + loads, loads * 4};
  }
  const bool is_narrow = sm == 60 || (sm >= 70 && sm <= 80);  // 64 lanes of FP32, not 128.
  const double per_unit = t.factor != DataType::Float16 ? 4 : target.fast_halves() ? 5 : 10;
  const double products = units * per_unit * real(t.tm * t.tn);
  const double loads = units * real(t.tm + t.tn);
  const double slowness = t.factor == DataType::Int8 ? (sm < 70 ? 4 : 2) : is_narrow ? 2 : 1;
  return {products * slowness, products + loads, loads * 1.7};
}

/// The greater, and a share of what does not quite hide behind it.
double overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

/// In microseconds. The constants are cycles and instructions, fitted to an H100 that ran sm_87's kernels and FP32.
double cost_of(const Tiling& t, const Target& target) {
  const Products products = products_of(t, target);
  const double warps = real(t.threads()) / 32;
  const double steps = real(t.steps());
  const double per_copy = t.gathers ? 6 * real(t.unit()) : t.shape.taps() > t.taps() ? 8 : 5;
  const double issuing = products.instructions + real(t.pixel_copies()) * per_copy + real(t.weight_copies()) * 3 + 20;
  const double ends = 60 + real(t.pixel_copies()) * (t.shape.taps() > 1 ? 33 : 12) +
                      real(t.sums_per_thread()) * (11 / real(t.split) + (t.uses_planes() ? 8 : 0));

  // How long a block keeps the multiprocessor busy.
  const double cache_lines = real(t.pixel_units() / t.bk * ceil_div(t.bk, 8));
  const double through_l1 =
      warps * products.shared_cycles + real(t.pixel_units()) * 0.45 + real(t.weight_units()) * 0.08 + cache_lines;
  const double from_l2 = real(t.pixel_units() + t.weight_units()) / 4;
  const double computing = warps / 4 * (steps * overlapped(products.cycles, issuing) + ends);
  const double busy = overlapped(computing, steps * overlapped(through_l1, from_l2));

  // How long it would take there alone.
  const double barriers = t.stages == 1 && t.steps() > 1 ? 2 : 1;
  const double stepping = overlapped(products.cycles, 2 * issuing) + 45 * barriers;
  const double refills = !t.copies_in_background ? steps - 1
                         : t.stages < t.steps()  ? (steps - 1) / real(t.stages - 1)
                                                 : 0;
  const double alone = 400 + overlapped(steps * stepping, refills * 600) + 2 * ends;

  const std::int64_t blocks = ceil_div(t.blocks(), target.multiprocessors);
  const double waves = real(ceil_div(blocks, t.resident_blocks(target)));
  return overlapped(real(blocks) * (busy + steps * 5 * barriers), waves * alone) / 1750;
}

/// Where each weight goes in a stage.
class StageLayout {
 public:
  explicit StageLayout(const Tiling& t)
      : t_(t),
        run_(t.core == Core::Mma          ? t.unit()
             : t.core == Core::Wmma       ? 2 * t.unit()
             : t.factor == DataType::Int8 ? 4
                                          : 1) {}

  /// Calls visit(filter, channel of its bundle, tap) for each element of all stages, in order.
  template <class Visit>
  void for_each(Visit visit) const {
    const std::int64_t step_depth = t_.bk * t_.unit();
    const std::int64_t tap_depth = std::max<std::int64_t>(round_up(t_.channels(), t_.gathers ? 1 : t_.unit()), 1);
    for (std::int64_t first = 0; first < t_.shape.filters; first += t_.bn)
      for (std::int64_t step = 0; step < t_.steps(); ++step)
        for (std::int64_t tap = 0; tap < t_.taps(); ++tap)
          for (std::int64_t k = step * step_depth; k < (step + 1) * step_depth; k += run_)
            for (std::int64_t column = 0; column < t_.bn; ++column)
              for (std::int64_t i = k, filter = first + filter_in(column); i < k + run_; ++i)
                visit(filter, t_.is_patch() ? i : i % tap_depth, t_.is_patch() ? tap : i / tap_depth);
  }

 private:
  std::int64_t filter_in(std::int64_t column) const {
    const std::int64_t block = t_.tn % 32 == 0 ? 32 : 16;
    return t_.core == Core::Mma ? column / block * block + filter_of_column(column % block, block) : column;
  }

  const Tiling& t_;
  std::int64_t run_;  ///< Adjacent elements of one filter.
};

template <class Element, class Read>
Tensor pack_as(const Tiling& t, Read read) {
  Tensor packed(t.factor, {ceil_div(t.shape.filters, t.bn), t.steps(), t.weight_units() * t.unit()});
  auto next = packed.values<Element>().begin();
  const std::int64_t group_channels = t.shape.channels / t.groups;
  const std::int64_t group_filters = t.shape.filters / t.groups;
  StageLayout(t).for_each([&](std::int64_t filter, std::int64_t channel, std::int64_t tap) {
    if (t.groups > t.bundles) channel -= filter % t.filters() / group_filters * group_channels;
    *next++ = read(filter, channel < 0 ? group_channels : channel, tap);
  });
  return packed;
}

Tensor pack_weights(const Job& job, const Tiling& t) {
  const Weights weights(job, t.factor);
  if (t.factor == DataType::Float16) return pack_as<Half>(t, [&](auto... place) { return Half(weights.at(place...)); });
  if (t.factor == DataType::Float32) return pack_as<float>(t, [&](auto... place) { return weights.at(place...); });
  return pack_as<std::int8_t>(t, [&](auto... place) { return static_cast<std::int8_t>(weights.at(place...)); });
}

Kernel build(const Job& job, const Tiling& t) {
  // A stem's products of smooth pictures mostly cancel, which sums in halves would not survive.
  const bool sums_in_halves = job.target.fast_halves() && !is_stem(job.step);
  Kernel kernel =
      conv_source(job.step, t.shape)
          .constants({{"BUNDLES", t.bundles}, {"LOAD", static_cast<int>(t.load)}, {"THREADS", t.threads()}})
          .constants({{"BM", t.bm}, {"BN", t.bn}, {"BK", t.bk}, {"TM", t.tm}, {"TN", t.tn}})
          .constants({{"SPLIT", t.split}, {"STAGES", t.stages}, {"FAST_HALVES", sums_in_halves}})
          .alias("Factor", type_name(t.factor))
          .alias("Sum", t.factor == DataType::Int8 ? "int" : "float")
          .kernel(fmt::format("conv/{}", t.core_name()), t.blocks() * t.threads(), static_cast<int>(t.threads()),
                  conv_arguments(job, job.step.inputs[0], [job, t] { return pack_weights(job, t); }));
  kernel.shared_bytes = t.shared_bytes();
  return kernel;
}

/// Tile widths that waste little on padding, and span no two bundles.
std::vector<std::int64_t> widths_for(const Layer& layer) {
  std::vector<std::int64_t> widths;
  const std::int64_t narrowest = layer.core == Core::Simt ? 8 : 16;
  for (const std::int64_t width : {8, 16, 24, 32, 48, 64, 80, 96, 128}) {
    if (width % narrowest != 0) continue;
    const std::int64_t covered = round_up(layer.filters(), width);
    if (layer.bundles > 1 ? covered == layer.filters() : covered * 4 <= round_up(layer.filters(), narrowest) * 5)
      widths.push_back(width);
  }
  return widths;
}

/// The tiles of a warp on tensor cores, and of a thread without them.
std::vector<std::array<std::int64_t, 2>> parts_for(const Layer& layer, std::int64_t bn) {
  if (layer.core == Core::Simt) return {{4, 4}, {8, 4}, {4, 8}, {8, 8}};
  std::vector<std::array<std::int64_t, 2>> parts;
  for (const std::int64_t tm : {16, 32, 64})
    for (const std::int64_t tn : {bn, bn / 2, bn / 4})
      if (tn % 16 == 0 && tn <= 80 && tm * tn <= 64 * 64) parts.push_back({tm, tn});
  return parts;
}

/// Completes a tiling with the depth and the stages that cost least, if any fit.
void add_best_pipeline(const Job& job, Tiling t, std::vector<Tactic>& tactics) {
  constexpr std::int64_t kMostCopies = 16;
  constexpr std::int64_t kMostUnrolledSums = 2400;  // More would swell the code and the time to compile it.
  const std::int64_t share = round_up(ceil_div(std::max<std::int64_t>(t.depth(), 1), t.split), t.granule());
  if (t.split > 1 && share * (t.split - 1) >= t.depth()) return;
  std::optional<Tiling> best;
  double least = 0;
  for (const std::int64_t units : std::array<std::int64_t, 5>{share > 12 ? 0 : share, 1, 2, 4, 8}) {
    t.bk = units * t.split;
    if (units == 0 || units > share || units % t.granule() != 0 || t.pixel_copies() > kMostCopies) continue;
    if (!job.allows(t.order())) continue;
    if (t.core != Core::Simt && t.taps() * units / 2 * t.sums_per_thread() > kMostUnrolledSums) continue;
    for (const std::int64_t stages : {1, 2, 3, 4, 6, 9}) {
      t.stages = std::min(stages, t.steps());
      if (t.copies_in_background ? t.stages == 1 && t.steps() > 1 : stages > 2) continue;
      if (!t.fits(job.target)) break;
      const double cost = cost_of(t, job.target);
      if (!best || cost < least) best = t, least = cost;
    }
  }
  if (best)
    tactics.push_back({best->name(), least, [job, tiling = *best] { return build(job, tiling); }, best->order()});
}

std::vector<Load> loads_for(const Layer& layer) {
  if (layer.gathers) return {Load::Gather};
  const bool overlaps = layer.shape.span(0, 8) * layer.shape.span(1, 8) < 64 * layer.shape.taps();
  return layer.core == Core::Mma && overlaps ? std::vector{Load::Im2col, Load::Patch} : std::vector{Load::Im2col};
}

}  // namespace

void add_tiled_tactics(const Job& job, std::vector<Tactic>& tactics) {
  const auto* conv = job.step.op.as<ops::Conv>();
  if (conv == nullptr) return;
  const Layer layer = layer_of(job, *conv);
  for (const Load load : loads_for(layer))
    for (const std::int64_t bn : widths_for(layer))
      for (const auto [tm, tn] : parts_for(layer, bn))
        for (const std::int64_t bm : {16, 32, 64, 128, 256})
          for (const std::int64_t split : {1, 2, 4, 8}) {
            const Tiling t{layer, load, tm, tn, bm, bn, split};
            if (bm >= tm && t.threads() % 32 == 0 && t.threads() >= 64 && t.threads() <= 256)
              add_best_pipeline(job, t, tactics);
          }
}

}  // namespace lobula::cuda
