// Any convolution, as a product of patches and panels of filters.
#include "backend/cpu/kernels/epilogue.h"
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/slider.h"

namespace lobula::cpu {
namespace {

/// A convolution that looks at one pixel at a time does not care for rows and pictures, so they are joined where
/// their strides allow. That makes blocks of any size possible, even of a batch of single pixels.
Step with_pixels_joined(Step step) {
  const ops::Conv& conv = *step.op.as<ops::Conv>();
  if (conv.window != ops::Window()) return step;
  std::vector<View*> views{step.outputs.data(), step.inputs.data()};
  for (const int input : residual_inputs(conv)) views.push_back(&step.inputs[input]);

  Loops loops{step.outputs[0].shape};
  loops.shape[1] = 1;
  for (const View* view : views) loops.strides.push_back(view->strides);
  loops = simplify(loops);
  const std::size_t missing = 3 - loops.shape.size();
  loops.shape.insert(loops.shape.begin(), missing, 1);
  for (std::size_t i = 0; i < views.size(); ++i) {
    Strides& strides = loops.strides[i];
    strides.insert(strides.begin(), missing, 0);
    views[i]->shape = {loops.shape[0], views[i]->shape[1], loops.shape[1], loops.shape[2]};
    views[i]->strides = {strides[0], views[i]->strides[1], strides[1], strides[2]};
  }
  return step;
}

class DirectConv final : public Kernel {
 public:
  DirectConv(const Step& step, const ops::Conv& conv, Preparation& preparation)
      : channels_(step.inputs[1].shape[1]),
        filters_(step.outputs[0].shape[1] / conv.groups),
        depth_(channels_ * conv.window.size[0] * conv.window.size[1]),
        panels_(filters_, preparation.routines()),
        slider_(step, conv.window,
                {.channels = channels_,
                 .join_taps = true,
                 .panels = conv.groups * panels_.count(),
                 .panel_floats = depth_ * panels_.width(0)},
                preparation),
        output_(step.outputs[0], preparation),
        epilogue_(step, preparation),
        bias_(preparation.allocate(conv.groups * panels_.total_width())),
        weights_(preparation.allocate(conv.groups * panels_.total_width() * depth_)),
        tactic_(describe_conv(step)) {
    const Tensor weights = preparation.program().constant(step.inputs[1]);
    const Tensor bias = preparation.program().constant(step.inputs[2]);
    for (Index group = 0; group < conv.groups; ++group) {
      std::copy_n(&bias.values<float>()[group * filters_], filters_, bias_ + group * panels_.total_width());
      for (Index panel = 0; panel < panels_.count(); ++panel)
        pack(&weights.values<float>()[group * filters_ * depth_], group, panel);
    }
  }

  void run(const Workspace& workspace) const override {
    const std::vector<Pass> passes = epilogue_.passes(workspace);
    const Sink sink{output_.in(workspace), passes};
    workspace.for_each(slider_.tasks(), [&](Index task, float* scratch) {
      const Slider::Area area = slider_.area(task);
      Patches patches = slider_.patches(area, workspace, scratch);
      const float* first_group = patches.data;
      for (Index i = area.panels.first; i < area.panels.end(); ++i) {
        Lookahead lookahead;
        if (i + 1 < area.panels.end()) {
          queue_outputs(area, i + 1, sink, lookahead);
        } else if (task + 1 < slider_.tasks()) {
          const Slider::Area next = slider_.area(task + 1);
          slider_.queue_input(next, workspace, lookahead);
          queue_outputs(next, next.panels.first, sink, lookahead);
        }
        const Index group = i / panels_.count();
        const Range filters = panels_.filters(i % panels_.count());
        const Index column = group * panels_.total_width() + filters.first;
        patches.data = first_group + group * channels_;
        workspace.routines.multiply(patches, {weights_ + column * depth_, bias_ + column, filters.count}, sink,
                                    place_of(area, i), lookahead);
      }
    });
  }

  std::string tactic() const override { return tactic_; }
  Index scratch_floats() const override { return slider_.scratch_floats(); }

 private:
  /// Panels are numbered through all groups.
  Place place_of(const Slider::Area& area, Index panel) const {
    Place place = area.place();
    place.channel = panel / panels_.count() * filters_ + panels_.filters(panel % panels_.count()).first;
    return place;
  }

  void queue_outputs(const Slider::Area& area, Index panel, const Sink& sink, Lookahead& lookahead) const {
    sink.queue(place_of(area, panel), panels_.filters(panel % panels_.count()).count, area.pixels(), lookahead);
  }

  /// `from` has the group's weights as [filter][channel][tap].
  void pack(const float* from, Index group, Index panel) {
    const Range filters = panels_.filters(panel);
    const Index taps = depth_ / channels_;
    const Index width = panels_.width(panel);
    float* to = weights_ + (group * panels_.total_width() + filters.first) * depth_;
    for (Index channel = 0; channel < channels_; ++channel) {
      for (Index tap = 0; tap < taps; ++tap) {
        const Index term = channel * taps + tap;
        float* row = to + (slider_.planar() ? term : tap * channels_ + channel) * width;
        for (Index i = 0; i < filters.count; ++i) row[i] = from[(filters.first + i) * depth_ + term];
      }
    }
  }

  Index channels_;  ///< Of one group, like the filters and the panels.
  Index filters_;
  Index depth_;
  Panels panels_;
  Slider slider_;
  PicturesView output_;
  Epilogue epilogue_;
  float* bias_;
  float* weights_;
  std::string tactic_;
};

}  // namespace

std::unique_ptr<Kernel> make_conv(const Step& step, Preparation& preparation) {
  const ops::Conv* conv = conv_of_constants(step, preparation);
  if (conv == nullptr || !Slider::suits(step, conv->window)) return nullptr;
  return std::make_unique<DirectConv>(with_pixels_joined(step), *conv, preparation);
}

}  // namespace lobula::cpu
