#include "import/transformers/resnet.h"

#include <fmt/core.h>

namespace lobula::transformers {
namespace {

struct Block {
  int stride;
  int dilation;
  bool projects_shortcut;
};

Name bottleneck(Layers& layers, const std::string& module, const Name& x, const Block& block) {
  Name y = layers.conv(module + ".conv1", x, 1);
  y = layers.node("Relu", {layers.batch_norm(module + ".bn1", y)});
  y = layers.conv(module + ".conv2", y, 3, block.stride, block.dilation);
  y = layers.node("Relu", {layers.batch_norm(module + ".bn2", y)});
  Name shortcut = x;
  if (block.projects_shortcut)
    shortcut = layers.batch_norm(module + ".downsample.1", layers.conv(module + ".downsample.0", x, 1, block.stride));
  y = layers.batch_norm(module + ".bn3", layers.conv(module + ".conv3", y, 1));
  return layers.node("Relu", {layers.node("Add", {y, shortcut})});
}

}  // namespace

Name resnet_features(Layers& layers, const std::string& module, const Name& pixels, const ResNet& resnet) {
  Name x = layers.conv(module + ".conv1", pixels, 7, 2);
  x = layers.node("Relu", {layers.batch_norm(module + ".bn1", x)});
  x = layers.node("MaxPool", {x}, {{"kernel_shape", Shape(2, 3)}, {"strides", Shape(2, 2)}, {"pads", Shape(4, 1)}});
  for (int stage = 0; stage < 4; ++stage) {
    const bool dilated = stage == 3 && resnet.dilate_last_stage;
    // A stage's first block still reads the finer grid, so it is never dilated.
    const Block first{.stride = stage == 0 || dilated ? 1 : 2, .dilation = 1, .projects_shortcut = true};
    const Block later{.stride = 1, .dilation = dilated ? 2 : 1, .projects_shortcut = false};
    for (int block = 0; block < resnet.blocks.at(stage); ++block)
      x = bottleneck(layers, fmt::format("{}.layer{}.{}", module, stage + 1, block), x, block == 0 ? first : later);
  }
  return x;
}

}  // namespace lobula::transformers
