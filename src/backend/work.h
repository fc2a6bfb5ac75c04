#pragma once

#include <algorithm>

#include "backend/backend.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "passes/program.h"

namespace lobula {

/// A stride that is longer than the window skips pixels.
inline double share_under_windows(const ops::Window& window) {
  const auto along = [&](int axis) {
    return std::min(1.0, static_cast<double>(window.size.at(axis)) / static_cast<double>(window.stride.at(axis)));
  };
  return along(0) * along(1);
}

/// Only products count as operations: every other step is bound by memory.
inline StepWork work_of(const Step& step) {
  StepWork work{.arithmetic = step.outputs[0].type};
  double results = 0;
  for (const View& output : step.outputs) {
    results += static_cast<double>(element_count(output.shape));
    work.bytes += static_cast<double>(element_count(output.shape) * size_of(output.type));
  }
  const bool convolves = step.op.is<ops::Conv>();
  if (convolves || step.op.is<ops::MatMul, ops::Attention>())  // A stem reads FP32 and rounds it.
    work.arithmetic =
        std::min(step.inputs[0].type, work.arithmetic, [](auto a, auto b) { return size_of(a) < size_of(b); });

  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    const View& input = step.inputs[i];
    double elements = convolves && i == 0 ? share_under_windows(step.op.as<ops::Conv>()->window) : 1;
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis)
      if (input.strides[axis] != 0) elements *= static_cast<double>(input.shape[axis]);
    const bool packed_weights = convolves && i == 1;
    work.bytes += elements * static_cast<double>(size_of(packed_weights ? work.arithmetic : input.type));
  }

  for (const Step& link : step.links) work.operations += work_of(link).operations;
  if (!step.links.empty()) return work;
  const auto size = [&](int input, int axis) { return static_cast<double>(step.inputs[input].shape[axis]); };
  if (convolves) work.operations = 2 * results * size(1, 1) * size(1, 2) * size(1, 3);
  if (step.op.is<ops::MatMul>()) work.operations = 2 * results * static_cast<double>(step.inputs[0].shape.back());
  if (step.op.is<ops::Attention>())
    work.operations = 2 * size(0, 0) * size(0, 1) * size(0, 2) * size(1, 2) * (size(0, 3) + size(2, 3));
  return work;
}

}  // namespace lobula
