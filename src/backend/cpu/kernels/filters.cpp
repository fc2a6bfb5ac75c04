#include "backend/cpu/kernels/filters.h"

namespace lobula::cpu {

Filters::Filters(const Step& step, Preparation& preparation)
    : groups_(step.op.as<ops::Conv>()->groups),
      channels_(step.inputs[1].shape[1]),
      filters_(step.inputs[1].shape[0] / groups_),
      depth_(channels_ * step.inputs[1].shape[2] * step.inputs[1].shape[3]),
      panels_(filters_, preparation.routines()),
      bias_(preparation.allocate(groups_ * panels_.total_width())),
      weights_(preparation.allocate(groups_ * panels_.total_width() * depth_)) {}

void Filters::pack(const Step& step, const Program& program, bool planar) {
  const Tensor weights = program.constant(step.inputs[1]);
  const Tensor bias = program.constant(step.inputs[2]);
  const Index taps = depth_ / channels_;
  for (Index panel = 0; panel < panels(); ++panel) {
    const Range own = outputs(panel);
    const Index width = panels_.width(panel % panels_.count());
    const float* from = &weights.values<float>()[own.first * depth_];
    float* to = weights_ + first_column(panel) * depth_;
    std::copy_n(&bias.values<float>()[own.first], own.count, bias_ + first_column(panel));
    for (Index channel = 0; channel < channels_; ++channel) {
      for (Index tap = 0; tap < taps; ++tap) {
        const Index term = channel * taps + tap;
        float* row = to + (planar ? term : tap * channels_ + channel) * width;
        for (Index i = 0; i < own.count; ++i) row[i] = from[i * depth_ + term];
      }
    }
  }
}

Panel Filters::panel(Index number) const {
  const Index column = first_column(number);
  return {weights_ + column * depth_, bias_ + column, outputs(number).count};
}

Range Filters::outputs(Index panel) const {
  const Range in_group = panels_.filters(panel % panels_.count());
  return {panel / panels_.count() * filters_ + in_group.first, in_group.count};
}

Index Filters::first_column(Index panel) const {
  return panel / panels_.count() * panels_.total_width() + panels_.filters(panel % panels_.count()).first;
}

bool is_depthwise(const Step& conv) {
  return conv.op.as<ops::Conv>()->is_depthwise(conv.inputs[0].shape[1], conv.outputs[0].shape[1]);
}

ChannelWindow pack_depthwise(const Step& step, Preparation& preparation) {
  const Tensor weights = preparation.program().constant(step.inputs[1]);
  const Tensor bias = preparation.program().constant(step.inputs[2]);
  const Index lanes = preparation.routines().lanes;
  const Index channels = weights.shape()[0];
  const Index taps = weights.shape()[2] * weights.shape()[3];
  float* packed = preparation.allocate(round_up(channels, lanes) * (taps + 1));
  for (Index channel = 0; channel < channels; ++channel) {
    float* to = packed + channel / lanes * lanes * (taps + 1) + channel % lanes;
    to[0] = bias.values<float>()[channel];
    for (Index tap = 0; tap < taps; ++tap) to[(tap + 1) * lanes] = weights.values<float>()[channel * taps + tap];
  }
  return {.kind = ChannelWindow::Kind::Weighted, .channels = channels, .weights = packed};
}

}  // namespace lobula::cpu
