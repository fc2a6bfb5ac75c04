// What the functions that write Caffe's layers share.
#pragma once

#include <set>

#include "base/fail.h"
#include "import/builder.h"
#include "import/caffe/schema.pb.h"
#include "import/caffe/wiring.h"

namespace lobula::caffe {

using schema::Layer;
using Name = NetworkBuilder::Name;
using Names = std::vector<Name>;

/// The network while its layers are added. It holds at any batch, and at any input size until a layer fixes that.
struct Draft : NetworkBuilder {
  Shape picture_shape(const Name& x) {
    Shape shape = shape_of(x);
    if (shape.size() != 4) fail<ModelError>("its bottom is {}, not NxCxHxW; correct the prototxt", to_string(shape));
    return shape;
  }

  void output(const Name& name) {
    Shape shape = shape_of(name);
    if (!shape.empty()) shape[0] = -1;
    network.outputs.push_back({name, DataType::Float32, shape});
  }

  Blobs blobs;
  std::set<Name> softmaxes;
  std::int64_t declared_batch = 1;
  bool size_is_fixed = false;
  bool reshapes = false;
  bool depthwise = false;
};

/// Both "InnerProduct" and the older INNER_PRODUCT give "innerproduct".
inline std::string kind_of(const Layer& layer) {
  std::string kind;
  for (const unsigned char letter : layer.type())
    if (letter != '_') kind += static_cast<char>(std::tolower(letter));
  return kind;
}

inline void require_bottoms(const Names& bottoms, std::size_t count) {
  if (bottoms.size() != count)
    fail<ModelError>("it has {} bottoms, where {} are supported; correct the prototxt", bottoms.size(), count);
}

/// By kind_of(). Each function takes a layer's bottoms and gives its tops, or none if it ends the network.
using Kinds = std::map<std::string_view, Names (*)(Draft& net, const Layer& layer, const Names& bottoms)>;

Kinds network_layers();
Kinds detection_layers();

}  // namespace lobula::caffe
