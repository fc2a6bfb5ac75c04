#include "import/tiny_detr.h"

#include <fmt/format.h>

#include <cmath>

namespace lobula::test {
namespace {

constexpr std::int64_t kChannels = 4;
constexpr std::int64_t kWidth = 16;

class Checkpoint {
 public:
  /// Scaled so that activations neither fade nor grow from layer to layer.
  void add(const std::string& name, const Shape& shape) {
    Tensor tensor = named_noise(name, shape);
    const float gain = std::sqrt(3 * static_cast<float>(shape[0]) / static_cast<float>(tensor.size()));
    const float centre = name.ends_with("bias") || name.ends_with("mean") ? 0 : 1;
    for (float& value : tensor.values<float>()) value = shape.size() > 1 ? value * gain : centre + value / 4;
    header_ += fmt::format(R"(, "{}": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})", name,
                           fmt::join(shape, ", "), data_.size(), data_.size() + tensor.bytes().size());
    data_.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  }

  void add_with_bias(const std::string& module, const Shape& shape) {
    add(module + ".weight", shape);
    add(module + ".bias", {shape[0]});
  }

  void add_conv(const std::string& conv, const std::string& norm, int kernel, std::int64_t inputs = kChannels) {
    add(conv + ".weight", {kChannels, inputs, kernel, kernel});
    for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"}) add(norm + part, {kChannels});
  }

  void add_layer(const std::string& layer, std::initializer_list<const char*> attentions, std::int64_t hidden_width) {
    for (const char* attention : attentions) {
      for (const char* projection : {".q_proj", ".k_proj", ".v_proj", ".out_proj"})
        add_with_bias(layer + attention + projection, {kWidth, kWidth});
      add_with_bias(layer + attention + "_layer_norm", {kWidth});
    }
    add_with_bias(layer + "fc1", {hidden_width, kWidth});
    add_with_bias(layer + "fc2", {kWidth, hidden_width});
    add_with_bias(layer + "final_layer_norm", {kWidth});
  }

  std::string file() const { return safetensors_file(header_ + "}", data_); }

 private:
  std::string header_ = R"({"__metadata__": {"format": "pt"})";
  std::string data_;
};

}  // namespace

Tensor named_noise(const std::string& name, const Shape& shape) {
  std::uint32_t state = 0;
  for (const char letter : name) state = state * 31 + letter;
  Tensor tensor(DataType::Float32, shape);
  for (float& value : tensor.values<float>()) {
    state = state * 1664525 + 1013904223;
    value = static_cast<float>(state >> 8) * 0x1p-23F - 1;
  }
  return tensor;
}

std::string tiny_detr_config(const std::string& changes) {
  return R"({"model_type": "detr", "architectures": ["DetrForObjectDetection"], "d_model": 16, "num_queries": 2,
             "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 12,
             "decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 20,
             "id2label": {"1": "cat's toy", "0": "dog"}, )" +
         changes + "}";
}

std::string tiny_detr_weights(int third_stage_blocks) {
  Checkpoint checkpoint;
  const std::string backbone = "model.backbone.conv_encoder.model.";
  checkpoint.add_conv(backbone + "conv1", backbone + "bn1", 7, 3);
  for (const auto& [stage, blocks] : {std::pair{1, 3}, {2, 4}, {3, third_stage_blocks}, {4, 3}}) {
    for (int i = 0; i < blocks; ++i) {
      const std::string block = fmt::format("{}layer{}.{}.", backbone, stage, i);
      checkpoint.add_conv(block + "conv1", block + "bn1", 1);
      checkpoint.add_conv(block + "conv2", block + "bn2", 3);
      checkpoint.add_conv(block + "conv3", block + "bn3", 1);
      if (i == 0) checkpoint.add_conv(block + "downsample.0", block + "downsample.1", 1);
    }
  }
  checkpoint.add_with_bias("model.input_projection", {kWidth, kChannels, 1, 1});
  checkpoint.add("model.query_position_embeddings.weight", {2, kWidth});
  checkpoint.add_layer("model.encoder.layers.0.", {"self_attn"}, 12);
  checkpoint.add_layer("model.decoder.layers.0.", {"self_attn", "encoder_attn"}, 20);
  checkpoint.add_layer("model.decoder.layers.1.", {"self_attn", "encoder_attn"}, 20);
  checkpoint.add_with_bias("model.decoder.layernorm", {kWidth});
  checkpoint.add_with_bias("class_labels_classifier", {3, kWidth});
  checkpoint.add_with_bias("bbox_predictor.layers.0", {kWidth, kWidth});
  checkpoint.add_with_bias("bbox_predictor.layers.1", {kWidth, kWidth});
  checkpoint.add_with_bias("bbox_predictor.layers.2", {4, kWidth});
  return checkpoint.file();
}

std::string safetensors_file(const std::string& header, const std::string& data) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

}  // namespace lobula::test
