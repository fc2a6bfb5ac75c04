// Windows over each channel alone: depthwise convolution and pooling.
#include <limits>

#include "backend/cpu/kernels/epilogue.h"
#include "backend/cpu/kernels/filters.h"
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/slider.h"
#include "graph/ops/pool.h"

namespace lobula::cpu {
namespace {

class Depthwise final : public Kernel {
 public:
  Depthwise(const Step& step, const ops::Conv& conv, Preparation& preparation)
      : slider_(step, conv.window, {.channels = conv.groups}, preparation),
        output_(step.outputs[0], preparation),
        epilogue_(step, preparation),
        window_(pack_depthwise(step, preparation)),
        tactic_(describe_conv(step)) {}

  void run(const Workspace& workspace) const override {
    const std::vector<Pass> passes = epilogue_.passes(workspace);
    const Sink sink{output_.in(workspace), passes};
    workspace.for_each(slider_.tasks(), [&](Index task, float* scratch) {
      const Slider::Area area = slider_.area(task);
      workspace.routines.slide(slider_.patches(area, workspace, scratch), window_, sink, area.place());
    });
  }

  std::string tactic() const override { return tactic_; }
  Index scratch_floats() const override { return slider_.scratch_floats(); }

 private:
  Slider slider_;
  PicturesView output_;
  Epilogue epilogue_;
  ChannelWindow window_;
  std::string tactic_;
};

/// The usual window. It is too little work to be worth a padded copy.
class Depthwise3x3 final : public Kernel {
 public:
  Depthwise3x3(const Step& step, const ops::Conv& conv, Preparation& preparation)
      : geometry_(conv.window),
        input_shape_(step.inputs[0].shape),
        output_shape_(step.outputs[0].shape),
        input_(step.inputs[0], preparation),
        output_(step.outputs[0], preparation),
        epilogue_(step, preparation),
        window_(pack_depthwise(step, preparation)),
        tactic_(describe_conv(step)) {}

  void run(const Workspace& workspace) const override {
    const std::vector<Pass> passes = epilogue_.passes(workspace);
    const Sink sink{output_.in(workspace), passes};
    const Pictures input = input_.in(workspace);
    workspace.for_each(output_shape_[0] * output_shape_[2], [&](Index task, float* /*scratch*/) {
      const Place place{task / output_shape_[2], task % output_shape_[2]};
      const DepthwiseRow row =
          depthwise_row_at(place, geometry_, input_shape_, output_shape_, [&](Index /*y*/) { return input; });
      workspace.routines.depthwise_row(row, window_, sink, place);
    });
  }

  std::string tactic() const override { return tactic_; }

 private:
  ops::Window geometry_;
  Shape input_shape_;
  Shape output_shape_;
  PicturesView input_;
  PicturesView output_;
  Epilogue epilogue_;
  ChannelWindow window_;
  std::string tactic_;
};

/// For each position along an axis, how many of the window's taps an average counts.
std::vector<float> counted_taps(const ops::Pool& pool, int axis, Index inputs, Index outputs) {
  const ops::Window& window = pool.window;
  const bool padded = pool.kind == ops::Pool::Kind::PaddedAverage;
  const Index low = padded ? -window.pad_before.at(axis) : 0;
  const Index high = inputs + (padded ? window.pad_after.at(axis) : 0);
  std::vector<float> counts(outputs);
  for (Index i = 0; i < outputs; ++i) {
    for (Index tap = 0; tap < window.size.at(axis); ++tap) {
      const Index at = i * window.stride.at(axis) - window.pad_before.at(axis) + tap * window.dilation.at(axis);
      if (at >= low && at < high) ++counts[i];
    }
  }
  return counts;
}

class Pooling final : public Kernel {
 public:
  Pooling(const Step& step, const ops::Pool& pool, Preparation& preparation)
      : averages_(pool.kind != ops::Pool::Kind::Max),
        channels_(step.outputs[0].shape[1]),
        slider_(step, pool.window,
                {.padding = averages_ ? 0 : -std::numeric_limits<float>::infinity(), .channels = channels_},
                preparation),
        output_(step.outputs[0], preparation),
        row_taps_(counted_taps(pool, 0, step.inputs[0].shape[2], step.outputs[0].shape[2])),
        column_taps_(counted_taps(pool, 1, step.inputs[0].shape[3], step.outputs[0].shape[3])) {}

  void run(const Workspace& workspace) const override {
    const Sink sink{output_.in(workspace)};
    workspace.for_each(slider_.tasks(), [&](Index task, float* scratch) {
      const Slider::Area area = slider_.area(task);
      const Place place = area.place();
      const Patches patches = slider_.patches(area, workspace, scratch);
      float* scales = scratch + slider_.scratch_floats();
      for (Index i = 0; averages_ && i < patches.count; ++i)
        scales[i] =
            1 / std::max(row_taps_[place.y + i / patches.columns] * column_taps_[place.x + i % patches.columns], 1.0F);
      const auto kind = averages_ ? ChannelWindow::Kind::Mean : ChannelWindow::Kind::Max;
      workspace.routines.slide(patches, {.kind = kind, .channels = channels_, .scales = scales}, sink, place);
    });
  }

  Index scratch_floats() const override { return slider_.scratch_floats() + slider_.most_pixels(); }

 private:
  bool averages_;
  Index channels_;
  Slider slider_;
  PicturesView output_;
  std::vector<float> row_taps_;
  std::vector<float> column_taps_;
};

}  // namespace

std::unique_ptr<Kernel> make_depthwise(const Step& step, Preparation& preparation) {
  const ops::Conv* conv = conv_of_constants(step, preparation.program());
  if (conv == nullptr || !is_depthwise(step) || !Slider::suits(step, conv->window)) return nullptr;
  if (suits_depthwise_row(conv->window)) return std::make_unique<Depthwise3x3>(step, *conv, preparation);
  return std::make_unique<Depthwise>(step, *conv, preparation);
}

std::unique_ptr<Kernel> make_pool(const Step& step, Preparation& preparation) {
  const auto* pool = step.op.as<ops::Pool>();
  if (pool == nullptr || !Slider::suits(step, pool->window)) return nullptr;
  return std::make_unique<Pooling>(step, *pool, preparation);
}

}  // namespace lobula::cpu
