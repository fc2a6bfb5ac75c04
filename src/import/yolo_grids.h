// Raw YOLO heads, whose meaning travels in the network's metadata to vision/heads/darknet.cpp.
#pragma once

#include <array>

#include "graph/network.h"

namespace lobula {

/// The key of a list with a dictionary of classes, anchors, scale_x_y and activation for each grid, the finest first.
constexpr const char* kYoloGridsKey = "darknet.grids";

struct YoloGrid {
  enum class Activation : std::uint8_t {
    Logistic,         ///< [yolo]: sizes by exp(), all else by a sigmoid.
    Squared,          ///< new_coords, where the network has applied the sigmoid: sizes are (2s)^2 anchors.
    LogisticSquared,  ///< new_coords, where it has not.
    RegionSoftmax,    ///< [region]: anchors count cells, and classes go through a softmax.
    RegionLinear,     ///< The same, with classes as they are.
  };

  std::string tensor;  ///< The network's name for the head's input.
  double stride = 0;
  std::int64_t classes = 0;
  std::vector<float> anchors;  ///< Widths and heights in turn.
  float scale_x_y = 1;
  Activation activation = Activation::Logistic;

  std::int64_t channels() const { return std::ssize(anchors) / 2 * (5 + classes); }
};

/// As the metadata spells them.
constexpr std::array<std::string_view, 5> kYoloActivations{"logistic", "squared", "logistic-squared", "region-softmax",
                                                           "region-linear"};

/// Gives the network the head "darknet".
void describe_yolo_grids(Network& network, std::vector<YoloGrid> grids);

}  // namespace lobula
