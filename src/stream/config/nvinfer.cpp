// The file of DeepStream's nvinfer element: [property], and [class-attrs-...].
#include <fmt/format.h>

#include <algorithm>

#include "lobula/error.h"
#include "stream/config/formats.h"
#include "stream/config/syntax.h"
#include "stream/spelling.h"

namespace lobula::stream::config {
namespace {

std::string yaml_list(const std::vector<std::string>& texts) {
  std::string list;
  for (const std::string& text : texts) list += (list.empty() ? "" : ", ") + service::json_string(text);
  return '[' + list + ']';
}

class Nvinfer {
 public:
  Nvinfer(const Node& root, const Node& overriding)
      : root_(root), property_(root.group("property")), overriding_(overriding) {
    if (property_.kind != Node::Kind::Map) root.refuse("an nvinfer file needs a [property] group");
    if (const Node* type = find("network-type")) network_type_ = type->integer();
    if (const Node* old = find("is-classifier"); old != nullptr && old->flag()) network_type_ = kClassifier;
    find("gie-unique-id");  // Only other groups' keys refer to it.
    find("process-mode");   // A model's place, first or second, says the same.
  }

  const Node* find(std::string_view key) const {
    const Node* own = property_.find(key);
    const Node* over = overriding_.find(key);
    return over != nullptr ? over : own;
  }

  int integer(std::string_view key, int otherwise, Range range = {}) const {
    const Node* node = find(key);
    return node != nullptr ? node->integer(range) : otherwise;
  }

  bool flag(std::string_view key) const { return find(key) != nullptr && find(key)->flag(); }
  bool classifies() const { return network_type_ == kClassifier; }

  ModelSettings model(const std::string& given) const {
    ModelSettings model{given};
    read_device(model.options);
    if (given.empty()) {
      const Node& file = network_file();
      model.source = file.path().string();
      model.description = file_line("model", file);
      if (&file != find("onnx-file")) model.description += file_line("weights", property_.require("model-file"));
      model.description += input_lines() + head_line() + label_line();
    } else if (const Node* labels = find("labelfile-path")) {
      if (std::error_code absent; exists(labels->path(), absent))
        model.fallback_labels = labels_in(*labels);
      else
        labels->decline(fmt::format("there is no file {}", labels->path().string()));
    }
    if (!classifies()) {
      read_thresholds(model.run);
    } else if (const Node* threshold = find("classifier-threshold")) {
      model.run.conf = threshold->number(kFraction);
    }
    return model;
  }

  FilterSettings filter() const {
    FilterSettings filter;
    filter.without = classes_of(find("filter-out-class-ids"));
    for (const auto& [name, group] : root_.starting_with("class-attrs-"))
      if (const std::optional<float> own = threshold_in(*group); own && plain_name(name) != "all")
        filter.class_conf[name] = *own;
    const Node& all = root_.group("class-attrs-all");
    all.read("detected-min-w", filter.min_size.width);
    all.read("detected-min-h", filter.min_size.height);
    Size most;
    all.read("detected-max-w", most.width);
    all.read("detected-max-h", most.height);
    const auto or_any = [](int side) { return side > 0 ? side : std::numeric_limits<int>::max(); };
    if (most != Size{}) filter.max_size = {or_any(most.width), or_any(most.height)};
    return filter;
  }

 private:
  static constexpr int kClassifier = 1;
  static constexpr int kSegmentation = 2;

  void read_device(ModelOptions& options) const {
    if (const int gpu = integer("gpu-id", 0); gpu > 0) options.device = fmt::format("cuda:{}", gpu);
    const Node* mode = find("network-mode");
    // Auto is FP16 wherever that is faster.
    options.precision =
        mode == nullptr
            ? Precision::Fp32
            : mode->choice<Precision>(
                  {{"0", Precision::Fp32}, {"1", Precision::Int8}, {"2", Precision::Auto}, {"3", Precision::Auto}});
    if (options.precision != Precision::Int8) return;
    if (const Node* cache = find("int8-calib-file")) options.calibration.source = cache->path();
    if (std::error_code absent; exists(options.calibration.source, absent)) return;
    options = {.device = options.device};
    mode->decline("INT8 needs an int8-calib-file that exists; for a model with Q/DQ nodes, give --precision int8");
  }

  static std::string file_line(std::string_view key, const Node& node) {
    if (std::error_code absent; !exists(node.path(), absent))
      node.refuse(fmt::format("there is no file {}; mend the path, or give --model", node.path().string()));
    return fmt::format("{}: {}\n", key, service::json_string(absolute(node.path()).string()));
  }

  const Node& network_file() const {
    for (const char* key : {"onnx-file", "custom-network-config", "proto-file"})
      if (const Node* network = find(key)) return *network;
    for (const char* key : {"tlt-encoded-model", "uff-file", "model-engine-file"})
      if (const Node* closed = find(key))
        closed->refuse(fmt::format(
            "only TensorRT can run {:.200}; give --model with the model that it was built from, or any other: an ONNX "
            "file, a Darknet cfg with its weights, or a description",
            closed->text()));
    property_.refuse("it names no model; add onnx-file, or give --model");
  }

  /// The network gets net-scale-factor * (byte - offset).
  std::string input_lines() const {
    const Node* scale = find("net-scale-factor");
    std::string lines = fmt::format("std: {:.7g}\n", 1 / (scale != nullptr ? scale->number({1e-9, 1e9}) : 1));
    std::vector<double> mean;
    if (const Node* offsets = find("offsets")) {
      for (const Node& part : offsets->parts()) mean.push_back(part.number(kCoordinate));
      if (mean.size() != 1 && mean.size() != 3)
        offsets->refuse("give one number for each channel, with ; between them");
    }
    mean.resize(3, mean.empty() ? 0 : mean[0]);
    lines += fmt::format("mean: [{}]\n", fmt::join(mean, ", "));
    lines += fmt::format("color: {}\n", integer("model-color-format", 0, {0, 2}) == 1 ? "bgr" : "rgb");
    find("network-input-order");  // The input's shape says the same, as it does of grey.
    const bool centred = flag("symmetric-padding");
    lines += flag("maintain-aspect-ratio")
                 ? fmt::format("resize: letterbox\nplace: {}\n", centred ? "centre" : "top-left")
                 : "resize: stretch\n";
    if (const Node* filter = find("scaling-filter"); filter != nullptr && filter->integer() != 1)
      filter->decline("scaling is always bilinear");
    for (const char* key : {"infer-dims", "input-dims"}) {
      const Node* dims = find(key);
      if (dims == nullptr) continue;
      const std::vector<Node> sides = dims->parts();
      if (sides.size() < 3) dims->refuse("give CHANNELS;HEIGHT;WIDTH");
      const std::size_t first = sides[0].integer() > 4 && sides[2].integer() <= 4 ? 0 : 1;
      return lines + fmt::format("size: {}x{}\n", sides[first + 1].integer(kSide), sides[first].integer(kSide));
    }
    return lines;
  }

  /// A parser's name tells the outputs' layout.
  std::string head_line() const {
    const auto head = [](std::string_view name) { return fmt::format("head: {}\n", name); };
    if (classifies()) return head("classifier");
    if (network_type_ == kSegmentation) return head("semantic");
    const Node* parser = find("parse-bbox-func-name");
    if (parser == nullptr || find("custom-network-config") != nullptr) return "";
    const std::map<std::string, std::string_view> heads{
        {"NvDsInferParseYolo", "deepstream-yolo"},       {"NvDsInferParseYoloCuda", "deepstream-yolo"},
        {"NvDsInferParseCustomYoloV4", "boxes-scores"},  {"NvDsInferParseCustomBatchedNMSTLT", "tao"},
        {"NvDsInferParseCustomEfficientNMS", "trtyolo"}, {"NvDsInferParseCustomDDETRTAO", "deformable-detr"},
        {"NvDsInferParseCustomResnet", "tao-detectnet"}};
    if (const auto known = heads.find(parser->word()); known != heads.end()) return head(known->second);
    parser->decline("no library is loaded, so the model's own head decodes its outputs, or the one that --head names");
    return "";
  }

  /// A detector has a label on each line, and a classifier all on one, between semicolons.
  static std::vector<std::string> labels_in(const Node& key) {
    const std::string text = read_lines(key.path());
    std::vector<std::string> labels;
    for (const std::string_view line : service::split(text, '\n'))
      for (const std::string_view label : service::split(line.starts_with("# ") ? "" : line, ';'))
        if (!trimmed(label).empty()) labels.emplace_back(trimmed(label));
    return labels;
  }

  std::string label_line() const {
    const Node* file = find("labelfile-path");
    if (file == nullptr) return "";
    if (std::error_code absent; !exists(file->path(), absent))
      file->refuse(fmt::format("there is no file {}; mend the path, or remove the key", file->path().string()));
    const std::vector<std::string> labels = labels_in(*file);
    if (const Node* count = find("num-detected-classes"); count != nullptr && count->integer() != std::ssize(labels))
      count->decline(fmt::format("the model tells how many classes it has, and there are {} labels", labels.size()));
    return fmt::format("labels: {}\n", yaml_list(labels));
  }

  static std::optional<float> threshold_in(const Node& group) {
    std::optional<float> threshold;
    // People write a little over 1 to turn a class off.
    group.read("threshold", threshold, Range{});
    group.read("pre-cluster-threshold", threshold, Range{});
    return threshold ? std::optional(std::min(*threshold, 1.0F)) : std::nullopt;
  }

  void read_thresholds(RunOptions& run) const {
    const Node& all = root_.group("class-attrs-all");
    float after = 0;
    all.read("post-cluster-threshold", after, kFraction);
    run.conf = std::max(threshold_in(all).value_or(0.2F), after);
    run.iou = 0.3F;
    all.read("nms-iou-threshold", run.iou, kFraction);
    constexpr int kNms = 2;
    constexpr int kNone = 4;
    const int mode = integer("cluster-mode", kNms, {0, kNone});
    if (mode == kNone) run.iou = 1;
    if (mode != kNms && mode != kNone) find("cluster-mode")->decline("boxes are merged by NMS, as with 2");
  }

  const Node& root_;
  const Node& property_;
  const Node& overriding_;
  int network_type_ = 0;
};

}  // namespace

std::vector<std::string> classes_of(const Node* node) {
  if (node == nullptr) return {};
  std::vector<std::string> numbers;
  for (const Node& part : node->parts()) {
    if (part.integer({-1}) < 0) return {};
    numbers.push_back(std::to_string(part.integer()));
  }
  return numbers;
}

void read_first_model(const Node& root, const Node& overriding, const std::string& model, Settings& settings) {
  const Nvinfer file(root, overriding);
  settings.model = file.model(model);
  settings.filter = file.filter();
  settings.skip = file.integer("interval", 0, kSkip);
  settings.batch = file.integer("batch-size", 0, kBatch);
  settings.tracking.low_score = 1;  // Nothing under the file's thresholds is seen.
}

SecondModelSettings read_second_model(const Node& root, const Node& overriding) {
  const Nvinfer file(root, overriding);
  return {.model = file.model(""),
          .classes = classes_of(file.find("operate-on-class-ids")),
          .skip = file.integer("secondary-reinfer-interval", 0),
          .min_size = {file.integer("input-object-min-width", 0), file.integer("input-object-min-height", 0)}};
}

Config read_nvinfer(const Node& root, const ConfigOverrides& overrides) {
  Config config;
  if (root.group("property").find("config-width") != nullptr)
    root.refuse("it is an nvdsanalytics file; give the deepstream-app file that names it under [nvds-analytics]");
  read_first_model(root, {}, overrides.model, config.settings);
  override_sources(overrides, config.settings.sources);
  root.name_unused(config.notes);
  return config;
}

}  // namespace lobula::stream::config
