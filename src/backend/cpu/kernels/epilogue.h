#pragma once

#include <optional>

#include "backend/cpu/kernel.h"
#include "graph/ops/conv.h"

namespace lobula::cpu {

/// A packed view of [n, channels, h, w], before there is an arena.
class PicturesView {
 public:
  PicturesView(const View& view, Preparation& preparation)
      : address_(preparation.address(view)), steps_{nullptr, view.strides[0], view.strides[2], view.strides[3]} {}

  Pictures in(const Workspace& workspace) const {
    Pictures pictures = steps_;
    pictures.data = workspace.floats(address_);
    return pictures;
  }

 private:
  Address address_;
  Pictures steps_;
};

/// The inputs of a Conv that are added to its result.
std::vector<int> residual_inputs(const ops::Conv& conv);

/// The step's Conv, if its weights, bias and slopes are all constants.
const ops::Conv* conv_of_constants(const Step& step, const Program& program);

/// Such as "3x3/2 from 64".
std::string describe_conv(const Step& step);

/// A Conv's epilogue, in as few passes as it takes.
class Epilogue {
 public:
  Epilogue(const Step& step, Preparation& preparation);

  std::vector<Pass> passes(const Workspace& workspace) const;

 private:
  struct PlannedPass {
    std::optional<PicturesView> before;
    std::optional<Unary> activation;
    const float* slopes = nullptr;
    std::optional<PicturesView> after;
  };

  std::vector<PlannedPass> passes_;
};

}  // namespace lobula::cpu
