// Small networks whose right answers can be worked out by hand, and ways to run them.
#pragma once

#include <gtest/gtest.h>

#include <array>

#include "engine/engine.h"

namespace lobula::test {

/// A 64x32 detector in YOLOv8's layout, with the classes red, green and blue. Each 8x8 cell proposes a 12x12 box around
/// its centre, so that neighbours overlap with an IoU of 0.2. A class scores 2 * (its channel's mean) - 1.
Network colour_detector(std::int64_t batch = 1);

/// A network with a 64x32 picture for its input, whose outputs are constants.
Network constant_network(const NamedTensors& outputs, std::map<std::string, std::string> metadata = {});

/// Paints a rectangle of an Rgb picture.
void paint(Picture& picture, int left, int top, Size size, std::array<std::uint8_t, 3> colour);

/// A black 128x64 picture in which colour_detector() finds one object, in the cell (column, 1).
Picture one_object(int column, int class_id);

Engine open_engine(Network network, const ModelOptions& options);
Result run_one(const Engine& engine, const PictureView& picture, const RunOptions& options = {});

/// The same objects in the same order.
void expect_close(const Result& found, const Result& expected, float box_tolerance, float score_tolerance);

struct Target {
  std::string name;
  ModelOptions options;
};

void PrintTo(const Target& target, std::ostream* out);  // NOLINT(readability-identifier-naming): GoogleTest's name.

/// The CPU, and the GPU in both precisions and limited to older architectures.
std::vector<Target> fast_targets();
/// Those and the reference back end.
std::vector<Target> all_targets();

/// A test that runs once for each target, and skips the GPU's where there is none.
class OnTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  static const ModelOptions& options() { return GetParam().options; }
  static bool is_fp16() { return options().precision == Precision::Fp16; }
};

}  // namespace lobula::test
