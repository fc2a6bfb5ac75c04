#pragma once

#include <array>
#include <string>

#include "import/transformers/layers.h"

namespace lobula::transformers {

/// A ResNet of bottleneck blocks, with timm's and torchvision's names. Its widths are those of its weights.
struct ResNet {
  std::array<int, 4> blocks{};     ///< In each stage.
  bool dilate_last_stage = false;  ///< Instead of striding, which halves the output stride to 16.
};

/// The last stage's feature map.
Name resnet_features(Layers& layers, const std::string& module, const Name& pixels, const ResNet& resnet);

}  // namespace lobula::transformers
