// Winograd's transforms of inputs and outputs; kernels/winograd.cpp has those of the weights. Part of routines.cpp.
// A scheme works along one axis: `in` turns kPoints inputs into as many points, and `out` turns points into outputs.
// The weights have kWeightPoints, the last of which serves all further points of the inputs.

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

/// At 0, 1, -1 and infinity.
struct Tile2 {
  static constexpr int kPoints = 4;
  static constexpr int kWeightPoints = kPoints;
  static constexpr int kOutputs = 2;
  static constexpr int kStride = 1;

  static HWY_INLINE void in(const Vector* d, Vector* p) {
    p[0] = d[2] - d[0];
    p[1] = d[2] + d[1];
    p[2] = d[2] - d[1];
    p[3] = d[3] - d[1];
  }
  static HWY_INLINE void out(const Vector* p, Vector* y) {
    y[0] = p[0] + p[1] + p[2];
    y[1] = p[1] - p[2] + p[3];
  }
};

/// At 0, a, -a, b, -b and infinity.
struct Tile4 {
  static constexpr int kPoints = 6;
  static constexpr int kWeightPoints = kPoints;
  static constexpr int kOutputs = 4;
  static constexpr int kStride = 1;
  static constexpr float kA = kWinogradNear;
  static constexpr float kB = kWinogradFar;

  static HWY_INLINE void in(const Vector* d, Vector* p) {
    const Vector even_a = scaled_sum(-kB * kB, d[2], d[4]);
    const Vector odd_a = scaled_sum(-kB * kB, d[1], d[3]);
    const Vector even_b = scaled_sum(-kA * kA, d[2], d[4]);
    const Vector odd_b = scaled_sum(-kA * kA, d[1], d[3]);
    p[0] = scaled_sum(-kA * kA, scaled_sum(-kB * kB, d[0], d[2]), even_a);
    p[1] = scaled_sum(kA, odd_a, even_a);
    p[2] = hn::NegMulAdd(splat(kA), odd_a, even_a);
    p[3] = scaled_sum(kB, odd_b, even_b);
    p[4] = hn::NegMulAdd(splat(kB), odd_b, even_b);
    p[5] = scaled_sum(-kA * kA, odd_a, scaled_sum(-kB * kB, d[3], d[5]));
  }
  static HWY_INLINE void out(const Vector* p, Vector* y) {
    const Vector sum_a = p[1] + p[2];
    const Vector difference_a = p[1] - p[2];
    const Vector sum_b = p[3] + p[4];
    const Vector difference_b = p[3] - p[4];
    y[0] = p[0] + sum_a + sum_b;
    y[1] = scaled_sum(kA, difference_a, splat(kB) * difference_b);
    y[2] = scaled_sum(kA * kA, sum_a, splat(kB * kB) * sum_b);
    y[3] = scaled_sum(kA * kA * kA, difference_a, scaled_sum(kB * kB * kB, difference_b, p[5]));
  }
};

/// With stride 2, the even inputs meet the outer two weights, which is a convolution of its own, done at 0, 1, -1, c
/// and infinity. The odd inputs meet only the middle weight, and are points as they stand: 9 products in place of 12.
struct Tile4Stride2 {
  static constexpr int kPoints = 9;
  static constexpr int kWeightPoints = 6;
  static constexpr int kOutputs = 4;
  static constexpr int kStride = 2;
  static constexpr float kC = kWinogradStride2;

  static HWY_INLINE void in(const Vector* d, Vector* p) {
    const Vector low = scaled_sum(-kC, d[2], d[4]);
    const Vector high = scaled_sum(-kC, d[4], d[6]);
    p[3] = d[6] - d[2];
    p[0] = scaled_sum(-kC, d[4] - d[0], p[3]);
    p[1] = high + low;
    p[2] = high - low;
    p[4] = scaled_sum(-kC, p[3], d[8] - d[4]);
    LOBULA_UNROLL for (int i = 0; i < kOutputs; ++i) p[5 + i] = d[2 * i + 1];
  }
  static HWY_INLINE void out(const Vector* p, Vector* y) {
    const Vector sum = p[1] + p[2];
    const Vector difference = p[1] - p[2];
    y[0] = sum + p[3] + (p[0] + p[5]);
    y[1] = scaled_sum(kC, p[3], difference + p[6]);
    y[2] = scaled_sum(kC * kC, p[3], sum + p[7]);
    y[3] = scaled_sum(kC * kC * kC, p[3], difference + (p[4] + p[8]));
  }
};

/// Yields the place of each tile's first output in turn.
class TileWalk {
 public:
  TileWalk(const WinogradTiles& tiles, Index side) : size_(tiles.output_size), side_(side) {
    const Index down = ceil_div(size_[0], side);
    const Index across = ceil_div(size_[1], side);
    at_ = {tiles.first / across / down, tiles.first / across % down * side, tiles.first % across * side, 0};
  }

  Place next() {
    const Place place = at_;
    at_.x += side_;
    if (at_.x >= size_[1]) at_ = {at_.picture, at_.y + side_, 0, 0};
    if (at_.y >= size_[0]) at_ = {at_.picture + 1, 0, 0, 0};
    return place;
  }

 private:
  std::array<Index, 2> size_;
  Index side_;
  Place at_;
};

/// Transforms one vector of channels of one tile.
template <class Scheme>
HWY_NOINLINE void transform_input(const float* from, Index row_step, Index pixel_step, float* to, Index point_step) {
  constexpr int kPoints = Scheme::kPoints;
  Vector rows[kPoints][kPoints];
  Vector line[kPoints];
  Vector points[kPoints];
  for (int y = 0; y < kPoints; ++y, from += row_step) {
    LOBULA_UNROLL for (int x = 0; x < kPoints; ++x) line[x] = load(from + x * pixel_step);
    Scheme::in(line, rows[y]);
  }
  for (int x = 0; x < kPoints; ++x, to += kPoints * point_step) {
    LOBULA_UNROLL for (int y = 0; y < kPoints; ++y) line[y] = rows[y][x];
    Scheme::in(line, points);
    LOBULA_UNROLL for (int y = 0; y < kPoints; ++y) store(points[y], to + y * point_step);
  }
}

template <class Scheme>
void transform_inputs(const WinogradTiles& tiles, const Pictures& input) {
  constexpr Index kPoints = Scheme::kPoints;
  const Index width = round_up(tiles.channels, kLanes);
  TileWalk walk(tiles, Scheme::kOutputs);
  for (Index tile = 0; tile < tiles.count; ++tile) {
    const Place place = walk.next();
    const Index top = place.y * Scheme::kStride - tiles.pad_before[0];
    const Index left = place.x * Scheme::kStride - tiles.pad_before[1];
    float* to = tiles.transformed + tile * width;
    if (top >= 0 && left >= 0 && top + kPoints <= tiles.input_size[0] && left + kPoints <= tiles.input_size[1]) {
      const float* from = input.at({place.picture, top, left, 0});
      for (Index c = 0; c < width; c += kLanes)
        transform_input<Scheme>(from + c, input.row_step, input.pixel_step, to + c, tiles.transformed_step);
      continue;
    }
    HWY_ALIGN float padded[kPoints * kPoints * kLanes];
    for (Index i = 0; i < kPoints * kPoints; ++i) store(splat(0), padded + i * kLanes);
    const Index first_x = std::max<Index>(-left, 0);
    const Index columns = std::min(kPoints, tiles.input_size[1] - left) - first_x;
    const Index end_y = columns > 0 ? std::min(kPoints, tiles.input_size[0] - top) : 0;
    const Index pixel_step = input.pixel_step;
    for (Index c = 0; c < width; c += kLanes) {
      for (Index y = std::max<Index>(-top, 0); y < end_y; ++y) {
        const float* from = input.at({place.picture, top + y, left + first_x, c});
        for (Index x = 0; x < columns; ++x)
          store(load(from + x * pixel_step), padded + (y * kPoints + first_x + x) * kLanes);
      }
      transform_input<Scheme>(padded, kPoints * kLanes, kLanes, to + c, tiles.transformed_step);
    }
  }
}

template <class Scheme>
void multiply_points(const WinogradTiles& tiles, const Panel& panel, Lookahead& lookahead) {
  constexpr Index kPoints = Scheme::kPoints;
  constexpr Index kWeightPoints = Scheme::kWeightPoints;
  const Tiling tiling(tiles.count, panel.filters);
  const Index width = tiling.width();
  const Index input_step = round_up(tiles.channels, kLanes);
  const Index result_step = tiles.products_step;
  lookahead.spread_over(kPoints * kPoints * tiling.steps(1, tiles.channels));
  const auto multiply_point = [&](Product& product, Index point) HWY_ATTR {
    const float* pixels[kMaxTilePixels];
    const float* input = tiles.transformed + point * tiles.transformed_step;
    float* result = tiles.products + point * width;
    for (Index tile = 0; tile < tiling.count(); ++tile) {
      const Index size = tiling.size(tile);
      for (Index p = 0; p < size; ++p, input += input_step) pixels[p] = input;
      tiling.routine(tile)(product, lookahead, pixels, result, result_step);
      result += size * result_step;
    }
  };
  const auto served = [](Index point) { return point + 1 < kWeightPoints ? 1 : kPoints - point; };
  const float* weights = panel.weights;
  for (Index x = 0; x < kWeightPoints; ++x) {
    for (Index y = 0; y < kWeightPoints; ++y, weights += tiles.channels * width) {
      Product product = tiling.product(kOneRun, tiles.channels, weights, nullptr, served(x) * served(y));
      for (Index i = 0; i < served(x); ++i)
        for (Index j = 0; j < served(y); ++j) multiply_point(product, (x + i) * kPoints + y + j);
    }
  }
}

/// Transforms one vector of filters of one tile, into the layout of a Tile.
template <class Scheme>
HWY_INLINE void transform_output(const float* from, Index point_step, Vector bias, float* to) {
  constexpr int kPoints = Scheme::kPoints;
  constexpr int kOutputs = Scheme::kOutputs;
  Vector columns[kPoints][kOutputs];
  Vector line[kPoints];
  Vector outputs[kOutputs];
  LOBULA_UNROLL for (int x = 0; x < kPoints; ++x) {
    LOBULA_UNROLL for (int y = 0; y < kPoints; ++y, from += point_step) line[y] = load(from);
    Scheme::out(line, columns[x]);
  }
  LOBULA_UNROLL for (int y = 0; y < kOutputs; ++y) {
    LOBULA_UNROLL for (int x = 0; x < kPoints; ++x) line[x] = columns[x][y];
    Scheme::out(line, outputs);
    LOBULA_UNROLL for (int x = 0; x < kOutputs; ++x) store(outputs[x] + bias, to + (y * kOutputs + x) * kPanelFloats);
  }
}

template <class Scheme>
void transform_outputs(const WinogradTiles& tiles, const Panel& panel, const Sink& sink, Index channel,
                       Lookahead& lookahead) {
  constexpr Index kSide = Scheme::kOutputs;
  multiply_points<Scheme>(tiles, panel, lookahead);
  const Index width = round_up(panel.filters, kLanes);
  HWY_ALIGN float sums[kSide * kSide * kPanelFloats];
  TileWalk walk(tiles, kSide);
  for (Index tile = 0; tile < tiles.count; ++tile) {
    const float* products = tiles.products + tile * tiles.products_step;
    for (Index c = 0; c < width; c += kLanes)
      transform_output<Scheme>(products + c, width, load(panel.bias + c), sums + c);
    Place place = walk.next();
    place.channel = channel;
    const Index rows = std::min(kSide, tiles.output_size[0] - place.y);
    const Index columns = std::min(kSide, tiles.output_size[1] - place.x);
    finish({sums, kSide * kPanelFloats, rows, columns, panel.filters}, sink, place);
  }
}

void winograd_input(const WinogradTiles& tiles, const Pictures& input) {
  switch (tiles.scheme) {
    case WinogradScheme::Tile2: return transform_inputs<Tile2>(tiles, input);
    case WinogradScheme::Tile4: return transform_inputs<Tile4>(tiles, input);
    case WinogradScheme::Tile4Stride2: return transform_inputs<Tile4Stride2>(tiles, input);
  }
}

void winograd_output(const WinogradTiles& tiles, const Panel& panel, const Sink& sink, Index channel,
                     Lookahead& lookahead) {
  switch (tiles.scheme) {
    case WinogradScheme::Tile2: return transform_outputs<Tile2>(tiles, panel, sink, channel, lookahead);
    case WinogradScheme::Tile4: return transform_outputs<Tile4>(tiles, panel, sink, channel, lookahead);
    case WinogradScheme::Tile4Stride2: return transform_outputs<Tile4Stride2>(tiles, panel, sink, channel, lookahead);
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
