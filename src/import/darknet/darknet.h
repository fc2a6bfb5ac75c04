#pragma once

#include <filesystem>
#include <optional>

#include "graph/network.h"
#include "lobula/progress.h"

namespace lobula::darknet {

/// The network ends before its [yolo] or [region] layers. Without a file of weights they are all zero.
Network read_model(const std::filesystem::path& cfg, const std::optional<std::filesystem::path>& weights,
                   const Notice& notice);

/// Gives a network that ends at raw YOLO heads the classes, anchors and size of the cfg.
void attach_heads(Network& network, const std::filesystem::path& cfg, const Notice& notice);

}  // namespace lobula::darknet
