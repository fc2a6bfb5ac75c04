// 3x3 convolutions with fewer multiplications, after Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks". Inputs and weights are taken to points, multiplied point by point, and the products taken back.
#include <fmt/core.h>

#include "backend/cpu/kernels/epilogue.h"
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"
#include "passes/lower.h"

namespace lobula::cpu {
namespace {

constexpr Index kTaps = 3;

/// A scheme along one axis.
struct Scheme {
  WinogradScheme id;
  Index stride;
  Index outputs;
  std::vector<std::array<float, kTaps>> points;  ///< What each point takes of each weight.

  Index weight_points() const { return std::ssize(points) * std::ssize(points); }
  /// Along an axis. With stride 2, the last point of the weights meets a point of the inputs for each output.
  Index input_points() const { return std::ssize(points) + (stride == 2 ? outputs - 1 : 0); }
  Index all_points() const { return input_points() * input_points(); }
  Index tiles(const Shape& output) const { return ceil_div(output[2], outputs) * ceil_div(output[3], outputs); }
};

/// The weights as a polynomial, at each of `places` and at infinity, over the denominator of Lagrange's formula.
/// With stride 2, the polynomial leaves out the middle weight.
Scheme make_scheme(WinogradScheme id, Index stride, Index outputs, std::initializer_list<double> places) {
  Scheme scheme{id, stride, outputs};
  for (const double x : places) {
    double denominator = 1;
    for (const double other : places) denominator *= other == x ? 1 : x - other;
    const auto term = [&](double power) { return static_cast<float>(power / denominator); };
    scheme.points.push_back(stride == 1 ? std::array{term(1), term(x), term(x * x)}
                                        : std::array{term(1), 0.0F, term(x)});
  }
  scheme.points.push_back({0, 0, 1});
  if (stride == 2) scheme.points.push_back({0, 1, 0});
  return scheme;
}

std::vector<Scheme> schemes_for(const ops::Window& window) {
  using Pair = ops::Window::Pair;
  using enum WinogradScheme;
  if (window.size != Pair{kTaps, kTaps} || window.dilation != Pair{1, 1}) return {};
  if (window.stride == Pair{2, 2}) return {make_scheme(Tile4Stride2, 2, 4, {0, 1, -1, kWinogradStride2})};
  if (window.stride != Pair{1, 1}) return {};
  return {make_scheme(Tile2, 1, 2, {0, 1, -1}),
          make_scheme(Tile4, 1, 4, {0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar})};
}

/// The time for one picture, in vector multiplications, of a scheme or, for null, of the direct way. Neither the batch
/// nor the threads count, since the choice changes the rounding.
double cost(const Scheme* scheme, const Step& step, Index lanes) {
  constexpr double kTransform = 7;         // Of one vector, for each point.
  constexpr double kWeightFromMemory = 1;  // Of one float. It overlaps the arithmetic, but only in part.
  const Shape& output = step.outputs[0].shape;
  const auto channels = static_cast<double>(step.inputs[0].shape[1]);
  const auto input_vectors = static_cast<double>(ceil_div(step.inputs[0].shape[1], lanes));
  const auto output_vectors = static_cast<double>(ceil_div(output[1], lanes));
  const auto points = static_cast<double>(scheme != nullptr ? scheme->all_points() : kTaps * kTaps);
  const auto tiles = static_cast<double>(scheme != nullptr ? scheme->tiles(output) : output[2] * output[3]);
  const double transforms = scheme != nullptr ? kTransform * (input_vectors + output_vectors) : 0;
  const double arithmetic = tiles * points * (channels * output_vectors + transforms);
  const auto weights = static_cast<double>(scheme != nullptr ? scheme->weight_points() : kTaps * kTaps);
  const double memory = kWeightFromMemory * weights * channels * static_cast<double>(output[1]);
  return std::max(arithmetic, memory) + std::min(arithmetic, memory) / 4;
}

/// Threads that share a panel each read it from memory. With few tiles, that takes longer than their arithmetic.
Index wanted_panels(const Step& step, const Scheme& scheme, int threads) {
  constexpr Index kTilesToHideWeights = 8;
  const Shape& output = step.outputs[0].shape;
  return ceil_div(threads * kTilesToHideWeights, output[0] * scheme.tiles(output));
}

class Winograd final : public Kernel {
 public:
  Winograd(const Step& step, const Scheme& scheme, Preparation& preparation)
      : scheme_(scheme),
        panels_(step.outputs[0].shape[1], preparation.routines(), wanted_panels(step, scheme, preparation.threads())),
        input_(step.inputs[0], preparation),
        output_(step.outputs[0], preparation),
        epilogue_(step, preparation),
        all_{.scheme = scheme.id,
             .count = step.outputs[0].shape[0] * scheme.tiles(step.outputs[0].shape),
             .input_size = {step.inputs[0].shape[2], step.inputs[0].shape[3]},
             .output_size = {step.outputs[0].shape[2], step.outputs[0].shape[3]},
             .pad_before = step.op.as<ops::Conv>()->window.pad_before,
             .channels = step.inputs[0].shape[1]},
        bias_(preparation.allocate(panels_.total_width())),
        weights_(preparation.allocate(panels_.total_width() * scheme_.weight_points() * all_.channels)),
        tactic_(fmt::format("{} Winograd {}x{}", describe_conv(step), scheme.outputs, scheme.outputs)) {
    cut(preparation);
    const Tensor bias = preparation.program().constant(step.inputs[2]);
    std::ranges::copy(bias.values<float>(), bias_);
    const Tensor weights = preparation.program().constant(step.inputs[1]);
    for (Index panel = 0; panel < panels_.count(); ++panel)
      pack(weights.values<float>().data(), panel, preparation.routines());
  }

  void run(const Workspace& workspace) const override {
    const std::vector<Pass> passes = epilogue_.passes(workspace);
    const Sink sink{output_.in(workspace), passes};
    workspace.for_each(parts_.rows * parts_.panels, [&](Index task, float* scratch) {
      const Range own = part_of(all_.count, parts_.rows, task % parts_.rows);
      WinogradTiles tiles = all_;
      tiles.first = own.first;
      tiles.count = own.count;
      tiles.transformed = scratch;
      tiles.products = scratch + scheme_.all_points() * all_.transformed_step;
      workspace.routines.winograd_input(tiles, input_.in(workspace));
      const Range panels = part_of(panels_.count(), parts_.panels, task / parts_.rows);
      for (Index panel = panels.first; panel < panels.end(); ++panel) {
        const Range filters = panels_.filters(panel);
        Lookahead lookahead;
        queue_outputs(own, filters, sink, lookahead);
        if (panel + 1 == panels.end() && own.end() < all_.count)
          queue_inputs(part_of(all_.count, parts_.rows, task % parts_.rows + 1), input_.in(workspace), lookahead);
        workspace.routines.winograd_output(tiles, {weights_of(panel), bias_ + filters.first, filters.count}, sink,
                                           filters.first, lookahead);
      }
    });
  }

  std::string tactic() const override { return tactic_; }
  Index scratch_floats() const override {
    return scheme_.all_points() * all_.transformed_step + ceil_div(all_.count, parts_.rows) * all_.products_step;
  }

 private:
  /// An odd number of cache lines, so that rows this far apart spread over the cache's sets.
  static Index spread(Index floats) { return round_up(floats, 2 * kMaxLanes) + kMaxLanes; }

  float* weights_of(Index panel) const {
    return weights_ + panels_.filters(panel).first * scheme_.weight_points() * all_.channels;
  }

  /// Calls visit(place, count) for each stretch of tiles that lie side by side, with the place of its first output.
  template <class Visit>
  void for_each_stretch(const Range& tiles, Visit visit) const {
    const Index side = scheme_.outputs;
    const Index down = ceil_div(all_.output_size[0], side);
    const Index across = ceil_div(all_.output_size[1], side);
    for (Index tile = tiles.first; tile < tiles.end();) {
      const Index count = std::min(across - tile % across, tiles.end() - tile);
      visit(Place{tile / across / down, tile / across % down * side, tile % across * side}, count);
      tile += count;
    }
  }

  void queue_outputs(const Range& tiles, const Range& filters, const Sink& sink, Lookahead& lookahead) const {
    for_each_stretch(tiles, [&](const Place& place, Index count) {
      const Index columns = std::min(count * scheme_.outputs, all_.output_size[1] - place.x);
      for (Index y = place.y; y < std::min(place.y + scheme_.outputs, all_.output_size[0]); ++y)
        sink.queue({place.picture, y, place.x, filters.first}, filters.count, columns, lookahead);
    });
  }

  /// All but the rows and columns that earlier tiles have read.
  void queue_inputs(const Range& tiles, const Pictures& input, Lookahead& lookahead) const {
    const Index side = scheme_.outputs * scheme_.stride;
    const auto unread = [&](int axis, Index output, Index count) {
      const Index first = output * scheme_.stride - all_.pad_before.at(axis) + scheme_.input_points() - side;
      const Index inside = std::max<Index>(first, 0);
      return Range{inside, std::min(first + count * side, all_.input_size.at(axis)) - inside};
    };
    for_each_stretch(tiles, [&](const Place& place, Index count) {
      const Range rows = unread(0, place.y, 1);
      const Range columns = unread(1, place.x, count);
      for (Index y = rows.first; y < rows.end() && columns.count > 0; ++y)
        lookahead.add(input.at({place.picture, y, columns.first}), all_.channels, input.pixel_step, columns.count);
    });
  }

  void cut(const Preparation& preparation) {
    // Weights that fit the second cache stay there if the blocks are small. Others are read once for each block.
    constexpr Index kCachedWeightFloats = 160 << 10;
    constexpr Index kFewTiles = 12;
    constexpr Index kManyTiles = 36;
    const Index tile_floats = round_up(all_.channels, preparation.routines().lanes);
    const Index panel_floats = scheme_.weight_points() * all_.channels * panels_.width(0);
    const bool cached = panel_floats * panels_.count() <= kCachedWeightFloats;
    parts_ =
        cut_product({.rows = all_.count,
                     .row_floats = 4 * scheme_.all_points() * tile_floats,  // Transforming costs more than reading.
                     .fewest_rows = 4,
                     .most_rows = cached ? kFewTiles : kManyTiles,
                     .panels = panels_.count(),
                     .panel_floats = panel_floats},
                    preparation.threads());
    all_.transformed_step = spread(ceil_div(all_.count, parts_.rows) * tile_floats);
    all_.products_step = spread(scheme_.all_points() * panels_.width(0));
  }

  /// `from` has the weights as [filter][channel][y][x]. The panel gets them as [x point][y point][channel][filter].
  void pack(const float* from, Index panel, const Routines& routines) {
    const Range filters = panels_.filters(panel);
    const Index width = panels_.width(panel);
    const Index side = std::ssize(scheme_.points);
    std::vector<float> taps(kTaps * kTaps * width);
    std::vector<float> halfway(kTaps * width);
    const auto combine = [&](Index point, const float* terms, Index count, float* to) {
      for (Index tap = 0; tap < kTaps; ++tap)
        if (const float share = scheme_.points[point].at(tap); share != 0)
          routines.add_scaled(terms + tap * count, share, to, count);
    };
    for (Index channel = 0; channel < all_.channels; ++channel) {
      const float* first = from + (filters.first * all_.channels + channel) * kTaps * kTaps;
      routines.copy(kTaps * kTaps, filters.count, {first, 1, all_.channels * kTaps * kTaps}, {taps.data(), width});
      for (Index y = 0; y < side; ++y) {
        std::ranges::fill(halfway, 0);
        combine(y, taps.data(), kTaps * width, halfway.data());
        for (Index x = 0; x < side; ++x)
          combine(x, halfway.data(), width, weights_of(panel) + ((x * side + y) * all_.channels + channel) * width);
      }
    }
  }

  Scheme scheme_;
  Panels panels_;
  PicturesView input_;
  PicturesView output_;
  Epilogue epilogue_;
  WinogradTiles all_;
  ProductParts parts_;
  float* bias_;
  float* weights_;
  std::string tactic_;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd(const Step& step, Preparation& preparation) {
  const ops::Conv* conv = conv_of_constants(step, preparation.program());
  if (conv == nullptr || conv->groups != 1 || is_stem(step)) return nullptr;
  const std::vector<Scheme> schemes = schemes_for(conv->window);
  std::vector<const Scheme*> tactics{nullptr};
  for (const Scheme& scheme : schemes) tactics.push_back(&scheme);
  const auto cost_of = [&](const Scheme* scheme) { return cost(scheme, step, preparation.routines().lanes); };
  const unsigned seed = preparation.tactic_seed();
  const Scheme* chosen = seed != 0 ? tactics[seed % tactics.size()] : std::ranges::min(tactics, {}, cost_of);
  return chosen != nullptr ? std::make_unique<Winograd>(step, *chosen, preparation) : nullptr;
}

}  // namespace lobula::cpu
