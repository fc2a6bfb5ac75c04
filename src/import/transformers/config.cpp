// A setting that is left out or null has the default of transformers' DetrConfig.
#include "import/transformers/config.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "import/context.h"

namespace lobula::transformers {
namespace {

using nlohmann::json;

const json* find(const json& object, const std::string& key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

template <class T>
T setting(const json& object, const std::string& key, T fallback) {
  const json* value = find(object, key);
  try {
    return value != nullptr ? value->get<T>() : std::move(fallback);
  } catch (const json::type_error&) {
    fail<ModelError>("{} cannot be of type {}; use the config that the model was saved with", key, value->type_name());
  }
}

std::int64_t size_setting(const json& object, const std::string& key, std::int64_t fallback) {
  const auto size = setting(object, key, static_cast<double>(fallback));
  if (size < 1 || size > limits::kTransformerSize)
    fail<ModelError>("{} is {}, but must be from 1 to {}", key, size, limits::kTransformerSize);
  return static_cast<std::int64_t>(size);
}

[[noreturn]] void refuse(std::string_view key, std::string_view found, std::string_view supported) {
  fail<ModelError>("{} is '{}', but only {} is supported; export the model to ONNX", key, found, supported);
}

void require(const json& object, const std::string& key, const std::string& supported) {
  if (const std::string found = setting(object, key, supported); found != supported) refuse(key, found, supported);
}

ResNet read_backbone(const json& config) {
  const json* nested = find(config, "backbone_config");  // Where transformers 5 keeps the backbone's settings.
  if (nested != nullptr) require(*nested, "model_type", "timm_backbone");
  if (!setting(config, "use_timm_backbone", true)) refuse("use_timm_backbone", "false", "timm's ResNet");
  const auto name = setting<std::string>(nested != nullptr ? *nested : config, "backbone", "resnet50");
  if (name != "resnet50" && name != "resnet101") refuse("backbone", name, "resnet50 or resnet101");

  std::int64_t stride = setting(config, "dilation", false) ? 16 : 32;
  if (const json* options = nested != nullptr ? nested : find(config, "backbone_kwargs"))
    stride = size_setting(*options, "output_stride", stride);
  if (stride != 16 && stride != 32) refuse("output_stride", std::to_string(stride), "16 or 32");
  return {{3, 4, name == "resnet50" ? 6 : 23, 3}, stride == 16};
}

TransformerStack read_stack(const json& config, const std::string& stack, std::int64_t width) {
  const std::int64_t heads = size_setting(config, stack + "_attention_heads", 8);
  if (width % heads != 0) fail<ModelError>("a d_model of {} does not split into {} {} heads", width, heads, stack);
  return {size_setting(config, stack + "_layers", 6), heads, size_setting(config, stack + "_ffn_dim", 2048)};
}

std::vector<std::string> read_labels(const json& config) {
  const json* names = find(config, "id2label");
  std::vector<std::string> labels(names != nullptr ? names->size() : size_setting(config, "num_labels", 2));
  for (std::size_t id = 0; id < labels.size(); ++id) {
    const std::string number = std::to_string(id);
    labels[id] = names != nullptr ? setting(*names, number, number) : number;
  }
  return labels;
}

DetrConfig parse(const json& config) {
  if (const auto type = setting<std::string>(config, "model_type", ""); type != "detr")
    refuse("model_type", type, "detr");
  for (const std::string& architecture : setting<std::vector<std::string>>(config, "architectures", {}))
    if (architecture != "DetrForObjectDetection") refuse("the architecture", architecture, "DetrForObjectDetection");
  require(config, "activation_function", "relu");
  require(config, "position_embedding_type", "sine");
  if (const std::int64_t channels = size_setting(config, "num_channels", 3); channels != 3)
    refuse("num_channels", std::to_string(channels), "3");
  const std::int64_t width = size_setting(config, "d_model", 256);
  if (width % 4 != 0) refuse("d_model", std::to_string(width), "a multiple of 4");
  return {.backbone = read_backbone(config),
          .width = width,
          .encoder = read_stack(config, "encoder", width),
          .decoder = read_stack(config, "decoder", width),
          .queries = size_setting(config, "num_queries", 100),
          .labels = read_labels(config)};
}

}  // namespace

DetrConfig read_config(const std::filesystem::path& path) {
  try {
    const json config = json::parse(read_file(path, limits::kJsonBytes));
    return in_context(path.string(), [&] { return parse(config); });
  } catch (const json::exception& error) {
    fail<ModelError>("{}: this is not valid JSON ({:.200}); download it again", path.string(), error.what());
  }
}

}  // namespace lobula::transformers
