#include "vision/description/metadata.h"

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/utf8.h"
#include "vision/description/keys.h"
#include "vision/description/settings.h"
#include "vision/description/yaml.h"

namespace lobula {
namespace {

std::string key_of(std::string_view setting) { return fmt::format("{}{}", kSettingPrefix, setting); }

void read_export_arguments(const PythonLiteral& arguments, Metadata& metadata) {
  const PythonLiteral* nms = arguments.find("nms");
  metadata.selects_boxes |= nms != nullptr && nms->text == "True";
}

}  // namespace

void fold_options(MetadataValues& values, const ModelOptions& options) {
  if (!options.head.empty()) values[key_of("head")] = options.head;
  if (options.size) values[key_of("size")] = to_string(*options.size);
  if (options.padding) values[key_of("pad")] = to_string(*options.padding);
  if (options.labels.empty()) return;
  std::string list;
  for (const std::string& label : read_labels(options.labels))
    list += (list.empty() ? "[" : ", ") + python_string(label);
  values[key_of("labels")] = list + "]";
  values[kLabelsFileKey] = options.labels.string();
}

Metadata read_metadata(MetadataValues values, const ModelOptions& options) {
  fold_options(values, options);
  Metadata metadata;
  const auto text = [&](const char* key) { return values.contains(key) ? values.at(key) : ""; };
  const auto read = [&](const std::string& key, std::string_view fix, decltype(Setting::read) use) {
    try {
      if (values.contains(key)) use(parse_python_literal(values.at(key)), metadata);
    } catch (const ModelError& error) {
      metadata.problem = fmt::format("its metadata '{}' cannot be read: {}; {}", key, error.what(), fix);
    }
  };
  const auto is_unset = [&](std::string_view setting) { return !values.contains(key_of(setting)); };

  metadata.task = text("task");
  metadata.head = text("head");
  metadata.selects_boxes = text("end2end") == "True";
  if (is_unset("head")) read("args", "give --head", read_export_arguments);
  if (is_unset("labels")) read("names", "give --labels", read_label_list);
  if (is_unset("size")) read("imgsz", "give --size", read_height_and_width);
  if (is_unset("stride")) read("stride", "give stride in a YAML description", read_stride);
  if (is_unset("keypoints")) read("kpt_shape", "give keypoints in a YAML description", read_keypoint_shape);
  for (const Setting& setting : settings())
    read(key_of(setting.name), fmt::format("give {} in a YAML description", setting.name), setting.read);
  metadata.values = std::move(values);
  return metadata;
}

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  if (is_named_as_yaml(path)) return read_dataset_labels(path);
  const std::string content = read_file(path, limits::kLabelFileBytes);
  if (!is_utf8(content))
    fail<InputError>("{}: this is not UTF-8 text; save the labels as UTF-8, one on each line", path.string());

  std::vector<std::string> labels;
  for_each_listed(content, [&](std::string_view label) {
    if (std::ssize(labels) == limits::kClasses)
      fail<InputError>("{}: it has more labels than the limit of {}", path.string(), limits::kClasses);
    labels.emplace_back(label);
  });
  if (labels.empty()) fail<InputError>("{}: it has no labels; write one class on each line", path.string());
  return labels;
}

}  // namespace lobula
