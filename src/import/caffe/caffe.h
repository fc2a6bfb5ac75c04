#pragma once

#include <filesystem>
#include <optional>

#include "graph/network.h"
#include "lobula/options.h"

namespace lobula::caffe {

/// Without a caffemodel the weights are all zero. `size` replaces the one that the prototxt gives its picture.
Network read_model(const std::filesystem::path& prototxt, const std::optional<std::filesystem::path>& caffemodel,
                   std::optional<Size> size);

}  // namespace lobula::caffe
