#pragma once

#include <functional>
#include <optional>

#include "graph/network.h"
#include "lobula/options.h"

namespace lobula::caffe {

namespace schema {
class Net;
}

/// Gives a layer's blobs, which must have these shapes, or throws ModelError.
using Blobs = std::function<std::vector<Tensor>(const std::string& layer, const std::vector<Shape>& shapes)>;

/// Takes the layers in their newer form only. Throws ModelError naming the layer.
Network build_layers(const schema::Net& net, const Blobs& blobs, std::optional<Size> size);

}  // namespace lobula::caffe
