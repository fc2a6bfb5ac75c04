#include "vision/description/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/utf8.h"
#include "import/engine_file/engine_file.h"
#include "import/import.h"
#include "vision/description/settings.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHubPrefix = "hf:";

/// Keys are the same in any case, and with hyphens for underscores.
std::string plain(std::string key) {
  std::ranges::replace(key, '-', '_');
  return lower_case(key);
}

bool is_description(const fs::path& path) {
  if (std::error_code absent; !is_regular_file(path, absent) || is_engine_file(path)) return false;
  if (is_named_as_yaml(path)) return true;
  std::string start(4096, '\0');
  start.resize(std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  const auto is_text = [](std::uint8_t byte) { return byte >= ' ' || std::isspace(byte) != 0; };
  if (!std::ranges::all_of(start, is_text)) return false;
  return ('\n' + lower_case(without_byte_order_mark(start))).find("\nmodel:") != std::string::npos;
}

/// Aliases may repeat a node without end, so both the depth and the length are bounded.
void append_literal(std::string& text, const YAML::Node& node, int depth) {
  if (depth > limits::kMetadataNesting || std::ssize(text) > limits::kMetadataValueBytes)
    fail<ModelError>("it is over the limit of {} bytes, nested {} deep", limits::kMetadataValueBytes,
                     limits::kMetadataNesting);
  if (!node.IsMap() && !node.IsSequence()) {
    if (!is_utf8(node.Scalar())) fail<ModelError>("this is not UTF-8 text; save the file as UTF-8");
    text += python_string(node.IsNull() ? "null" : node.Scalar());
    return;
  }
  text += node.IsMap() ? '{' : '[';
  for (auto item = node.begin(); item != node.end(); ++item) {
    if (item != node.begin()) text += ", ";
    if (node.IsMap()) text += python_string(item->first.Scalar()) + ": ";
    append_literal(text, node.IsMap() ? item->second : static_cast<YAML::Node>(*item), depth + 1);
  }
  text += node.IsMap() ? '}' : ']';
}

YAML::Node parse(const fs::path& path) {
  try {
    return YAML::Load(with_blank_lines_emptied(read_file(path, limits::kDescriptionBytes)));
  } catch (const YAML::Exception& error) {
    fail<ModelError>("{}, line {}: this is not YAML ({}); check its brackets and quotes, and indent with spaces",
                     path.string(), error.mark.line + 1, error.msg);
  }
}

/// What a description says. Paths in it start from its own folder.
class DescriptionFile {
 public:
  /// The user's options come before the file's.
  DescriptionFile(fs::path path, ModelOptions given) : options(std::move(given)), path_(std::move(path)) {
    const YAML::Node root = parse(path_);
    if (!root.IsMap()) refuse_without_model();
    if (root["names"] && !root["model"])
      fail<ModelError>("{}: it describes a dataset; name the model itself, and give this file as --labels",
                       path_.string());
    std::set<std::string> seen;
    for (const auto& entry : root) {
      const std::string key = plain(entry.first.Scalar());
      try {
        if (!seen.insert(key).second) fail<ModelError>("it is given twice; keep one");
        if (!entry.second.IsNull()) read(key, entry.second);
      } catch (const Error& error) {
        fail<ModelError>("{}, line {}: '{:.40}': {}", path_.string(), entry.first.Mark().line + 1, key, error.what());
      }
    }
    if (model.empty()) refuse_without_model();
    refuse_fractions_of_a_byte();
  }

  std::string model;
  ModelOptions options;
  MetadataValues values;

 private:
  /// Values such as ImageNet's (0.485, ...) would make a network's input 255 times too large.
  void refuse_fractions_of_a_byte() const {
    const Metadata metadata = read_metadata(values, {});
    const auto is_fraction = [](float level) { return level > 0 && level < 1; };
    if (metadata.mean && metadata.deviation && std::ranges::all_of(*metadata.mean, is_fraction) &&
        std::ranges::all_of(*metadata.deviation, is_fraction))
      fail<ModelError>("{}: mean and std apply to bytes from 0 to 255, but these are fractions; multiply both by 255",
                       path_.string());
  }

  [[noreturn]] void refuse_without_model() const {
    fail<ModelError>(
        "{}: a description needs a line such as `model: detector.onnx`; `lobula inspect MODEL --yaml` "
        "prints one to start from",
        path_.string());
  }

  fs::path file(const YAML::Node& value) const {
    if (!value.IsScalar()) fail<ModelError>("the name of a file was expected");
    return path_.parent_path() / value.Scalar();
  }

  void read(const std::string& key, const YAML::Node& value) {
    if (key == "model") {
      model = value.Scalar().starts_with(kHubPrefix) ? value.Scalar() : file(value).string();
      if (is_description(model)) fail<ModelError>("{} is a description too; name the model's own file", model);
    } else if (key == "weights" || key == "cfg") {
      if (fs::path& own = key == "cfg" ? options.cfg : options.weights; own.empty()) own = file(value);
    } else if (key == "outputs") {
      if (options.outputs.empty()) options.outputs = read_names(value);
    } else if (key == "labels" && value.IsScalar()) {
      if (options.labels.empty()) fold_options(values, {.labels = file(value)});
    } else {
      read_setting(key, value);
    }
  }

  static std::vector<std::string> read_names(const YAML::Node& value) {
    if (value.IsScalar()) return {value.Scalar()};
    std::vector<std::string> names;
    for (const auto& name : value) {
      if (value.IsMap() || !name.IsScalar()) fail<ModelError>("a list of tensors' names was expected");
      names.push_back(name.Scalar());
    }
    return names;
  }

  void read_setting(const std::string& key, const YAML::Node& value) {
    const auto setting = std::ranges::find(settings(), key, &Setting::name);
    if (setting == settings().end()) {
      std::string keys = "model, weights, cfg, outputs";
      for (const Setting& known : settings()) keys += fmt::format(", {}", known.name);
      fail<ModelError>("there is no such key; use {}", keys);
    }
    std::string& literal = values[std::string(kSettingPrefix) + key];
    append_literal(literal, value, 0);
    Metadata alone;
    setting->read(parse_python_literal(literal), alone);
    // Importers that build the network for a size or a head look for them in the options.
    if (!options.size) options.size = alone.size;
    if (options.head.empty()) options.head = alone.head;
  }

  fs::path path_;
};

/// Quoted where YAML needs it.
template <class T>
std::string flow(const T& value) {
  YAML::Emitter emitter;
  emitter << YAML::Flow << value;
  return emitter.c_str();
}

std::string absolute_path(const std::string& path) {
  return flow(path.starts_with(kHubPrefix) ? path : fs::absolute(path).lexically_normal().string());
}

class YamlText {
 public:
  void comment(std::string_view text) { text_ += fmt::format("# {}\n", text); }

  template <class T>
  void add(std::string_view key, const T& value, std::string_view remark = "") {
    const std::string entry = fmt::format("{}{}: {}", active ? "" : "# ", key, value);
    text_ += remark.empty() ? entry + '\n' : fmt::format("{:<34} # {}\n", entry, remark);
  }

  /// For a key with no value yet.
  void suggest(std::string_view key, std::string_view value, std::string_view remark = "") {
    const bool before = std::exchange(active, false);
    add(key, value, remark);
    active = before;
  }

  const std::string& text() const { return text_; }

  bool active = true;  ///< Otherwise entries are comments.

 private:
  std::string text_;
};

void add_preprocessing(YamlText& yaml, const Preprocessing& pre) {
  using Resize = Preprocessing::Resize;
  yaml.add("resize", to_string(pre.resize), "letterbox, stretch, crop or shrink");
  if (pre.resize == Resize::Crop) yaml.add("crop_fraction", pre.crop_fraction);
  if (pre.resize == Resize::Letterbox || pre.resize == Resize::Shrink) {
    yaml.add("place", pre.centred ? "centre" : "top-left", "centre or top-left");
    yaml.add("pad", to_string(pre.padding), "full or minimal");
    yaml.add("fill", pre.fill);
  }
  yaml.add("color", pre.bgr ? "bgr" : "rgb", "rgb or bgr");
  yaml.add("mean", fmt::format("[{:g}]", fmt::join(pre.mean, ", ")), "the network gets (byte - mean) / std");
  yaml.add("std", fmt::format("[{:g}, {:g}, {:g}]", 1 / pre.scale[0], 1 / pre.scale[1], 1 / pre.scale[2]));
}

}  // namespace

bool is_named_as_yaml(const fs::path& path) { return has_extension(path, ".yaml") || has_extension(path, ".yml"); }

std::vector<std::string> read_dataset_labels(const fs::path& path) {
  const YAML::Node root = parse(path);
  if (!root.IsMap() || !root["names"] || root["names"].size() == 0)
    fail<InputError>("{}: it has no labels; list the classes under `names:`", path.string());
  Metadata metadata;
  try {
    std::string literal;
    append_literal(literal, root["names"], 0);
    read_label_list(parse_python_literal(literal), metadata);
  } catch (const ModelError& error) {
    fail<InputError>("{}: 'names': {}", path.string(), error.what());
  }
  return std::move(metadata.labels);
}

Network load_network(const std::string& source, const ModelOptions& options, Weights weights) {
  if (!is_description(source)) return import_network(source, options, weights);
  const DescriptionFile file(source, options);
  Network network = import_network(file.model, file.options, weights);
  for (const auto& [key, value] : file.values) network.metadata[key] = value;
  network.source = source;
  return network;
}

std::string to_yaml(const Description& description, const ModelOptions& options) {
  std::string model = description.source;
  ModelOptions files = options;
  if (is_description(model)) {
    const DescriptionFile file(model, options);
    model = file.model;
    files = file.options;
  }
  YamlText yaml;
  yaml.comment("Save this as a .yaml file, and give that as the MODEL. Paths may start from its folder.");
  yaml.add("model", absolute_path(model));
  if (!files.weights.empty()) yaml.add("weights", absolute_path(files.weights));
  if (!files.cfg.empty()) yaml.add("cfg", absolute_path(files.cfg));
  if (!files.outputs.empty()) yaml.add("outputs", flow(files.outputs));

  const std::optional<HeadInfo>& head = description.head;
  if (head) {
    yaml.add("head", head->name);
  } else if (description.fitting_heads.empty()) {
    yaml.comment("It has no head: " + description.why_no_head.substr(0, description.why_no_head.find_first_of("\r\n")));
  } else {
    yaml.comment("These heads fit its outputs. Take the # off the one that is the model's family.");
    for (const std::string& name : description.fitting_heads) yaml.suggest("head", name, find_head(name)->task);
  }
  if (description.size && !(head && head->size_follows_picture)) {
    yaml.add("size", to_string(*description.size));
  } else {
    yaml.suggest("size", "640x640");
  }
  if (!description.labels.empty()) {
    yaml.add("labels", flow(description.labels));
  } else {
    yaml.suggest("labels", "[cat, dog]", "or a file with one on each line");
  }

  const Metadata metadata = read_metadata(description.metadata, {});
  if (metadata.stride > 0) yaml.add("stride", metadata.stride);
  if (metadata.keypoints > 0)
    yaml.add("keypoints", fmt::format("[{}, {}]", metadata.keypoints, metadata.keypoint_values));
  if (!metadata.anchors.empty()) yaml.add("anchors", flow(metadata.anchors));
  if (head && head->name == "mtcnn") yaml.add("min_face", metadata.min_face, "pixels");

  yaml.active = head.has_value();
  if (!head) yaml.comment("A head brings its family's values of the rest. Set those in which the model differs.");
  const HeadInfo info = head.value_or(HeadInfo{.conf = 0.25F, .iou = 0.45F, .max_detections = limits::kDetections});
  add_preprocessing(yaml, info.preprocessing);
  if (info.max_detections > 0) {
    yaml.add("conf", info.conf);
    yaml.add("iou", info.iou);
    yaml.add("max_detections", info.max_detections);
  }
  return yaml.text();
}

}  // namespace lobula
