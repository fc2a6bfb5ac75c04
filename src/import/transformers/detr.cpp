// Carion et al., "End-to-End Object Detection with Transformers" (2020). Sequences are [batch, rows, width].
#include "import/transformers/detr.h"

#include <fmt/core.h>

#include <cmath>
#include <numbers>

namespace lobula::transformers {
namespace {

constexpr std::int64_t kOnnxFloat = 1;

class Detr {
 public:
  Detr(const DetrConfig& config, Layers& layers) : config_(config), layers_(layers), width_(config.width) {}

  void build() {
    const Name pixels = layers_.input("pixel_values", {-1, 3, -1, -1});
    Name map = resnet_features(layers_, "model.backbone.conv_encoder.model", pixels, config_.backbone);
    map = layers_.conv("model.input_projection", map, 1);
    const Name map_shape = layers_.node("Shape", {map});
    const Name positions = sine_positions(map_shape);
    const Name memory = encode(layers_.transpose(layers_.reshape(map, {0, width_, -1}), {0, 2, 1}), positions);
    const Name objects = decode(memory, positions, pick(map_shape, {0}));

    const std::int64_t classes = std::ssize(config_.labels) + 1;
    layers_.output(layers_.linear("class_labels_classifier", objects, width_, classes), "logits",
                   {-1, config_.queries, classes});
    Name boxes = layers_.node("Relu", {layers_.linear("bbox_predictor.layers.0", objects, width_, width_)});
    boxes = layers_.node("Relu", {layers_.linear("bbox_predictor.layers.1", boxes, width_, width_)});
    boxes = layers_.node("Sigmoid", {layers_.linear("bbox_predictor.layers.2", boxes, width_, 4)});
    layers_.output(boxes, "pred_boxes", {-1, config_.queries, 4});
  }

 private:
  Name add(const Name& a, const Name& b) { return layers_.node("Add", {a, b}); }
  Name pick(const Name& shape, const Shape& axes) { return layers_.node("Gather", {shape, layers_.integers(axes)}); }
  Name concat(std::vector<Name> parts, std::int64_t axis) {
    return layers_.node("Concat", std::move(parts), {{"axis", axis}});
  }

  /// [cells, width / 4, 2]: the sine and cosine of each cell's place along one axis, at each wavelength.
  Name waves(const Name& map_shape, std::int64_t axis) {
    const std::int64_t count = width_ / 4;
    std::vector<float> wavelengths(count);
    for (std::int64_t i = 0; i < count; ++i)
      wavelengths[i] = static_cast<float>(std::pow(10000.0, static_cast<double>(i) / static_cast<double>(count)));

    Name cells = layers_.node("Gather", {map_shape, layers_.constant(Tensor::from<std::int64_t>({}, {axis}))});
    cells = layers_.node("Cast", {cells}, {{"to", kOnnxFloat}});
    const Name one = layers_.scalar(1);
    Name angle = layers_.node("Range", {one, add(cells, one), one});
    angle = layers_.node("Div", {angle, add(cells, layers_.scalar(1e-6F))});
    angle = layers_.reshape(layers_.node("Mul", {angle, layers_.scalar(2 * std::numbers::pi_v<float>)}), {-1, 1, 1});
    angle = layers_.node("Div", {angle, layers_.constant(Tensor::from({count, 1}, wavelengths))});
    return concat({layers_.node("Sin", {angle}), layers_.node("Cos", {angle})}, 2);
  }

  /// [1, cells of the map, width]: the row's waves, then the column's. It reads only the shape, so it folds.
  Name sine_positions(const Name& map_shape) {
    const Name grid = concat({pick(map_shape, {2, 3}), layers_.integers({1})}, 0);
    const Name rows = layers_.node("Expand", {layers_.reshape(waves(map_shape, 2), {-1, 1, width_ / 2}), grid});
    const Name columns = layers_.node("Expand", {layers_.reshape(waves(map_shape, 3), {1, -1, width_ / 2}), grid});
    return layers_.reshape(concat({rows, columns}, 2), {1, -1, width_});
  }

  Name attention(const std::string& module, const Name& queries, const Name& keys, const Name& values,
                 std::int64_t heads) {
    const std::int64_t depth = width_ / heads;
    const auto project = [&](const char* projection, const Name& x, const Shape& order) {
      const Name projected = layers_.linear(module + projection, x, width_, width_);
      return layers_.transpose(layers_.reshape(projected, {0, 0, heads, depth}), order);
    };
    const Name q = project(".q_proj", queries, {0, 2, 1, 3});
    const Name k_transposed = project(".k_proj", keys, {0, 2, 3, 1});
    const Name v = project(".v_proj", values, {0, 2, 1, 3});
    const Name scale = layers_.scalar(1 / std::sqrt(static_cast<float>(depth)));
    const Name scores = layers_.node("Mul", {layers_.node("MatMul", {q, k_transposed}), scale});
    const Name mixed = layers_.node("MatMul", {layers_.node("Softmax", {scores}), v});
    const Name joined = layers_.reshape(layers_.transpose(mixed, {0, 2, 1, 3}), {0, 0, width_});
    return layers_.linear(module + ".out_proj", joined, width_, width_);
  }

  Name self_attention(const std::string& layer, const Name& x, const Name& positions, std::int64_t heads) {
    const Name placed = add(x, positions);
    const Name update = attention(layer + ".self_attn", placed, placed, x, heads);
    return layers_.layer_norm(layer + ".self_attn_layer_norm", add(update, x), width_);
  }

  Name feed_forward(const std::string& layer, const Name& x, std::int64_t hidden_width) {
    const Name hidden = layers_.node("Relu", {layers_.linear(layer + ".fc1", x, width_, hidden_width)});
    const Name update = layers_.linear(layer + ".fc2", hidden, hidden_width, width_);
    return layers_.layer_norm(layer + ".final_layer_norm", add(update, x), width_);
  }

  Name encode(Name x, const Name& positions) {
    for (std::int64_t i = 0; i < config_.encoder.layers; ++i) {
      const std::string layer = fmt::format("model.encoder.layers.{}", i);
      x = feed_forward(layer, self_attention(layer, x, positions, config_.encoder.heads), config_.encoder.hidden_width);
    }
    return x;
  }

  Name decode(const Name& memory, const Name& memory_positions, const Name& batch) {
    const Name keys = add(memory, memory_positions);
    const Name positions = layers_.parameter("model.query_position_embeddings.weight", {config_.queries, width_});
    Name x = layers_.constant(Tensor(DataType::Float32, {1, config_.queries, width_}));
    for (std::int64_t i = 0; i < config_.decoder.layers; ++i) {
      const std::string layer = fmt::format("model.decoder.layers.{}", i);
      x = self_attention(layer, x, positions, config_.decoder.heads);
      // Up to here the decoder is the same for every picture, and folds into a constant.
      if (i == 0) x = layers_.node("Expand", {x, concat({batch, layers_.integers({1, 1})}, 0)});
      const Name update = attention(layer + ".encoder_attn", add(x, positions), keys, memory, config_.decoder.heads);
      x = layers_.layer_norm(layer + ".encoder_attn_layer_norm", add(update, x), width_);
      x = feed_forward(layer, x, config_.decoder.hidden_width);
    }
    return layers_.layer_norm("model.decoder.layernorm", x, width_);
  }

  const DetrConfig& config_;
  Layers& layers_;
  std::int64_t width_;
};

/// Such as {0: 'cat', 1: 'dog'}.
std::string python_dict(const std::vector<std::string>& labels) {
  std::string text;
  for (std::size_t id = 0; id < labels.size(); ++id) {
    text += fmt::format("{}{}: '", id == 0 ? "" : ", ", id);
    for (const char letter : labels[id]) {
      if (letter == '\\' || letter == '\'') text += '\\';
      text += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
    text += '\'';
  }
  return "{" + text + "}";
}

}  // namespace

Network build_detr(const DetrConfig& config, std::map<std::string, Tensor> checkpoint) {
  Layers layers(std::move(checkpoint));
  Detr(config, layers).build();
  Network network = layers.finish();
  network.metadata = {
      {"head", "detr"}, {"task", "detect"}, {"names", python_dict(config.labels)}, {"imgsz", "[800, 800]"}};
  return network;
}

}  // namespace lobula::transformers
