// Caffe's layers as ONNX nodes. They hold at any batch, and unless a layer calls fix_size(), at any input size.
#include "import/caffe/layers.h"

#include <cmath>
#include <set>

#include "base/limits.h"
#include "import/builder.h"
#include "import/caffe/schema.pb.h"
#include "import/context.h"
#include "import/operators/pieces.h"
#include "import/yolo_grids.h"

namespace lobula::caffe {
namespace {

using operators::checked_axis;
using operators::size_of_axes;
using operators::with_axes;
using schema::Layer;
using Name = NetworkBuilder::Name;
using Names = std::vector<Name>;

/// Both "InnerProduct" and the older INNER_PRODUCT give "innerproduct".
std::string kind_of(const Layer& layer) {
  std::string kind;
  for (const unsigned char letter : layer.type())
    if (letter != '_') kind += static_cast<char>(std::tolower(letter));
  return kind;
}

/// Whether the rule holds in the phase TEST, at level 0 and with no stages.
bool holds(const schema::Rule& rule) {
  return (!rule.has_phase() || rule.phase() == schema::Rule::TEST) && rule.stage().empty() && rule.min_level() <= 0 &&
         rule.max_level() >= 0;
}

bool runs_in_test(const Layer& layer) {
  return std::ranges::none_of(layer.exclude(), holds) &&
         (layer.include().empty() || std::ranges::any_of(layer.include(), holds));
}

/// A height and a width, given as a list of one or two, or one by one.
Shape pair_of(const google::protobuf::RepeatedField<std::uint32_t>& list, std::int64_t height, std::int64_t width,
              std::int64_t otherwise) {
  if (height != 0 || width != 0) return {height, width};
  if (list.size() > 2)
    fail<ModelError>("windows of {} dimensions are not supported; use a model for pictures", list.size());
  return list.empty() ? Shape(2, otherwise) : Shape{list[0], list[list.size() - 1]};
}

/// The attributes that convolution and pooling share.
template <class Parameters>
NetworkBuilder::Attributes window_of(const Parameters& p) {
  const Shape kernel = pair_of(p.kernel_size(), p.kernel_h(), p.kernel_w(), 0);
  if (kernel[0] == 0 || kernel[1] == 0) fail<ModelError>("kernel_size is missing; add it to the prototxt");
  const Shape pad = pair_of(p.pad(), p.pad_h(), p.pad_w(), 0);
  return {{"kernel_shape", kernel},
          {"strides", pair_of(p.stride(), p.stride_h(), p.stride_w(), 1)},
          {"pads", Shape{pad[0], pad[1], pad[0], pad[1]}}};
}

std::int64_t filters_of(std::uint32_t num_output) {
  if (num_output == 0) fail<ModelError>("num_output is missing; add it to the prototxt");
  return num_output;
}

/// The width and height of each of a cell's priors, in pixels.
std::vector<std::array<float, 2>> prior_sizes(const schema::PriorBox& p) {
  if (p.min_size().empty() || (!p.max_size().empty() && p.max_size_size() != p.min_size_size()))
    fail<ModelError>("it needs a min_size, and a max_size for each or for none; correct the prototxt");
  if (std::int64_t{p.min_size_size()} * p.aspect_ratio_size() > limits::kNetworkSide)
    fail<ModelError>("its priors are over the limit of {} for each cell", limits::kNetworkSide);
  std::vector<float> ratios{1};
  for (const float ratio : p.aspect_ratio()) {
    if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; })) continue;
    ratios.push_back(ratio);
    if (p.flip()) ratios.push_back(1 / ratio);
  }
  std::vector<std::array<float, 2>> sizes;
  for (int i = 0; i < p.min_size_size(); ++i) {
    const float side = std::trunc(p.min_size(i));
    sizes.push_back({side, side});
    if (!p.max_size().empty()) {
      const float between = std::sqrt(side * std::trunc(p.max_size(i)));
      sizes.push_back({between, between});
    }
    for (const float ratio : std::span(ratios).subspan(1))
      sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
  }
  return sizes;
}

/// The priors' corners as fractions of the picture, then their variances: [1, 2, 4 * priors].
Tensor priors_of(const schema::PriorBox& p, const Shape& grid, const Shape& picture) {
  const auto first_set = [](std::initializer_list<double> choices) {
    return *std::find_if(choices.begin(), choices.end() - 1, [](double choice) { return choice > 0; });
  };
  const std::array extent{first_set({1.0 * p.img_w(), 1.0 * p.img_size(), 1.0 * picture[3]}),
                          first_set({1.0 * p.img_h(), 1.0 * p.img_size(), 1.0 * picture[2]})};
  const std::array step{first_set({p.step_w(), p.step(), extent[0] / grid[3]}),
                        first_set({p.step_h(), p.step(), extent[1] / grid[2]})};
  if (p.variance_size() > 1 && p.variance_size() != 4)
    fail<ModelError>("it has {} variances, not 1 or 4; correct the prototxt", p.variance_size());
  const auto sizes = prior_sizes(p);
  operators::require_table_size(grid[2] * grid[3], 8 * std::ssize(sizes));
  const std::int64_t count = grid[2] * grid[3] * std::ssize(sizes) * 4;
  Tensor priors(DataType::Float32, {1, 2, count});
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t cell = i / 4 / std::ssize(sizes);
    const int axis = static_cast<int>(i % 2);
    const double centre =
        (static_cast<float>(axis == 0 ? cell % grid[3] : cell / grid[3]) + p.offset()) * step.at(axis);
    const double corner = (centre + sizes[i / 4 % sizes.size()].at(axis) * (i % 4 < 2 ? -0.5 : 0.5)) / extent.at(axis);
    priors.values<float>()[i] = static_cast<float>(p.clip() ? std::clamp(corner, 0.0, 1.0) : corner);
    priors.values<float>()[count + i] =
        p.variance().empty() ? 0.1F : p.variance(static_cast<int>(i % p.variance_size()));
  }
  return priors;
}

class Layers {
 public:
  Layers(const Blobs& blobs, std::optional<Size> size) : blobs_(blobs), size_(size) {}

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
      for (const Name& top : unread_) output(current_.at(top));
    describe();
    return std::move(network());
  }

 private:
  Network& network() { return net_.network; }

  void add_input(const Name& name, Shape shape) {
    if (shape.empty() || std::ranges::min(shape) < 1)
      fail<ModelError>("the input '{}' has the shape {}; give each axis a size of 1 or more", name, to_string(shape));
    if (current_.contains(name)) fail<ModelError>("the input '{}' is declared twice; remove one", name);
    declared_batch_ = std::exchange(shape[0], 1);
    if (size_ && shape.size() == 4 && current_.empty()) shape = {1, shape[1], size_->height, size_->width};
    net_.input(name, shape);
    current_[name] = name;
    ++writes_left_[name];  // So that a layer that works on it in place takes another name.
  }

  void add(const Layer& layer) {
    using Make = Names (Layers::*)(const Layer&, const Names&);
    static const std::map<std::string_view, Make> kKinds{
        {"absval", &Layers::unary},
        {"batchnorm", &Layers::batch_norm},
        {"bias", &Layers::scale},
        {"concat", &Layers::concat},
        {"convolution", &Layers::convolution},
        {"convolutiondepthwise", &Layers::convolution},
        {"crop", &Layers::crop},
        {"deconvolution", &Layers::convolution},
        {"depthwiseconvolution", &Layers::convolution},
        {"detectionoutput", &Layers::detection_output},
        {"dropout", &Layers::copies},
        {"eltwise", &Layers::eltwise},
        {"elu", &Layers::unary},
        {"flatten", &Layers::flatten},
        {"innerproduct", &Layers::inner_product},
        {"lrn", &Layers::lrn},
        {"mish", &Layers::unary},
        {"normalize", &Layers::normalize},
        {"permute", &Layers::permute},
        {"pooling", &Layers::pooling},
        {"power", &Layers::power},
        {"prelu", &Layers::prelu},
        {"priorbox", &Layers::prior_box},
        {"relu", &Layers::unary},
        {"relu6", &Layers::unary},
        {"reshape", &Layers::reshape},
        {"scale", &Layers::scale},
        {"sigmoid", &Layers::unary},
        {"silence", &Layers::copies},
        {"slice", &Layers::slice},
        {"softmax", &Layers::softmax},
        {"split", &Layers::copies},
        {"tanh", &Layers::unary},
        {"upsample", &Layers::upsample},
        {"yolo", &Layers::yolo},
    };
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
    const Names tops = (this->*kKinds.at(kind))(layer, bottoms);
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

  void output(const Name& name) {
    Shape shape = net_.shape_of(name);
    if (!shape.empty()) shape[0] = -1;
    network().outputs.push_back({name, DataType::Float32, shape});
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
    if (one_output && softmaxes_.contains(last.name) && last.shape.size() > 1 &&
        size_of_axes(last.shape, 2, static_cast<int>(last.shape.size())) == 1)
      metadata.insert({{"task", "classify"}, {"head", "caffe-classifier"}});
    if (size_is_fixed_) return;
    // OpenPose's size is a placeholder.
    if (!skeletons) metadata["imgsz"] = fmt::format("[{}, {}]", picture[2], picture[3]);
    picture[2] = picture[3] = -1;
    for (NetworkPort& port : network().outputs)
      for (std::size_t axis = port.shape.size() == 4 ? 2 : 1; axis < port.shape.size(); ++axis)
        if (port.shape.size() == 4 || reshapes_) port.shape[axis] = -1;
  }

  void fix_size() { size_is_fixed_ = true; }

  Shape picture_shape(const Name& x) {
    Shape shape = net_.shape_of(x);
    if (shape.size() != 4) fail<ModelError>("its bottom is {}, not NxCxHxW; correct the prototxt", to_string(shape));
    return shape;
  }

  std::int64_t channels_of(const Name& x) {
    const Shape shape = net_.shape_of(x);
    return shape[checked_axis(1, std::ssize(shape))];
  }

  static void require_bottoms(const Names& bottoms, std::size_t count) {
    if (bottoms.size() != count)
      fail<ModelError>("it has {} bottoms, where {} are supported; correct the prototxt", bottoms.size(), count);
  }

  /// Adds axes of size 1 so that the tensor's own line up with those of x from `axis` on.
  Name aligned(const Tensor& tensor, const Name& x, std::int64_t axis) {
    Shape shape = tensor.shape();
    shape.resize(std::max(std::ssize(net_.shape_of(x)) - axis, std::ssize(shape)), 1);
    return net_.constant(tensor.reshaped(shape));
  }

  Names copies(const Layer& layer, const Names& bottoms) { return Names(layer.top_size(), bottoms[0]); }

  Names unary(const Layer& layer, const Names& bottoms) {
    const std::string kind = kind_of(layer);
    const Name& x = bottoms[0];
    if (kind == "relu6") return {net_.node("Clip", {x, net_.scalar(0), net_.scalar(6)})};
    if (kind == "elu") return {net_.node("Elu", {x}, {{"alpha", layer.elu_param().alpha()}})};
    if (const float slope = layer.relu_param().negative_slope(); kind == "relu" && slope != 0)
      return {net_.node("LeakyRelu", {x}, {{"alpha", slope}})};
    static const std::map<std::string_view, const char*> kOperators{
        {"absval", "Abs"}, {"mish", "Mish"}, {"relu", "Relu"}, {"sigmoid", "Sigmoid"}, {"tanh", "Tanh"}};
    return {net_.node(kOperators.at(kind), {x})};
  }

  Names power(const Layer& layer, const Names& bottoms) {
    const schema::Power& p = layer.power_param();
    const Name base = net_.affine(bottoms[0], p.scale(), p.shift());
    return {p.power() == 1 ? base : net_.node("Pow", {base, net_.scalar(p.power())})};
  }

  Names prelu(const Layer& layer, const Names& bottoms) {
    const Shape shape{layer.prelu_param().channel_shared() ? 1 : channels_of(bottoms[0])};
    return {net_.node("PRelu", {bottoms[0], aligned(blobs_(layer.name(), {shape})[0], bottoms[0], 1)})};
  }

  Names convolution(const Layer& layer, const Names& bottoms) {
    require_bottoms(bottoms, 1);
    const schema::Convolution& p = layer.convolution_param();
    const std::string kind = kind_of(layer);
    const std::int64_t channels = picture_shape(bottoms[0])[1];
    const std::int64_t filters = filters_of(p.num_output());
    const std::int64_t groups = kind.find("depthwise") != std::string::npos && !p.has_group() ? channels : p.group();
    if (groups == 0 || channels % groups != 0 || filters % groups != 0)
      fail<ModelError>("{} channels and {} outputs do not split into {} groups; correct the prototxt", channels,
                       filters, groups);
    depthwise_ |= groups == channels && groups > 1;
    NetworkBuilder::Attributes attributes = window_of(p);
    attributes.insert({{"group", groups}, {"dilations", pair_of(p.dilation(), 0, 0, 1)}});

    const bool transposed = kind == "deconvolution";
    std::vector<Shape> shapes{
        with_axes(std::get<Shape>(attributes.at("kernel_shape")), 0, 0,
                  transposed ? Shape{channels, filters / groups} : Shape{filters, channels / groups})};
    if (p.bias_term()) shapes.push_back({filters});
    Names inputs = bottoms;
    for (const Tensor& blob : blobs_(layer.name(), shapes)) inputs.push_back(net_.constant(blob));
    return {net_.node(transposed ? "ConvTranspose" : "Conv", inputs, attributes)};
  }

  Names pooling(const Layer& layer, const Names& bottoms) {
    const schema::Pooling& p = layer.pooling_param();
    const bool average = p.pool() == schema::Pooling::AVE;
    picture_shape(bottoms[0]);
    if (p.global_pooling()) return {net_.node(average ? "GlobalAveragePool" : "GlobalMaxPool", {bottoms[0]})};
    NetworkBuilder::Attributes attributes = window_of(p);
    attributes["ceil_mode"] = std::int64_t{p.ceil_mode() && p.round_mode() == schema::Pooling::CEIL ? 1 : 0};
    if (average) attributes["count_include_pad"] = std::int64_t{1};
    return {net_.node(average ? "AveragePool" : "MaxPool", {bottoms[0]}, attributes)};
  }

  /// A convolution of one pixel, for which the weights are already in order.
  Names inner_product(const Layer& layer, const Names& bottoms) {
    const schema::InnerProduct& p = layer.inner_product_param();
    const Shape shape = net_.shape_of(bottoms[0]);
    const int axis = checked_axis(p.axis(), std::ssize(shape));
    const std::int64_t inputs = size_of_axes(shape, axis, static_cast<int>(shape.size()));
    const std::int64_t outputs = filters_of(p.num_output());
    std::vector<Shape> shapes{p.transpose() ? Shape{inputs, outputs, 1, 1} : Shape{outputs, inputs, 1, 1}};
    if (p.bias_term()) shapes.push_back({outputs});
    Names operands{net_.node("Reshape", {bottoms[0], net_.integers({-1, inputs, 1, 1})})};
    for (const Tensor& blob : blobs_(layer.name(), shapes)) operands.push_back(net_.constant(blob));
    if (p.transpose()) operands[1] = net_.node("Transpose", {operands[1]}, {{"perm", Shape{1, 0, 2, 3}}});
    Shape result = with_axes(shape, axis, static_cast<int>(shape.size()), {outputs});
    result[0] = -1;
    fix_size();
    return {net_.node("Reshape", {net_.node("Conv", operands), net_.integers(result)})};
  }

  Names lrn(const Layer& layer, const Names& bottoms) {
    const schema::Lrn& p = layer.lrn_param();
    const Name& x = bottoms[0];
    const std::int64_t size = p.local_size();
    if (size % 2 == 0) fail<ModelError>("local_size is {}, but must be odd; correct the prototxt", size);
    if (p.norm_region() == schema::Lrn::ACROSS_CHANNELS)
      return {net_.node("LRN", {x}, {{"size", size}, {"alpha", p.alpha()}, {"beta", p.beta()}, {"bias", p.k()}})};
    const Name energy = net_.node(
        "AveragePool", {net_.node("Mul", {x, x})},
        {{"kernel_shape", Shape(2, size)}, {"pads", Shape(4, size / 2)}, {"count_include_pad", std::int64_t{1}}});
    return {net_.node("Mul", {x, net_.node("Pow", {net_.affine(energy, p.alpha(), 1), net_.scalar(-p.beta())})})};
  }

  /// The third blob is the weight of all that the first two have summed.
  Names batch_norm(const Layer& layer, const Names& bottoms) {
    const Name& x = bottoms[0];
    const schema::BatchNorm& p = layer.batch_norm_param();
    if (!p.use_global_stats()) fail<ModelError>("use_global_stats: false belongs to training; set it to true");
    const std::int64_t channels = channels_of(x);
    std::vector<Tensor> blobs = blobs_(layer.name(), {{channels}, {channels}, {1}});
    const float total = blobs[2].values<float>()[0];
    const double share = total == 0 ? 0 : 1.0 / total;
    const auto offsets = blobs[0].values<float>();
    const auto factors = blobs[1].values<float>();
    for (std::int64_t i = 0; i < channels; ++i) {
      const double factor = 1 / std::sqrt(factors[i] * share + p.eps());
      offsets[i] = static_cast<float>(-offsets[i] * share * factor);
      factors[i] = static_cast<float>(factor);
    }
    return {net_.node("Add", {net_.node("Mul", {x, aligned(blobs[1], x, 1)}), aligned(blobs[0], x, 1)})};
  }

  /// Scale and Bias.
  Names scale(const Layer& layer, const Names& bottoms) {
    const bool adds = kind_of(layer) == "bias";
    const schema::Scale& p = adds ? layer.bias_param() : layer.scale_param();
    const Name& x = bottoms[0];
    const Shape shape = net_.shape_of(x);
    const std::int64_t rank = std::ssize(shape);
    const int axis = checked_axis(p.axis(), rank);
    const bool learned = bottoms.size() == 1;
    const std::int64_t axes = !learned           ? std::ssize(net_.shape_of(bottoms[1]))
                              : p.num_axes() < 0 ? rank - axis
                                                 : p.num_axes();
    if (axis + axes > rank)
      fail<ModelError>("{} axes from axis {} do not lie within {}; correct the prototxt", axes, axis, to_string(shape));
    const std::vector<Shape> shapes((learned ? 1 : 0) + (p.bias_term() ? 1 : 0),
                                    Shape(shape.begin() + axis, shape.begin() + axis + axes));
    const std::vector<Tensor> blobs = shapes.empty() ? std::vector<Tensor>{} : blobs_(layer.name(), shapes);
    Shape spread(axes, 0);
    spread.resize(rank - axis, 1);
    const Name operand =
        learned ? aligned(blobs[0], x, axis) : net_.node("Reshape", {bottoms[1], net_.integers(spread)});
    const Name y = net_.node(adds ? "Add" : "Mul", {x, operand});
    return {p.bias_term() ? net_.node("Add", {y, aligned(blobs.back(), x, axis)}) : y};
  }

  Names normalize(const Layer& layer, const Names& bottoms) {
    const schema::Normalize& p = layer.norm_param();
    const Name& x = bottoms[0];
    const Tensor factors = blobs_(layer.name(), {{p.channel_shared() ? 1 : picture_shape(x)[1]}})[0];
    const Name energy =
        net_.node("ReduceSumSquare", {x, net_.integers(p.across_spatial() ? Shape{1, 2, 3} : Shape{1})});
    const Name unit = net_.node("Div", {x, net_.node("Sqrt", {net_.affine(energy, 1, p.eps())})});
    return {net_.node("Mul", {unit, aligned(factors, x, 1)})};
  }

  Names eltwise(const Layer& layer, const Names& bottoms) {
    const schema::Eltwise& p = layer.eltwise_param();
    if (!p.coeff().empty()) require_bottoms(bottoms, p.coeff_size());
    const auto term = [&](int i) { return p.coeff().empty() ? bottoms[i] : net_.affine(bottoms[i], p.coeff(i)); };
    constexpr std::array kOperators{"Mul", "Add", "Max"};
    Name y = term(0);
    for (int i = 1; i < std::ssize(bottoms); ++i) y = net_.node(kOperators.at(p.operation()), {y, term(i)});
    return {y};
  }

  Names concat(const Layer& layer, const Names& bottoms) {
    const schema::Concat& p = layer.concat_param();
    return {net_.node("Concat", bottoms, {{"axis", std::int64_t{p.has_concat_dim() ? p.concat_dim() : p.axis()}}})};
  }

  Names slice(const Layer& layer, const Names& bottoms) {
    const schema::Slice& p = layer.slice_param();
    const Shape shape = net_.shape_of(bottoms[0]);
    const int axis = checked_axis(p.has_slice_dim() ? p.slice_dim() : p.axis(), std::ssize(shape));
    const int parts = layer.top_size();
    Shape cuts{0};
    for (int i = 1; p.slice_point().empty() && i < parts && shape[axis] % parts == 0; ++i)
      cuts.push_back(shape[axis] / parts * i);
    cuts.insert(cuts.end(), p.slice_point().begin(), p.slice_point().end());
    cuts.push_back(shape[axis]);
    if (std::ssize(cuts) != parts + 1 || std::ranges::adjacent_find(cuts, std::greater_equal{}) != cuts.end())
      fail<ModelError>("axis {} of {} does not split into its {} tops; correct slice_point", axis, to_string(shape),
                       parts);
    if (axis != 1 || shape.size() != 4) fix_size();
    Names tops;
    for (int i = 0; i < parts; ++i) tops.push_back(net_.slice(bottoms[0], axis, cuts[i], cuts[i + 1]));
    return tops;
  }

  Names crop(const Layer& layer, const Names& bottoms) {
    require_bottoms(bottoms, 2);
    const schema::Crop& p = layer.crop_param();
    const Shape whole = picture_shape(bottoms[0]);
    const Shape part = picture_shape(bottoms[1]);
    const int first = checked_axis(p.axis(), 4);
    Name y = bottoms[0];
    for (int axis = std::max(first, 1); axis < 4; ++axis) {
      const std::int64_t start = p.offset().empty() ? 0 : p.offset(std::min(axis - first, p.offset_size() - 1));
      if (start + part[axis] > whole[axis])
        fail<ModelError>("{} at its offset does not lie within {}; use another --size", to_string(part),
                         to_string(whole));
      y = net_.slice(y, axis, start, start + part[axis]);
    }
    fix_size();
    return {y};
  }

  Names softmax(const Layer& layer, const Names& bottoms) {
    softmaxes_.insert(layer.top().begin(), layer.top().end());
    return {net_.node("Softmax", {bottoms[0]}, {{"axis", std::int64_t{layer.softmax_param().axis()}}})};
  }

  Names permute(const Layer& layer, const Names& bottoms) {
    Shape order(layer.permute_param().order().begin(), layer.permute_param().order().end());
    for (std::int64_t axis = 0; axis < std::ssize(net_.shape_of(bottoms[0])); ++axis)
      if (std::ranges::count(order, axis) == 0) order.push_back(axis);
    fix_size();
    return {net_.node("Transpose", {bottoms[0]}, {{"perm", order}})};
  }

  /// Puts `sizes` in place of the axes from `first` up to, but without, `end`.
  Names replace_axes(const Name& x, std::int64_t first, std::int64_t end, const Shape& sizes) {
    const Shape shape = net_.shape_of(x);
    if (first < 0 || first > end || end > std::ssize(shape))
      fail<ModelError>("its axes do not lie within {}; correct the prototxt", to_string(shape));
    Shape target = with_axes(shape, static_cast<int>(first), static_cast<int>(end), sizes);
    // The batch stays open, even where the prototxt spells it out.
    if (!target.empty() && (first > 0 || target[0] == declared_batch_)) target[0] = 0;
    if (first != 1 || end != std::ssize(shape) || sizes != Shape{-1}) fix_size();
    reshapes_ = true;
    return {net_.node("Reshape", {x, net_.integers(target)})};
  }

  Names flatten(const Layer& layer, const Names& bottoms) {
    const std::int64_t rank = std::ssize(net_.shape_of(bottoms[0]));
    const schema::Flatten& p = layer.flatten_param();
    return replace_axes(bottoms[0], checked_axis(p.axis(), rank), checked_axis(p.end_axis(), rank) + 1, {-1});
  }

  Names reshape(const Layer& layer, const Names& bottoms) {
    const std::int64_t rank = std::ssize(net_.shape_of(bottoms[0]));
    const schema::Reshape& p = layer.reshape_param();
    const std::int64_t first = p.axis() < 0 ? rank + p.axis() + 1 : p.axis();
    return replace_axes(bottoms[0], first, p.num_axes() < 0 ? rank : first + p.num_axes(),
                        {p.shape().dim().begin(), p.shape().dim().end()});
  }

  Names upsample(const Layer& layer, const Names& bottoms) {
    require_bottoms(bottoms, 1);
    const float factor = layer.upsample_param().scale();
    if (factor != std::floor(factor) || factor < 1 || factor > limits::kNetworkSide)
      fail<ModelError>("its scale is {}, but must be a whole number from 1 to {}", factor, limits::kNetworkSide);
    return {net_.enlarge(bottoms[0], static_cast<std::int64_t>(factor))};
  }

  Names prior_box(const Layer& layer, const Names& bottoms) {
    require_bottoms(bottoms, 2);
    fix_size();
    return {net_.constant(priors_of(layer.prior_box_param(), picture_shape(bottoms[0]), picture_shape(bottoms[1])))};
  }

  /// Corners as fractions of the picture, from offsets [n, priors, 4].
  Name decode_priors(const schema::DetectionOutput& p, Name offsets, const Name& table) {
    const auto apply = [&](const char* type, const Name& a, const Name& b) { return net_.node(type, {a, b}); };
    const auto join = [&](const Name& a, const Name& b) {
      return net_.node("Concat", {a, b}, {{"axis", std::int64_t{2}}});
    };
    const auto row = [&](int i) { return apply("Reshape", net_.slice(table, 1, i, i + 1), net_.integers({1, -1, 4})); };
    const auto half = [&](const Name& x, int i) { return net_.slice(x, 2, 2 * i, 2 * i + 2); };
    const Name priors = row(0);
    if (!p.variance_encoded_in_target()) offsets = apply("Mul", offsets, row(1));
    if (p.code_type() == schema::DetectionOutput::CORNER) return apply("Add", offsets, priors);
    const Name size = apply("Sub", half(priors, 1), half(priors, 0));
    if (p.code_type() == schema::DetectionOutput::CORNER_SIZE)
      return apply("Add", apply("Mul", offsets, join(size, size)), priors);
    const Name middle = net_.affine(apply("Add", half(priors, 0), half(priors, 1)), 0.5F);
    const Name centre = apply("Add", apply("Mul", half(offsets, 0), size), middle);
    const Name reach = apply("Mul", net_.node("Exp", {half(offsets, 1)}), net_.affine(size, 0.5F));
    return join(apply("Sub", centre, reach), apply("Add", centre, reach));
  }

  /// The network ends at every prior's box and scores. The head selects among them, so thresholds can change.
  Names detection_output(const Layer& layer, const Names& bottoms) {
    require_bottoms(bottoms, 3);
    const schema::DetectionOutput& p = layer.detection_output_param();
    if (!p.share_location() || p.background_label_id() != 0 || p.nms_param().eta() != 1)
      fail<ModelError>("only share_location: true, background_label_id: 0 and eta: 1 are supported");
    const std::int64_t priors = element_count(net_.shape_of(bottoms[2])) / 8;
    const std::int64_t classes = p.num_classes();
    const std::int64_t offsets = element_count(net_.shape_of(bottoms[0]));
    const std::int64_t scores = element_count(net_.shape_of(bottoms[1]));
    if (offsets != priors * 4 || scores != priors * classes)
      fail<ModelError>(
          "{} priors of {} classes need {} offsets and {} scores, but there are {} and {}; check num_classes", priors,
          classes, priors * 4, priors * classes, offsets, scores);
    const auto rows = [&](const Name& x) { return net_.node("Reshape", {x, net_.integers({0, priors, -1})}); };
    Name boxes = decode_priors(p, rows(bottoms[0]), bottoms[2]);
    if (p.clip()) boxes = net_.node("Clip", {boxes, net_.scalar(0), net_.scalar(1)});
    const Name stem = layer.top().empty() ? layer.name() : layer.top(0);
    output(net_.publish(boxes, stem + "/boxes"));
    output(net_.publish(rows(bottoms[1]), stem + "/scores"));

    auto& metadata = network().metadata;
    metadata.insert({{"task", "detect"},
                     {"head", "caffe-ssd"},
                     {"lobula.conf", fmt::format("{}", p.confidence_threshold())},
                     {"lobula.iou", fmt::format("{}", p.nms_param().nms_threshold())}});
    if (p.keep_top_k() > 0)
      metadata["lobula.max_detections"] =
          std::to_string(std::min<std::int64_t>(p.keep_top_k(), limits::kMostDetections));
    if (p.nms_param().top_k() > 0) metadata["caffe.top_k"] = std::to_string(p.nms_param().top_k());
    if (depthwise_) metadata.insert({{"lobula.mean", "127.5"}, {"lobula.std", "127.5"}});  // MobileNet-SSD.
    return {};
  }

  /// This layer has no settings: it stands for the three heads of YOLOv3, with the anchors that it has for COCO.
  Names yolo(const Layer& /*layer*/, const Names& bottoms) {
    require_bottoms(bottoms, 3);
    std::vector<YoloGrid> grids;
    for (const Name& bottom : bottoms) {
      const Shape shape = picture_shape(bottom);
      grids.push_back({.tensor = bottom, .stride = 1.0 / shape[3], .classes = shape[1] / 3 - 5});
      if (shape[1] % 3 != 0 || grids.back().classes < 1)
        fail<ModelError>("'{}' has {} channels, not 3 x (5 + classes); correct the prototxt", bottom, shape[1]);
      output(bottom);
    }
    std::ranges::stable_sort(grids, {}, &YoloGrid::stride);
    grids[0].anchors = {10, 13, 16, 30, 33, 23};
    grids[1].anchors = {30, 61, 62, 45, 59, 119};
    grids[2].anchors = {116, 90, 156, 198, 373, 326};
    describe_yolo_grids(network(), grids);
    network().metadata.insert({{"stride", "32"}, {"lobula.resize", "letterbox"}, {"lobula.iou", "0.5"}});
    return {};
  }

  const Blobs& blobs_;
  std::optional<Size> size_;
  NetworkBuilder net_;
  std::map<Name, Name> current_;  ///< Each blob's latest value.
  std::map<Name, int> writes_left_;
  Names unread_;  ///< The blobs whose latest value no layer has read.
  std::set<Name> softmaxes_;
  std::int64_t declared_batch_ = 1;
  bool size_is_fixed_ = false;
  bool reshapes_ = false;
  bool depthwise_ = false;
};

}  // namespace

Network build_layers(const schema::Net& net, const Blobs& blobs, std::optional<Size> size) {
  return Layers(blobs, size).build(net);
}

}  // namespace lobula::caffe
