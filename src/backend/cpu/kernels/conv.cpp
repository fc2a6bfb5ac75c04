// Any convolution, as a product of patches and panels of filters.
#include "backend/cpu/kernels/epilogue.h"
#include "backend/cpu/kernels/filters.h"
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
      : filters_(step, preparation),
        slider_(step, conv.window,
                {.channels = filters_.channels(),
                 .join_taps = true,
                 .panels = filters_.panels(),
                 .panel_floats = filters_.panel_floats()},
                preparation),
        output_(step.outputs[0], preparation),
        epilogue_(step, preparation),
        tactic_(describe_conv(step)) {
    filters_.pack(step, preparation.program(), slider_.planar());
  }

  void run(const Workspace& workspace) const override {
    const std::vector<Pass> passes = epilogue_.passes(workspace);
    const Sink sink{output_.in(workspace), passes};
    workspace.for_each(slider_.tasks(), [&](Index task, float* scratch) {
      const Slider::Area area = slider_.area(task);
      Patches patches = slider_.patches(area, workspace, scratch);
      const float* first_group = patches.data;
      for (Index panel = area.panels.first; panel < area.panels.end(); ++panel) {
        Lookahead lookahead;
        if (filters_.looks_ahead()) queue_next(task, panel, workspace, sink, lookahead);
        patches.data = first_group + filters_.first_input(panel);
        workspace.routines.multiply(patches, filters_.panel(panel), sink, area.place(filters_.outputs(panel).first),
                                    lookahead);
      }
    });
  }

  std::string tactic() const override { return tactic_; }
  Index scratch_floats() const override { return slider_.scratch_floats(); }

 private:
  /// What the product after that of this task and panel needs.
  void queue_next(Index task, Index panel, const Workspace& workspace, const Sink& sink, Lookahead& lookahead) const {
    Slider::Area area = slider_.area(task);
    if (++panel == area.panels.end()) {
      if (task + 1 == slider_.tasks()) return;
      area = slider_.area(task + 1);
      panel = area.panels.first;
      slider_.queue_input(area, workspace, lookahead);
    }
    const Range outputs = filters_.outputs(panel);
    sink.queue(area.place(outputs.first), outputs.count, area.pixels(), lookahead);
  }

  Filters filters_;
  Slider slider_;
  PicturesView output_;
  Epilogue epilogue_;
  std::string tactic_;
};

}  // namespace

std::unique_ptr<Kernel> make_conv(const Step& step, Preparation& preparation) {
  const ops::Conv* conv = conv_of_constants(step, preparation.program());
  if (conv == nullptr || !Slider::suits(step, conv->window)) return nullptr;
  return std::make_unique<DirectConv>(with_pixels_joined(step), *conv, preparation);
}

}  // namespace lobula::cpu
