#pragma once

#include "import/darknet/cfg.h"
#include "import/yolo_grids.h"

namespace lobula::darknet {

/// One layer's numbers in the file of weights, and the network's names for the two tensors made of them.
struct Block {
  enum class Kind : std::uint8_t { Convolutional, Connected, BatchNorm };

  Kind kind = Kind::Convolutional;
  Shape shape;  ///< Of the weights, with the filters first.
  bool normalized = false;
  std::string weights;
  std::string bias;

  std::int64_t floats() const {
    return shape[0] * (normalized ? 4 : 1) + (kind == Kind::BatchNorm ? 0 : element_count(shape));
  }
};

/// All that a cfg says.
struct Architecture {
  Network network;            ///< Without the weights of the blocks.
  std::vector<Block> blocks;  ///< In the order of the file.
  std::vector<YoloGrid> grids;
};

/// Throws ModelError naming the layer and its line.
Architecture build_layers(const std::vector<Section>& sections);

}  // namespace lobula::darknet
