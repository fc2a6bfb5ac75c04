// The matrix product behind every dense convolution: pixels times a panel of filters. Part of routines.cpp.
// Each sum starts from its bias and takes its terms in order, so it does not depend on the tile that it falls in.

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kMaxTilePixels = 12;
constexpr Index kTermsInAStep = 16;  ///< Of a Lookahead.

/// As many as the registers hold sums for, and addresses.
constexpr Index tile_pixels(Index vectors) {
  if (vectors == 1) return kMaxTilePixels;
  return vectors == kPanelVectors ? 6 : 8;
}

/// Yields the address of each pixel's patch in turn.
class PatchWalk {
 public:
  explicit PatchWalk(const Patches& patches)
      : at_(patches.data),
        pixel_step_(patches.pixel_step),
        wrap_(patches.row_step - patches.columns * patches.pixel_step),
        columns_(patches.columns),
        left_(patches.columns) {}

  const float* next() {
    if (left_ == 0) {
      at_ += wrap_;
      left_ = columns_;
    }
    --left_;
    return std::exchange(at_, at_ + pixel_step_);
  }

 private:
  const float* at_;
  Index pixel_step_;
  Index wrap_;
  Index columns_;
  Index left_;
};

/// What the tiles of one panel have in common.
struct Product {
  std::span<const Index> runs;
  Index run_length = 0;
  const float* weights = nullptr;
  const float* bias = nullptr;
  /// Between them, the tiles fetch the next panel, which follows this one, so that its first tile need not wait.
  std::uintptr_t prefetch = 0;
  Index prefetch_step = 0;  ///< In bytes, for each pair of vectors that is read.
  Ending ending = Ending::Nothing;
};

template <int Pixels, int Vectors>
void multiply_tile(Product& product, Lookahead& lookahead, const float* const* patches, float* result,
                   Index result_step) {
  if constexpr (Vectors == 1) lookahead.step();  // Its many pixels leave no registers for that in the loop.
  Vector sums[Pixels][Vectors];
  const float* pixels[Pixels];
  LOBULA_UNROLL for (int p = 0; p < Pixels; ++p) {
    pixels[p] = patches[p];
    LOBULA_UNROLL for (int v = 0; v < Vectors; ++v) sums[p][v] = load(product.bias + v * kLanes);
  }
  const float* weights = product.weights;
  std::uintptr_t prefetch = product.prefetch;
  const Index prefetch_step = product.prefetch_step;
  const Index* run = product.runs.data();
  const Index* const last_run = run + product.runs.size();
  do {
    Index k = *run;
    const Index end = k + product.run_length;
    do {
      if constexpr (Vectors > 1) lookahead.step();
      const Index pause = Vectors > 1 ? std::min(end, k + kTermsInAStep) : end;
      do {
        Vector filters[Vectors];
        LOBULA_UNROLL for (int v = 0; v < Vectors; ++v) filters[v] = load(weights + v * kLanes);
        weights += Vectors * kLanes;
        LOBULA_UNROLL for (int pair = 0; pair < Vectors / 2; ++pair, prefetch += prefetch_step)
            __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        LOBULA_UNROLL for (int p = 0; p < Pixels; ++p) {
          const Vector x = splat(pixels[p][k]);
          LOBULA_UNROLL for (int v = 0; v < Vectors; ++v) sums[p][v] = hn::MulAdd(x, filters[v], sums[p][v]);
        }
      } while (++k != pause);
    } while (k != end);
  } while (++run != last_run);
  product.prefetch = prefetch;
  if (product.ending == Ending::Relu) {
    LOBULA_UNROLL for (auto& pixel : sums) { LOBULA_UNROLL for (Vector& sum : pixel) sum = relu(sum); }
  }
  LOBULA_UNROLL for (int p = 0; p < Pixels; ++p) {
    LOBULA_UNROLL for (int v = 0; v < Vectors; ++v) store(sums[p][v], result + p * result_step + v * kLanes);
  }
}

using TileRoutine = void (*)(Product&, Lookahead&, const float* const*, float*, Index);
using TileRoutines = std::array<TileRoutine, kMaxTilePixels>;

template <int Vectors, int... Lesser>
constexpr TileRoutines tile_routines(std::integer_sequence<int, Lesser...> /*pixels*/) {
  return {multiply_tile<Lesser + 1, Vectors>...};
}

template <int... Lesser>
constexpr std::array<TileRoutines, kPanelVectors> all_tile_routines(std::integer_sequence<int, Lesser...> /*vectors*/) {
  return {tile_routines<Lesser + 1>(std::make_integer_sequence<int, tile_pixels(Lesser + 1)>())...};
}

/// As [vectors - 1][pixels - 1].
constexpr auto kTileRoutines = all_tile_routines(std::make_integer_sequence<int, kPanelVectors>());
constexpr std::array<float, kPanelFloats> kZeros{};

/// Cuts pixels into tiles whose sizes differ by one at most, since a tile of few pixels is slow.
class Tiling {
 public:
  Tiling(Index pixels, Index filters)
      : vectors_(ceil_div(filters, kLanes)),
        count_(ceil_div(pixels, tile_pixels(vectors_))),
        size_(pixels / count_),
        larger_(pixels % count_) {}

  Index count() const { return count_; }
  Index size(Index tile) const { return tile < larger_ ? size_ + 1 : size_; }
  /// The floats in a row of the panel.
  Index width() const { return vectors_ * kLanes; }
  TileRoutine routine(Index tile) const { return kTileRoutines[vectors_ - 1][size(tile) - 1]; }

  /// The lookahead's steps in all tiles.
  Index steps(Index runs, Index run_length) const {
    return vectors_ == 1 ? count_ : count_ * runs * ceil_div(run_length, kTermsInAStep);
  }

  /// For a panel that serves so many passes over the tiles.
  Product product(std::span<const Index> runs, Index run_length, const float* weights, const float* bias,
                  Index passes = 1) const {
    const float* next_panel = weights + std::ssize(runs) * run_length * width();
    const Index fetches = passes * count_ * std::max<Index>(vectors_ / 2, 1);
    return {runs,
            run_length,
            weights,
            bias != nullptr ? bias : kZeros.data(),
            reinterpret_cast<std::uintptr_t>(next_panel),
            ceil_div(width() * Index{sizeof(float)}, fetches)};
  }

 private:
  Index vectors_;
  Index count_;
  Index size_;
  Index larger_;
};

void multiply(const Patches& patches, const Panel& panel, const Sink& sink, const Place& place, Lookahead& lookahead) {
  const Tiling tiling(patches.count, panel.filters);
  Product product = tiling.product(patches.runs, patches.run_length, panel.weights, panel.bias);
  product.ending = ending_of(sink, panel.filters);
  HWY_ALIGN float sums[kMaxTilePixels * kPanelFloats];
  const float* pixels[kMaxTilePixels];
  PatchWalk walk(patches);
  Place here = place;
  lookahead.spread_over(tiling.steps(std::ssize(patches.runs), patches.run_length));
  for (Index tile = 0; tile < tiling.count(); ++tile) {
    const Index size = tiling.size(tile);
    for (Index p = 0; p < size; ++p) pixels[p] = walk.next();
    if (product.ending != Ending::TooMuch) {
      tiling.routine(tile)(product, lookahead, pixels, sink.output.at(here), sink.output.pixel_step);
    } else {
      tiling.routine(tile)(product, lookahead, pixels, sums, kPanelFloats);
      finish({sums, 0, 1, size, panel.filters}, sink, here);
    }
    here.x += size;
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
