#include "import/yolo_grids.h"

#include <fmt/core.h>

namespace lobula {

void describe_yolo_grids(Network& network, std::vector<YoloGrid> grids) {
  std::ranges::stable_sort(grids, {}, &YoloGrid::stride);
  std::string list;
  for (const YoloGrid& grid : grids) {
    std::string anchors;
    for (const float side : grid.anchors) anchors += fmt::format("{}{}", anchors.empty() ? "" : ", ", side);
    list += fmt::format("{}{{'classes': {}, 'anchors': [{}], 'scale_x_y': {}, 'activation': '{}'}}",
                        list.empty() ? "" : ", ", grid.classes, anchors, grid.scale_x_y,
                        kYoloActivations.at(static_cast<std::size_t>(grid.activation)));
  }
  network.metadata[kYoloGridsKey] = "[" + list + "]";
  network.metadata["head"] = "darknet";
  network.metadata["task"] = "detect";
}

}  // namespace lobula
