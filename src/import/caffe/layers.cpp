// The layers of a Caffe network as ONNX nodes.
#include <cmath>

#include "base/limits.h"
#include "import/caffe/draft.h"
#include "import/operators/pieces.h"

namespace lobula::caffe {
namespace {

using operators::checked_axis;
using operators::size_of_axes;
using operators::with_axes;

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

std::int64_t channels_of(Draft& net, const Name& x) {
  const Shape shape = net.shape_of(x);
  return shape[checked_axis(1, std::ssize(shape))];
}

/// Adds axes of size 1 so that the tensor's own line up with those of x from `axis` on.
Name aligned(Draft& net, const Tensor& tensor, const Name& x, std::int64_t axis) {
  Shape shape = tensor.shape();
  shape.resize(std::max(std::ssize(net.shape_of(x)) - axis, std::ssize(shape)), 1);
  return net.constant(tensor.reshaped(shape));
}

Names copies(Draft& /*net*/, const Layer& layer, const Names& bottoms) { return Names(layer.top_size(), bottoms[0]); }

Names unary(Draft& net, const Layer& layer, const Names& bottoms) {
  const std::string kind = kind_of(layer);
  const Name& x = bottoms[0];
  if (kind == "relu6") return {net.node("Clip", {x, net.scalar(0), net.scalar(6)})};
  if (kind == "elu") return {net.node("Elu", {x}, {{"alpha", layer.elu_param().alpha()}})};
  if (const float slope = layer.relu_param().negative_slope(); kind == "relu" && slope != 0)
    return {net.node("LeakyRelu", {x}, {{"alpha", slope}})};
  static const std::map<std::string_view, const char*> kOperators{
      {"absval", "Abs"}, {"mish", "Mish"}, {"relu", "Relu"}, {"sigmoid", "Sigmoid"}, {"tanh", "Tanh"}};
  return {net.node(kOperators.at(kind), {x})};
}

Names power(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::Power& p = layer.power_param();
  const Name base = net.affine(bottoms[0], p.scale(), p.shift());
  return {p.power() == 1 ? base : net.node("Pow", {base, net.scalar(p.power())})};
}

Names prelu(Draft& net, const Layer& layer, const Names& bottoms) {
  const Shape shape{layer.prelu_param().channel_shared() ? 1 : channels_of(net, bottoms[0])};
  return {net.node("PRelu", {bottoms[0], aligned(net, net.blobs(layer.name(), {shape})[0], bottoms[0], 1)})};
}

Names convolution(Draft& net, const Layer& layer, const Names& bottoms) {
  require_bottoms(bottoms, 1);
  const schema::Convolution& p = layer.convolution_param();
  const std::string kind = kind_of(layer);
  const std::int64_t channels = net.picture_shape(bottoms[0])[1];
  const std::int64_t filters = filters_of(p.num_output());
  const std::int64_t groups = kind.find("depthwise") != std::string::npos && !p.has_group() ? channels : p.group();
  if (groups == 0 || channels % groups != 0 || filters % groups != 0)
    fail<ModelError>("{} channels and {} outputs do not split into {} groups; correct the prototxt", channels, filters,
                     groups);
  net.depthwise |= groups == channels && groups > 1;
  NetworkBuilder::Attributes attributes = window_of(p);
  attributes.insert({{"group", groups}, {"dilations", pair_of(p.dilation(), 0, 0, 1)}});

  const bool transposed = kind == "deconvolution";
  std::vector<Shape> shapes{
      with_axes(std::get<Shape>(attributes.at("kernel_shape")), 0, 0,
                transposed ? Shape{channels, filters / groups} : Shape{filters, channels / groups})};
  if (p.bias_term()) shapes.push_back({filters});
  Names inputs = bottoms;
  for (const Tensor& blob : net.blobs(layer.name(), shapes)) inputs.push_back(net.constant(blob));
  return {net.node(transposed ? "ConvTranspose" : "Conv", inputs, attributes)};
}

Names pooling(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::Pooling& p = layer.pooling_param();
  const bool average = p.pool() == schema::Pooling::AVE;
  net.picture_shape(bottoms[0]);
  if (p.global_pooling()) return {net.node(average ? "GlobalAveragePool" : "GlobalMaxPool", {bottoms[0]})};
  NetworkBuilder::Attributes attributes = window_of(p);
  attributes["ceil_mode"] = std::int64_t{p.ceil_mode() && p.round_mode() == schema::Pooling::CEIL ? 1 : 0};
  if (average) attributes["count_include_pad"] = std::int64_t{1};
  return {net.node(average ? "AveragePool" : "MaxPool", {bottoms[0]}, attributes)};
}

/// A convolution of one pixel, for which the weights are already in order.
Names inner_product(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::InnerProduct& p = layer.inner_product_param();
  const Shape shape = net.shape_of(bottoms[0]);
  const int axis = checked_axis(p.axis(), std::ssize(shape));
  const std::int64_t inputs = size_of_axes(shape, axis, static_cast<int>(shape.size()));
  const std::int64_t outputs = filters_of(p.num_output());
  std::vector<Shape> shapes{p.transpose() ? Shape{inputs, outputs, 1, 1} : Shape{outputs, inputs, 1, 1}};
  if (p.bias_term()) shapes.push_back({outputs});
  Names operands{net.node("Reshape", {bottoms[0], net.integers({-1, inputs, 1, 1})})};
  for (const Tensor& blob : net.blobs(layer.name(), shapes)) operands.push_back(net.constant(blob));
  if (p.transpose()) operands[1] = net.node("Transpose", {operands[1]}, {{"perm", Shape{1, 0, 2, 3}}});
  Shape result = with_axes(shape, axis, static_cast<int>(shape.size()), {outputs});
  result[0] = -1;
  net.size_is_fixed = true;
  return {net.node("Reshape", {net.node("Conv", operands), net.integers(result)})};
}

Names lrn(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::Lrn& p = layer.lrn_param();
  const Name& x = bottoms[0];
  const std::int64_t size = p.local_size();
  if (size % 2 == 0) fail<ModelError>("local_size is {}, but must be odd; correct the prototxt", size);
  if (p.norm_region() == schema::Lrn::ACROSS_CHANNELS)
    return {net.node("LRN", {x}, {{"size", size}, {"alpha", p.alpha()}, {"beta", p.beta()}, {"bias", p.k()}})};
  const Name energy = net.node(
      "AveragePool", {net.node("Mul", {x, x})},
      {{"kernel_shape", Shape(2, size)}, {"pads", Shape(4, size / 2)}, {"count_include_pad", std::int64_t{1}}});
  return {net.node("Mul", {x, net.node("Pow", {net.affine(energy, p.alpha(), 1), net.scalar(-p.beta())})})};
}

/// The third blob is the weight of all that the first two have summed.
Names batch_norm(Draft& net, const Layer& layer, const Names& bottoms) {
  const Name& x = bottoms[0];
  const schema::BatchNorm& p = layer.batch_norm_param();
  if (!p.use_global_stats()) fail<ModelError>("use_global_stats: false belongs to training; set it to true");
  const std::int64_t channels = channels_of(net, x);
  std::vector<Tensor> blobs = net.blobs(layer.name(), {{channels}, {channels}, {1}});
  const float total = blobs[2].values<float>()[0];
  const double share = total == 0 ? 0 : 1.0 / total;
  const auto offsets = blobs[0].values<float>();
  const auto factors = blobs[1].values<float>();
  for (std::int64_t i = 0; i < channels; ++i) {
    const double factor = 1 / std::sqrt(factors[i] * share + p.eps());
    offsets[i] = static_cast<float>(-offsets[i] * share * factor);
    factors[i] = static_cast<float>(factor);
  }
  return {net.node("Add", {net.node("Mul", {x, aligned(net, blobs[1], x, 1)}), aligned(net, blobs[0], x, 1)})};
}

/// Scale and Bias.
Names scale(Draft& net, const Layer& layer, const Names& bottoms) {
  const bool adds = kind_of(layer) == "bias";
  const schema::Scale& p = adds ? layer.bias_param() : layer.scale_param();
  const Name& x = bottoms[0];
  const Shape shape = net.shape_of(x);
  const std::int64_t rank = std::ssize(shape);
  const int axis = checked_axis(p.axis(), rank);
  const bool learned = bottoms.size() == 1;
  const std::int64_t axes = !learned           ? std::ssize(net.shape_of(bottoms[1]))
                            : p.num_axes() < 0 ? rank - axis
                                               : p.num_axes();
  if (axis + axes > rank)
    fail<ModelError>("{} axes from axis {} do not lie within {}; correct the prototxt", axes, axis, to_string(shape));
  const std::vector<Shape> shapes((learned ? 1 : 0) + (p.bias_term() ? 1 : 0),
                                  Shape(shape.begin() + axis, shape.begin() + axis + axes));
  const std::vector<Tensor> blobs = shapes.empty() ? std::vector<Tensor>{} : net.blobs(layer.name(), shapes);
  Shape spread(axes, 0);
  spread.resize(rank - axis, 1);
  const Name operand =
      learned ? aligned(net, blobs[0], x, axis) : net.node("Reshape", {bottoms[1], net.integers(spread)});
  const Name y = net.node(adds ? "Add" : "Mul", {x, operand});
  return {p.bias_term() ? net.node("Add", {y, aligned(net, blobs.back(), x, axis)}) : y};
}

Names normalize(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::Normalize& p = layer.norm_param();
  const Name& x = bottoms[0];
  const Tensor factors = net.blobs(layer.name(), {{p.channel_shared() ? 1 : net.picture_shape(x)[1]}})[0];
  const Name energy = net.node("ReduceSumSquare", {x, net.integers(p.across_spatial() ? Shape{1, 2, 3} : Shape{1})});
  const Name unit = net.node("Div", {x, net.node("Sqrt", {net.affine(energy, 1, p.eps())})});
  return {net.node("Mul", {unit, aligned(net, factors, x, 1)})};
}

Names eltwise(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::Eltwise& p = layer.eltwise_param();
  if (!p.coeff().empty()) require_bottoms(bottoms, p.coeff_size());
  const auto term = [&](int i) { return p.coeff().empty() ? bottoms[i] : net.affine(bottoms[i], p.coeff(i)); };
  constexpr std::array kOperators{"Mul", "Add", "Max"};
  Name y = term(0);
  for (int i = 1; i < std::ssize(bottoms); ++i) y = net.node(kOperators.at(p.operation()), {y, term(i)});
  return {y};
}

Names concat(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::Concat& p = layer.concat_param();
  return {net.node("Concat", bottoms, {{"axis", std::int64_t{p.has_concat_dim() ? p.concat_dim() : p.axis()}}})};
}

Names slice(Draft& net, const Layer& layer, const Names& bottoms) {
  const schema::Slice& p = layer.slice_param();
  const Shape shape = net.shape_of(bottoms[0]);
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
  if (axis != 1 || shape.size() != 4) net.size_is_fixed = true;
  Names tops;
  for (int i = 0; i < parts; ++i) tops.push_back(net.slice(bottoms[0], axis, cuts[i], cuts[i + 1]));
  return tops;
}

Names crop(Draft& net, const Layer& layer, const Names& bottoms) {
  require_bottoms(bottoms, 2);
  const schema::Crop& p = layer.crop_param();
  const Shape whole = net.picture_shape(bottoms[0]);
  const Shape part = net.picture_shape(bottoms[1]);
  const int first = checked_axis(p.axis(), 4);
  Name y = bottoms[0];
  for (int axis = std::max(first, 1); axis < 4; ++axis) {
    const std::int64_t start = p.offset().empty() ? 0 : p.offset(std::min(axis - first, p.offset_size() - 1));
    if (start + part[axis] > whole[axis])
      fail<ModelError>("{} at its offset does not lie within {}; use another --size", to_string(part),
                       to_string(whole));
    y = net.slice(y, axis, start, start + part[axis]);
  }
  net.size_is_fixed = true;
  return {y};
}

Names softmax(Draft& net, const Layer& layer, const Names& bottoms) {
  net.softmaxes.insert(layer.top().begin(), layer.top().end());
  return {net.node("Softmax", {bottoms[0]}, {{"axis", std::int64_t{layer.softmax_param().axis()}}})};
}

Names permute(Draft& net, const Layer& layer, const Names& bottoms) {
  Shape order(layer.permute_param().order().begin(), layer.permute_param().order().end());
  for (std::int64_t axis = 0; axis < std::ssize(net.shape_of(bottoms[0])); ++axis)
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  net.size_is_fixed = true;
  return {net.node("Transpose", {bottoms[0]}, {{"perm", order}})};
}

/// Puts `sizes` in place of the axes from `first` up to, but without, `end`.
Names replace_axes(Draft& net, const Name& x, std::int64_t first, std::int64_t end, const Shape& sizes) {
  const Shape shape = net.shape_of(x);
  if (first < 0 || first > end || end > std::ssize(shape))
    fail<ModelError>("its axes do not lie within {}; correct the prototxt", to_string(shape));
  Shape target = with_axes(shape, static_cast<int>(first), static_cast<int>(end), sizes);
  // The batch stays open, even where the prototxt spells it out.
  if (!target.empty() && (first > 0 || target[0] == net.declared_batch)) target[0] = 0;
  if (first != 1 || end != std::ssize(shape) || sizes != Shape{-1}) net.size_is_fixed = true;
  net.reshapes = true;
  return {net.node("Reshape", {x, net.integers(target)})};
}

Names flatten(Draft& net, const Layer& layer, const Names& bottoms) {
  const std::int64_t rank = std::ssize(net.shape_of(bottoms[0]));
  const schema::Flatten& p = layer.flatten_param();
  return replace_axes(net, bottoms[0], checked_axis(p.axis(), rank), checked_axis(p.end_axis(), rank) + 1, {-1});
}

Names reshape(Draft& net, const Layer& layer, const Names& bottoms) {
  const std::int64_t rank = std::ssize(net.shape_of(bottoms[0]));
  const schema::Reshape& p = layer.reshape_param();
  const std::int64_t first = p.axis() < 0 ? rank + p.axis() + 1 : p.axis();
  return replace_axes(net, bottoms[0], first, p.num_axes() < 0 ? rank : first + p.num_axes(),
                      {p.shape().dim().begin(), p.shape().dim().end()});
}

Names upsample(Draft& net, const Layer& layer, const Names& bottoms) {
  require_bottoms(bottoms, 1);
  const float factor = layer.upsample_param().scale();
  if (factor != std::floor(factor) || factor < 1 || factor > limits::kNetworkSide)
    fail<ModelError>("its scale is {}, but must be a whole number from 1 to {}", factor, limits::kNetworkSide);
  return {net.enlarge(bottoms[0], static_cast<std::int64_t>(factor))};
}

}  // namespace

Kinds network_layers() {
  return {
      {"absval", unary},
      {"batchnorm", batch_norm},
      {"bias", scale},
      {"concat", concat},
      {"convolution", convolution},
      {"convolutiondepthwise", convolution},
      {"crop", crop},
      {"deconvolution", convolution},
      {"depthwiseconvolution", convolution},
      {"dropout", copies},
      {"eltwise", eltwise},
      {"elu", unary},
      {"flatten", flatten},
      {"innerproduct", inner_product},
      {"lrn", lrn},
      {"mish", unary},
      {"normalize", normalize},
      {"permute", permute},
      {"pooling", pooling},
      {"power", power},
      {"prelu", prelu},
      {"relu", unary},
      {"relu6", unary},
      {"reshape", reshape},
      {"scale", scale},
      {"sigmoid", unary},
      {"silence", copies},
      {"slice", slice},
      {"softmax", softmax},
      {"split", copies},
      {"tanh", unary},
      {"upsample", upsample},
  };
}

}  // namespace lobula::caffe
