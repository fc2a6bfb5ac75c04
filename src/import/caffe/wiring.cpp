// Follows a prototxt's blobs from its inputs, through the layers that run in the phase TEST, to its outputs.
#include "import/caffe/wiring.h"

#include "import/caffe/draft.h"
#include "import/context.h"
#include "import/operators/pieces.h"

namespace lobula::caffe {
namespace {

using operators::size_of_axes;

/// Whether the rule holds in the phase TEST, at level 0 and with no stages.
bool holds(const schema::Rule& rule) {
  return (!rule.has_phase() || rule.phase() == schema::Rule::TEST) && rule.stage().empty() && rule.min_level() <= 0 &&
         rule.max_level() >= 0;
}

bool runs_in_test(const Layer& layer) {
  return std::ranges::none_of(layer.exclude(), holds) &&
         (layer.include().empty() || std::ranges::any_of(layer.include(), holds));
}

class Wiring {
 public:
  Wiring(const Blobs& blobs, std::optional<Size> size) : size_(size) { net_.blobs = blobs; }

  Network build(const schema::Net& net) && {
    std::vector<const Layer*> layers;
    for (const Layer& layer : net.layer()) {
      if (!runs_in_test(layer)) continue;
      layers.push_back(&layer);
      for (const Name& top : layer.top()) ++writes_left_[top];
    }
    for (int i = 0; i < net.input_size(); ++i) {
      if (i < net.input_shape_size()) {
        add_input(net.input(i), {net.input_shape(i).dim().begin(), net.input_shape(i).dim().end()});
      } else {
        if (net.input_dim_size() < 4 * (i + 1))
          fail<ModelError>("the input '{}' has no shape; give it four input_dim or an input_shape", net.input(i));
        add_input(net.input(i), {net.input_dim().begin() + 4 * i, net.input_dim().begin() + 4 * (i + 1)});
      }
    }
    for (const Layer* layer : layers)
      in_context(fmt::format("layer '{}' ({:.40})", layer->name(), layer->type()), [&] { add(*layer); });
    if (network().nodes.empty()) fail<ModelError>("it has no layers; the prototxt may be cut short");
    if (network().outputs.empty())
      for (const Name& top : unread_) net_.output(current_.at(top));
    describe();
    return std::move(network());
  }

 private:
  Network& network() { return net_.network; }

  void add_input(const Name& name, Shape shape) {
    if (shape.empty() || std::ranges::min(shape) < 1)
      fail<ModelError>("the input '{}' has the shape {}; give each axis a size of 1 or more", name, to_string(shape));
    if (current_.contains(name)) fail<ModelError>("the input '{}' is declared twice; remove one", name);
    net_.declared_batch = std::exchange(shape[0], 1);
    if (size_ && shape.size() == 4 && current_.empty()) shape = {1, shape[1], size_->height, size_->width};
    net_.input(name, shape);
    current_[name] = name;
    ++writes_left_[name];  // So that a layer that works on it in place takes another name.
  }

  void add(const Layer& layer) {
    static const Kinds kKinds = [] {
      Kinds all = network_layers();
      all.merge(detection_layers());
      return all;
    }();
    const std::string kind = kind_of(layer);
    if (kind == "input") return add_inputs(layer);
    if (kind.ends_with("data") || kind.ends_with("loss") || kind == "accuracy")
      fail<ModelError>("it belongs to training; give the model's deploy prototxt");
    if (!kKinds.contains(kind))
      fail<ModelError>("this type is not supported (docs/caffe.md lists those that are); take it out of the prototxt");
    if (layer.bottom().empty()) fail<ModelError>("it has no bottom; correct the prototxt");

    Names bottoms;
    for (const Name& bottom : layer.bottom()) {
      if (!current_.contains(bottom))
        fail<ModelError>("no earlier layer gives its bottom '{}'; check the name", bottom);
      bottoms.push_back(current_.at(bottom));
      std::erase(unread_, bottom);
    }
    net_.start_layer(layer.name());
    const Names tops = kKinds.at(kind)(net_, layer, bottoms);
    if (tops.empty()) return;
    if (std::ssize(tops) != layer.top_size())
      fail<ModelError>("it has {} tops, where {} is supported; correct the prototxt", layer.top_size(), tops.size());
    for (int i = 0; i < layer.top_size(); ++i) {
      // A blob's name goes to its last value, which is what Caffe holds after a run.
      const Name& top = layer.top(i);
      const int later = --writes_left_[top];
      current_[top] = net_.publish(tops[i], later == 0 ? top : fmt::format("{}~{}", top, later));
      net_.shape_of(current_[top]);
      std::erase(unread_, top);
      unread_.push_back(top);
    }
  }

  void add_inputs(const Layer& layer) {
    const auto& shapes = layer.input_param().shape();
    if (shapes.empty()) fail<ModelError>("it has no shape; add input_param {{ shape {{ dim: 1 dim: 3 ... }} }}");
    for (int i = 0; i < layer.top_size(); ++i) {
      const auto& dims = shapes[std::min(i, shapes.size() - 1)].dim();
      --writes_left_[layer.top(i)];
      add_input(layer.top(i), {dims.begin(), dims.end()});
    }
  }

  /// The size, and the head of a family whose last layers give it away.
  void describe() {
    constexpr std::int64_t kBody25Maps = 78;
    constexpr std::int64_t kCocoMaps = 57;
    auto& metadata = network().metadata;
    Shape& picture = network().inputs.at(0).shape;
    if (picture.size() != 4) return;
    const bool one_output = network().outputs.size() == 1 && picture[1] == 3;
    const NetworkPort last = network().outputs.empty() ? NetworkPort{} : network().outputs[0];
    const bool skeletons = one_output && last.name == "net_output" && last.shape.size() == 4 &&
                           (last.shape[1] == kBody25Maps || last.shape[1] == kCocoMaps);
    if (skeletons) metadata.insert({{"task", "pose"}, {"head", "openpose"}});
    if (one_output && net_.softmaxes.contains(last.name) && last.shape.size() > 1 &&
        size_of_axes(last.shape, 2, static_cast<int>(last.shape.size())) == 1)
      metadata.insert({{"task", "classify"}, {"head", "caffe-classifier"}});
    if (net_.size_is_fixed) return;
    // OpenPose's size is a placeholder.
    if (!skeletons) metadata["imgsz"] = fmt::format("[{}, {}]", picture[2], picture[3]);
    picture[2] = picture[3] = -1;
    for (NetworkPort& port : network().outputs)
      for (std::size_t axis = port.shape.size() == 4 ? 2 : 1; axis < port.shape.size(); ++axis)
        if (port.shape.size() == 4 || net_.reshapes) port.shape[axis] = -1;
  }

  std::optional<Size> size_;
  Draft net_;
  std::map<Name, Name> current_;  ///< Each blob's latest value.
  std::map<Name, int> writes_left_;
  Names unread_;  ///< The blobs whose latest value no layer has read.
};

}  // namespace

Network build_layers(const schema::Net& net, const Blobs& blobs, std::optional<Size> size) {
  return Wiring(blobs, size).build(net);
}

}  // namespace lobula::caffe
