// Thin convolutions in a row, on large pictures, and perhaps a max pool at the end. Each keeps only the few rows of its
// result that the next one needs, so nothing between them leaves the cache. A task is a band of the last one's rows.
#include <optional>

#include "backend/cpu/kernels/epilogue.h"
#include "backend/cpu/kernels/filters.h"
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/slider.h"
#include "graph/ops/pool.h"
#include "passes/lower.h"

namespace lobula::cpu {
namespace {

/// Kept rows and weights should fit the second cache together.
constexpr Index kCachedFloats = 96 << 10;
/// Smaller pictures stay in that cache without a chain.
constexpr Index kLargePictureFloats = 96 << 10;
constexpr Index kFewestColumns = 24;
/// The share of the first link's rows that may be computed twice, where bands meet.
constexpr double kMostRepeated = 0.1;
constexpr Index kWidestPool = 3;

const ops::Window& window_of(const Step& link) {
  return link.op.is<ops::Pool>() ? link.op.as<ops::Pool>()->window : link.op.as<ops::Conv>()->window;
}

/// The inputs of an undilated window along an axis, less its padding.
Range covered(const ops::Window& window, int axis, Index output, Index inputs) {
  const Index start = output * window.stride.at(axis) - window.pad_before.at(axis);
  const Index first = std::max<Index>(start, 0);
  return {first, std::min(start + window.size.at(axis), inputs) - first};
}

bool suits_pool_row(const Step& link) {
  const ops::Window& window = window_of(link);
  const auto suits = [&](int axis) {
    const Index inputs = link.inputs[0].shape[2 + axis];
    return window.size.at(axis) <= kWidestPool && window.dilation.at(axis) == 1 &&
           covered(window, axis, 0, inputs).count > 0 &&
           covered(window, axis, link.outputs[0].shape[2 + axis] - 1, inputs).count > 0;
  };
  return link.op.as<ops::Pool>()->kind == ops::Pool::Kind::Max && suits(0) && suits(1);
}

/// In a picture. Two for each thread leave a fast thread something to take from a slow one.
Index bands_of(const Step& chain, int threads) {
  const Shape& output = chain.outputs[0].shape;
  return threads == 1 ? 1 : std::min(ceil_div(Index{2} * threads, output[0]), output[2]);
}

class Chain final : public Kernel {
 public:
  Chain(const Step& chain, Preparation& preparation)
      : pictures_(chain.outputs[0].shape[0]),
        bands_(bands_of(chain, preparation.threads())),
        input_(chain.inputs[0], preparation),
        output_(chain.outputs[0], preparation) {
    for (const Step& step : chain.links) {
      Link link{window_of(step), step.inputs[0].shape, step.outputs[0].shape};
      if (step.op.is<ops::Conv>()) link.epilogue.emplace(step, preparation);
      if (!link.epilogue) {
        link.channel_window = {.kind = ChannelWindow::Kind::Max, .channels = link.output[1]};
      } else if (is_depthwise(step)) {
        link.channel_window = pack_depthwise(step, preparation);
      } else {
        if (links_.empty()) {
          slider_.emplace(step, link.window,
                          Slider::Options{.channels = link.input[1], .join_taps = true, .by_rows = true}, preparation);
          scratch_floats_ = round_up(slider_->scratch_floats(), kMaxLanes);
        }
        link.filters.emplace(step, preparation).pack(step, preparation.program(), links_.empty() && slider_->planar());
      }
      if (!links_.empty()) keep_rows(links_.back(), link.window.size[0], preparation.routines().lanes);
      tactic_ += (links_.empty() ? "" : " + ") + (link.epilogue ? describe_conv(step) : "max pool");
      links_.push_back(std::move(link));
    }
  }

  void run(const Workspace& workspace) const override {
    Passes passes;
    for (const Link& link : links_)
      passes.push_back(link.epilogue ? link.epilogue->passes(workspace) : std::vector<Pass>());
    workspace.for_each(pictures_ * bands_, [&](Index task, float* scratch) {
      Band band{workspace, passes, scratch, task / bands_};
      const Range rows = part_of(links_.back().output[2], bands_, task % bands_);
      for (Index y = rows.first; y < rows.end(); ++y) compute_row(links_.size() - 1, y, band);
    });
  }

  std::string tactic() const override { return tactic_; }
  Index scratch_floats() const override { return scratch_floats_; }

 private:
  using Passes = std::vector<std::vector<Pass>>;

  struct Link {
    ops::Window window;
    Shape input;
    Shape output;
    std::optional<Epilogue> epilogue;  ///< None for a pool.
    std::optional<Filters> filters;    ///< None for a pool or a depthwise link.
    ChannelWindow channel_window;
    /// Row y of the output is kept in the scratch, as row y % kept_rows from `kept_at`.
    Index kept_at = 0;
    Index kept_rows = 0;
    Index pixel_step = 0;
  };

  struct Band {
    const Workspace& workspace;
    const Passes& passes;
    float* scratch;
    Index picture;
    std::array<Index, kLongestChain> next_row{};  ///< Of each link's output.
  };

  void keep_rows(Link& link, Index rows, Index lanes) {
    link.kept_at = scratch_floats_;
    link.kept_rows = rows;
    link.pixel_step = round_up(link.output[1], lanes);
    scratch_floats_ += rows * link.output[3] * link.pixel_step;
  }

  /// Pictures in which row y is that of the link's output.
  Pictures output_of(std::size_t number, Index y, const Band& band) const {
    if (number + 1 == links_.size()) return output_.in(band.workspace);
    const Link& link = links_[number];
    return {band.scratch + link.kept_at + y % link.kept_rows * link.output[3] * link.pixel_step, 0, 0, link.pixel_step};
  }

  /// The same for its input, which is computed if it has not been. Rows are asked for from the top down.
  Pictures input_of(std::size_t number, Index y, Band& band) const {
    if (number == 0) return input_.in(band.workspace);
    if (Index& next = band.next_row.at(number - 1); y >= next) {
      compute_row(number - 1, y, band);
      next = y + 1;
    }
    return output_of(number - 1, y, band);
  }

  void compute_row(std::size_t number, Index y, Band& band) const {
    const Link& link = links_[number];
    const Sink sink{output_of(number, y, band), band.passes[number]};
    if (link.filters) return multiply_row(number, y, sink, band);
    if (!link.epilogue) return pool_row(number, y, sink, band);
    const Place place{band.picture, y};
    const DepthwiseRow row = depthwise_row_at(place, link.window, link.input, link.output,
                                              [&](Index from) { return input_of(number, from, band); });
    band.workspace.routines.depthwise_row(row, link.channel_window, sink, place);
  }

  void pool_row(std::size_t number, Index y, const Sink& sink, Band& band) const {
    const Link& link = links_[number];
    const Index pixel_step = links_[number - 1].pixel_step;
    const Range rows = covered(link.window, 0, y, link.input[2]);
    std::array<Index, kWidestPool * kWidestPool> runs{};  // By column and row, so that an edge takes the first few.
    for (Index row = 0; row < rows.count; ++row) {
      const Index start = input_of(number, rows.first + row, band).data - band.scratch;
      for (Index column = 0; column < kWidestPool; ++column)
        runs.at(column * rows.count + row) = start + column * pixel_step;
    }
    const auto columns_of = [&](Index x) { return covered(link.window, 1, x, link.input[3]); };
    const auto is_whole = [&](Index x) { return x < link.output[3] && columns_of(x).count == link.window.size[1]; };
    for (Index x = 0, count = 1; x < link.output[3]; x += std::exchange(count, 1)) {
      while (is_whole(x) && is_whole(x + count)) ++count;
      const Range columns = columns_of(x);
      const Patches patches{.data = band.scratch + columns.first * pixel_step,
                            .count = count,
                            .columns = count,
                            .pixel_step = link.window.stride[1] * pixel_step,
                            .runs = std::span(runs).first(columns.count * rows.count)};
      band.workspace.routines.slide(patches, link.channel_window, sink, {band.picture, y, x});
    }
  }

  void multiply_row(std::size_t number, Index y, const Sink& sink, Band& band) const {
    const Link& link = links_[number];
    const Index width = link.output[3];
    Patches patches;
    if (number == 0) {
      patches = slider_->patches({band.picture, {y, 1}, {0, width}}, band.workspace, band.scratch);
    } else {
      const Pictures input = input_of(number, y, band);
      patches = {input.data, width, width, input.pixel_step, 0, kOneRun, link.input[1]};
    }
    for (Index panel = 0; panel < link.filters->panels(); ++panel) {
      const Range outputs = link.filters->outputs(panel);
      Lookahead lookahead;
      if (y + 1 < link.output[2] && link.filters->looks_ahead()) {
        if (number == 0 && panel == 0)
          slider_->queue_input({band.picture, {y + 1, 1}, {0, width}}, band.workspace, lookahead);
        if (number + 1 == links_.size())
          sink.queue({band.picture, y + 1, 0, outputs.first}, outputs.count, width, lookahead);
      }
      band.workspace.routines.multiply(patches, link.filters->panel(panel), sink, {band.picture, y, 0, outputs.first},
                                       lookahead);
    }
  }

  Index pictures_;
  Index bands_;
  PicturesView input_;
  PicturesView output_;
  std::optional<Slider> slider_;  ///< Unless the first link is depthwise. Its scratch comes first.
  std::vector<Link> links_;
  Index scratch_floats_ = 0;
  std::string tactic_;
};

}  // namespace

bool can_chain(const Step& chain, const Program& program) {
  const auto suits = [&](const Step& link) {
    const ops::Conv* conv = conv_of_constants(link, program);
    const auto is_real = [](const View& view) {
      return view.type == DataType::Float32 && element_count(view.shape) > 0;
    };
    if (link.outputs.size() != 1 || !is_real(link.outputs[0]) || !std::ranges::all_of(link.inputs, is_real))
      return false;
    if (link.op.is<ops::Pool>()) return &link == &chain.links.back() && suits_pool_row(link);
    if (conv == nullptr) return false;
    if (is_depthwise(link)) return suits_depthwise_row(conv->window) && conv->window.dilation[0] == 1;
    const bool leading_stem = &link == chain.links.data() && is_stem(link) && Slider::suits(link, conv->window);
    return conv->groups == 1 && (conv->window == ops::Window() || leading_stem);
  };
  return chain.links.size() <= kLongestChain && std::ranges::all_of(chain.links, suits);
}

bool chain_pays(const Step& chain, int threads) {
  Index floats = 0;
  Index shared_rows = 0;  // Of a link's output, between two bands.
  for (std::size_t i = chain.links.size() - 1; i > 0; --i) {
    const ops::Window& window = window_of(chain.links[i]);
    const Shape& input = chain.links[i].inputs[0].shape;
    if (element_count(input) < kLargePictureFloats || input[3] < kFewestColumns) return false;
    floats += window.size[0] * input[3] * input[1];
    shared_rows = std::max<Index>((shared_rows - 1) * window.stride[0] + window.size[0], 0);
  }
  for (const Step& link : chain.links) floats += link.op.is<ops::Conv>() ? element_count(link.inputs[1].shape) : 0;
  const Index bands = bands_of(chain, threads);
  const auto rows = static_cast<double>(chain.links[0].outputs[0].shape[2]);
  return floats <= kCachedFloats && static_cast<double>(shared_rows * (bands - 1)) <= kMostRepeated * rows &&
         (threads == 1 || chain.outputs[0].shape[2] >= 4 * bands);
}

std::unique_ptr<Kernel> make_chain(const Step& chain, Preparation& preparation) {
  return std::make_unique<Chain>(chain, preparation);
}

}  // namespace lobula::cpu
