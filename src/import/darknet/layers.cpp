// Darknet's layers as ONNX nodes, which hold at any input size.
#include "import/darknet/layers.h"

#include <cmath>
#include <numeric>

#include "base/limits.h"
#include "import/builder.h"
#include "import/context.h"

namespace lobula::darknet {
namespace {

using Name = NetworkBuilder::Name;

constexpr std::int64_t kMost = limits::kWindowPixels;  // Of any count in a cfg.

/// A layer's output.
struct Layer {
  Name name;
  std::int64_t channels = 0;
  std::int64_t height = 0;  ///< At the cfg's own size.
  std::int64_t width = 0;
  double stride = 1;      ///< Pixels of the input to one of these.
  bool logistic = false;  ///< It has been through a sigmoid.
};

void refuse_keys(const Section& section, std::initializer_list<const char*> keys) {
  for (const char* key : keys)
    if (const std::string value = section.text(key, "0"); value != "0" && value != "none")
      fail<ModelError>("{}={:.40} is not supported; use a model without it, or convert this one to ONNX", key, value);
}

/// Down, then across.
Shape strides_of(const Section& section) {
  const std::int64_t both = section.integer("stride", 1, 1, kMost);
  return {section.integer("stride_y", both, 1, kMost), section.integer("stride_x", both, 1, kMost)};
}

/// `padding` is that of both sides together.
void slide(Layer& layer, std::int64_t size, std::int64_t padding, const Shape& strides) {
  layer.height = (layer.height + padding - size) / strides[0] + 1;
  layer.width = (layer.width + padding - size) / strides[1] + 1;
  layer.stride *= static_cast<double>(std::max(strides[0], strides[1]));
}

class Layers {
 public:
  Architecture build(const std::vector<Section>& sections) && {
    in_context("[net]", [&] { read_input(sections[0]); });
    if (sections.size() == 1) fail<ModelError>("it has no layer after [net]; the cfg may be cut short");
    for (const Section& section : std::span(sections).subspan(1))
      in_context(fmt::format("layer {} ([{:.40}], line {})", layers_.size(), section.type, section.line),
                 [&] { add(section); });
    describe();
    if (input_.channels != 1 && input_.channels != 3) net_.network.metadata.erase("head");  // It takes no picture.
    return {std::move(net_.network), std::move(blocks_), std::move(grids_)};
  }

 private:
  void read_input(const Section& section) {
    input_ = {"input", section.integer("channels", 3, 1, kMost), section.integer("height", {}, 1, limits::kNetworkSide),
              section.integer("width", {}, 1, limits::kNetworkSide)};
    net_.network.inputs = {{input_.name, DataType::Float32, {-1, input_.channels, -1, -1}}};
    net_.network.metadata["imgsz"] = fmt::format("[{}, {}]", input_.height, input_.width);
    if (section.flag("letter_box")) net_.network.metadata["lobula.resize"] = "letterbox";
  }

  void add(const Section& section) {
    struct Kind {
      std::string_view name;  ///< The stem of its tensors' names.
      Layer (Layers::*make)(const Section&);
    };
    static const std::map<std::string_view, Kind> kKinds{
        {"avg", {"avgpool", &Layers::avgpool}},
        {"avgpool", {"avgpool", &Layers::avgpool}},
        {"batchnorm", {"batchnorm", &Layers::batchnorm}},
        {"conn", {"connected", &Layers::connected}},
        {"connected", {"connected", &Layers::connected}},
        {"conv", {"conv", &Layers::convolutional}},
        {"convolutional", {"conv", &Layers::convolutional}},
        {"cost", {"", &Layers::unchanged}},
        {"dropout", {"", &Layers::unchanged}},
        {"max", {"maxpool", &Layers::maxpool}},
        {"maxpool", {"maxpool", &Layers::maxpool}},
        {"region", {"", &Layers::head}},
        {"reorg", {"reorg", &Layers::reorg}},
        {"reorg3d", {"reorg3d", &Layers::reorg}},
        {"route", {"route", &Layers::route}},
        {"sam", {"sam", &Layers::product}},
        {"scale_channels", {"scale_channels", &Layers::product}},
        {"shortcut", {"shortcut", &Layers::shortcut}},
        {"soft", {"softmax", &Layers::softmax}},
        {"softmax", {"softmax", &Layers::softmax}},
        {"upsample", {"upsample", &Layers::upsample}},
        {"yolo", {"", &Layers::head}},
    };
    const auto kind = kKinds.find(section.type);
    if (kind == kKinds.end())
      fail<ModelError>("this kind of layer is not supported (docs/darknet.md lists those that are); check its name");
    const Name name = fmt::format("{}_{}", kind->second.name, layers_.size());
    net_.start_layer(name);
    Layer layer = (this->*kind->second.make)(section);
    if (layer.channels > kMost || std::max(layer.height, layer.width) > kMost)
      fail<ModelError>("its output of {}x{}x{} is over the limit of {} on an axis", layer.channels, layer.height,
                       layer.width, kMost);
    if (!kind->second.name.empty()) layer.name = net_.publish(layer.name, name);
    layers_.push_back(layer);
  }

  void describe() {
    Network& network = net_.network;
    const double coarsest = std::ranges::max(layers_, {}, &Layer::stride).stride;
    network.metadata["stride"] =
        std::to_string(regrids_ ? std::lround(std::clamp<double>(coarsest, 1, limits::kNetworkSide)) : 1);
    for (const YoloGrid& grid : grids_)
      if (std::ranges::count(network.outputs, grid.tensor, &NetworkPort::name) == 0)
        network.outputs.push_back({grid.tensor, DataType::Float32, {-1, grid.channels(), -1, -1}});
    if (!grids_.empty()) return describe_yolo_grids(network, grids_);

    const Layer& last = layers_.back();
    if (!last.name.starts_with("softmax")) {
      network.outputs = {{last.name, DataType::Float32, {-1, last.channels, -1, -1}}};
      return;
    }
    network.outputs = {{net_.publish(net_.node("Flatten", {last.name}), "prob"), DataType::Float32, {-1, -1}}};
    network.metadata.insert({{"task", "classify"},
                             {"head", "classifier"},

                             {"lobula.crop_fraction", "1"},
                             {"lobula.mean", "0"},
                             {"lobula.std", "255"}});
  }

  const Layer& previous() const { return layers_.empty() ? input_ : layers_.back(); }

  std::vector<Layer> sources(const Section& section, const std::string& key) const {
    if (!section.has(key)) fail<ModelError>("{} is missing; add it to the cfg", key);
    std::vector<Layer> found;
    for (const std::int64_t number : section.integers(key, -std::ssize(layers_), std::ssize(layers_) - 1))
      found.push_back(layers_[number < 0 ? number + std::ssize(layers_) : number]);
    return found;
  }

  const Block& block(Block::Kind kind, Shape shape, bool normalized) {
    element_count(shape);
    const std::size_t layer = layers_.size();
    return blocks_.emplace_back(Block{kind, std::move(shape), normalized, fmt::format("layer {} weights", layer),
                                      fmt::format("layer {} bias", layer)});
  }

  Name activate(const Name& x, const std::string& name) {
    const auto clip = [&](const Name& value, float low, float high) {
      return net_.node("Clip", {value, net_.scalar(low), net_.scalar(high)});
    };
    if (name == "linear") return x;
    if (name == "leaky" || name == "revleaky") return net_.node("LeakyRelu", {x}, {{"alpha", 0.1F}});
    if (name == "relie") return net_.node("LeakyRelu", {x}, {{"alpha", 0.01F}});
    if (name == "swish" || name == "silu") return net_.node("Mul", {x, net_.node("Sigmoid", {x})});
    if (name == "relu6") return clip(x, 0, 6);
    if (name == "hardtan") return clip(x, -1, 1);
    if (name == "hardsigmoid") return net_.node("HardSigmoid", {x}, {{"alpha", 1.0F / 6}});
    if (name == "gelu") return net_.node("Gelu", {x}, {{"approximate", "tanh"}});
    if (name == "loggy") return net_.affine(net_.node("Sigmoid", {x}), 2, -1);
    if (name == "ramp") return net_.node("Add", {net_.node("Relu", {x}), net_.affine(x, 0.1F)});
    if (name == "hard_mish")
      return net_.node("Mul", {x, net_.node("HardSigmoid", {x}, {{"alpha", 0.5F}, {"beta", 1.F}})});
    static const std::map<std::string_view, const char*> kOperators{
        {"elu", "Elu"},   {"hardswish", "HardSwish"}, {"logistic", "Sigmoid"},  {"mish", "Mish"}, {"relu", "Relu"},
        {"selu", "Selu"}, {"sigmoid", "Sigmoid"},     {"softplus", "Softplus"}, {"tanh", "Tanh"}};
    if (!kOperators.contains(name))
      fail<ModelError>("activation={:.40} is not supported (docs/darknet.md lists those that are); check its name",
                       name);
    return net_.node(kOperators.at(name), {x});
  }

  Layer activated(Layer layer, const Section& section, const std::string& otherwise) {
    const std::string name = section.text("activation", otherwise);
    layer.name = activate(layer.name, name);
    layer.logistic = name == "logistic" || name == "sigmoid";
    return layer;
  }

  Layer unchanged(const Section& /*section*/) { return previous(); }

  Layer convolutional(const Section& section) {
    refuse_keys(section, {"antialiasing", "binary", "xnor", "flipped", "coordconv", "dontload", "dontloadscales",
                          "numload", "sway", "rotate", "stretch", "stretch_sway"});
    if (section.has("share_index")) fail<ModelError>("share_index is not supported; convert the model to ONNX");
    Layer layer = previous();
    const std::int64_t filters = section.integer("filters", 1, 1, kMost);
    const std::int64_t groups = section.integer("groups", 1, 1, kMost);
    const std::int64_t size = section.integer("size", 1, 1, kMost);
    const std::int64_t dilation = size == 1 ? 1 : section.integer("dilation", 1, 1, kMost);
    const std::int64_t padding = section.flag("pad") ? size / 2 : section.integer("padding", 0, 0, kMost);
    if (layer.channels % groups != 0 || filters % groups != 0)
      fail<ModelError>("{} channels and {} filters do not split into {} groups; correct the cfg", layer.channels,
                       filters, groups);
    const Block& own = block(Block::Kind::Convolutional, {filters, layer.channels / groups, size, size},
                             section.flag("batch_normalize") || section.flag("cbn"));
    const Shape strides = strides_of(section);
    layer.name = net_.node("Conv", {layer.name, own.weights, own.bias},
                           {{"group", groups},
                            {"strides", strides},
                            {"dilations", Shape(2, dilation)},
                            {"pads", Shape(4, padding * dilation)}});
    layer.channels = filters;
    slide(layer, size, 2 * padding, strides);
    return activated(layer, section, "logistic");
  }

  Layer connected(const Section& section) {
    const Layer x = previous();
    const std::int64_t outputs = section.integer("output", 1, 1, kMost);
    const std::int64_t inputs = element_count({x.channels, x.height, x.width});
    const Block& own = block(Block::Kind::Connected, {outputs, inputs, 1, 1}, section.flag("batch_normalize"));
    const Name column = net_.node("Reshape", {x.name, net_.integers({0, inputs, 1, 1})});
    return activated({net_.node("Conv", {column, own.weights, own.bias}), outputs, 1, 1}, section, "logistic");
  }

  Layer batchnorm(const Section& section) {
    Layer layer = previous();
    const Block& own = block(Block::Kind::BatchNorm, {layer.channels, 1, 1, 1}, true);
    layer.name = net_.node("Conv", {layer.name, own.weights, own.bias}, {{"group", layer.channels}});
    return activated(layer, section, "linear");
  }

  Layer maxpool(const Section& section) {
    refuse_keys(section, {"antialiasing", "maxpool_depth"});
    Layer layer = previous();
    const std::int64_t size = section.integer("size", section.integer("stride", 1, 1, kMost), 1, kMost);
    const std::int64_t padding = section.integer("padding", size - 1, 0, kMost);
    const std::int64_t before = padding / 2;
    const Shape strides = strides_of(section);
    layer.name = net_.node("MaxPool", {layer.name},
                           {{"kernel_shape", Shape(2, size)},
                            {"strides", strides},
                            {"pads", Shape{before, before, padding - before, padding - before}}});
    slide(layer, size, padding, strides);
    return layer;
  }

  Layer avgpool(const Section& /*section*/) {
    return {net_.node("GlobalAveragePool", {previous().name}), previous().channels, 1, 1};
  }

  Layer route(const Section& section) {
    const std::int64_t groups = section.integer("groups", 1, 1, kMost);
    const std::int64_t group = section.integer("group_id", 0, 0, groups - 1);
    const std::vector<Layer> parts = sources(section, "layers");
    Layer layer = parts[0];
    layer.channels = 0;
    std::vector<Name> names;
    for (const Layer& part : parts) {
      if (part.channels % groups != 0)
        fail<ModelError>("{} channels do not split into {} groups; correct the cfg", part.channels, groups);
      const std::int64_t share = part.channels / groups;
      names.push_back(groups == 1 ? part.name : net_.slice(part.name, 1, group * share, (group + 1) * share));
      layer.channels += share;
    }
    layer.name = names.size() == 1 ? names[0] : net_.node("Concat", names, {{"axis", std::int64_t{1}}});
    return layer;
  }

  /// Only the channels that both have are added. A source on a finer grid is sampled, as in a ResNet.
  Layer shortcut(const Section& section) {
    refuse_keys(section, {"weights_type"});
    Layer layer = previous();
    layer.name = net_.affine(layer.name, section.real("alpha", 1));
    for (const Layer& source : sources(section, "from")) {
      Name added = source.name;
      if (const std::int64_t step = std::lround(std::min<double>(layer.stride / source.stride, kMost)); step > 1)
        added = net_.node("Slice", {added, net_.integers({0, 0}), net_.integers({kMost, kMost}), net_.integers({2, 3}),
                                    net_.integers({step, step})});
      if (source.channels > layer.channels) added = net_.slice(added, 1, 0, layer.channels);
      added = net_.affine(added, section.real("beta", 1));
      if (source.channels >= layer.channels) {
        layer.name = net_.node("Add", {layer.name, added});
      } else {
        const Name sum = net_.node("Add", {net_.slice(layer.name, 1, 0, source.channels), added});
        layer.name = net_.node("Concat", {sum, net_.slice(layer.name, 1, source.channels, layer.channels)},
                               {{"axis", std::int64_t{1}}});
      }
    }
    return activated(layer, section, "linear");
  }

  /// [sam] and [scale_channels].
  Layer product(const Section& section) {
    Layer layer = sources(section, "from")[0];
    layer.name = net_.node("Mul", {layer.name, previous().name});
    return activated(layer, section, "linear");
  }

  Layer upsample(const Section& section) {
    Layer layer = previous();
    const std::int64_t factor = section.integer("stride", 2, 1, kMost);
    layer.name = net_.affine(net_.enlarge(layer.name, factor), section.real("scale", 1));
    layer.height *= factor;
    layer.width *= factor;
    layer.stride /= static_cast<double>(factor);
    regrids_ = true;
    return layer;
  }

  /// YOLOv2's [reorg] reads its input's memory as fewer, larger planes, and the result's as the output's shape.
  Layer reorg(const Section& section) {
    refuse_keys(section, {"reverse", "flatten", "extra"});
    Layer layer = previous();
    const std::int64_t step = section.integer("stride", 1, 1, 256);
    const std::int64_t area = step * step;
    const auto to_depth = [&](const Name& x) { return net_.node("SpaceToDepth", {x}, {{"blocksize", step}}); };
    if (section.type == "reorg3d") {
      layer.name = to_depth(layer.name);
    } else {
      if (layer.channels % area != 0)
        fail<ModelError>("{} channels are not a multiple of its stride squared; correct the cfg", layer.channels);
      const Name shape = net_.node("Shape", {layer.name});
      const auto scaled = [&](const Shape& times, const Shape& over) {
        return net_.node("Div", {net_.node("Mul", {shape, net_.integers(times)}), net_.integers(over)});
      };
      const Name moved = to_depth(net_.node("Reshape", {layer.name, scaled({1, 1, step, step}, {1, area, 1, 1})}));
      layer.name = net_.node("Reshape", {moved, scaled({1, area, 1, 1}, {1, 1, step, step})});
    }
    layer.channels *= area;
    slide(layer, step, 0, {step, step});
    regrids_ = true;
    return layer;
  }

  Layer softmax(const Section& section) {
    refuse_keys(section, {"tree", "spatial"});
    Layer layer = previous();
    const Name rows = net_.node("Reshape", {net_.affine(layer.name, 1 / section.real("temperature", 1)),
                                            net_.integers({0, section.integer("groups", 1, 1, kMost), -1})});
    layer.name = net_.node("Reshape", {net_.node("Softmax", {rows}), net_.node("Shape", {layer.name})});
    return layer;
  }

  /// [yolo] and [region].
  Layer head(const Section& section) {
    using enum YoloGrid::Activation;
    refuse_keys(section, {"tree", "background"});
    section.integer("coords", 4, 4, 4);
    const Layer& x = previous();
    YoloGrid grid{.tensor = x.name,
                  .stride = x.stride,
                  .classes = section.integer("classes", 20, 1, limits::kClasses),
                  .scale_x_y = section.real("scale_x_y", 1)};
    if (section.flag("new_coords")) grid.activation = x.logistic ? Squared : LogisticSquared;
    if (section.type == "region") grid.activation = section.flag("softmax") ? RegionSoftmax : RegionLinear;

    const std::vector<float> anchors = section.reals("anchors");
    Shape mask = section.integers("mask", 0, kMost);
    if (mask.empty()) {
      mask.resize(section.integer("num", 1, 1, kMost));
      std::iota(mask.begin(), mask.end(), 0);
    }
    for (const std::int64_t anchor : mask) {
      if (2 * anchor + 2 > std::ssize(anchors))
        fail<ModelError>("it uses anchor {}, counted from 0, but anchors holds {} pairs; correct mask, num or anchors",
                         anchor, anchors.size() / 2);
      grid.anchors.insert(grid.anchors.end(), {anchors[2 * anchor], anchors[2 * anchor + 1]});
    }
    if (x.channels != grid.channels())
      fail<ModelError>(
          "{} anchors of {} classes need {} channels, but the layer before gives {}; set its filters={}, or correct "
          "classes",
          mask.size(), grid.classes, grid.channels(), x.channels, grid.channels());
    if (!grids_.empty() && grids_[0].classes != grid.classes)
      fail<ModelError>("it has {} classes, but the first head has {}; give every head the same classes", grid.classes,
                       grids_[0].classes);
    grids_.push_back(std::move(grid));
    return x;
  }

  NetworkBuilder net_;
  Layer input_;
  std::vector<Layer> layers_;
  std::vector<Block> blocks_;
  std::vector<YoloGrid> grids_;
  bool regrids_ = false;  ///< Grids of different strides meet, so the input's sides must be multiples of the largest.
};

}  // namespace

Architecture build_layers(const std::vector<Section>& sections) { return Layers().build(sections); }

}  // namespace lobula::darknet
