#include "json.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace lobula::cli {
namespace {

using Json = nlohmann::ordered_json;

/// File names and labels need not be UTF-8.
std::string line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

double rounded(double value, int decimals) {
  const double unit = std::pow(10, decimals);
  return std::round(value * unit) / unit;
}

Json rounded(std::span<const float> values, int decimals) {
  Json list = Json::array();
  for (const float value : values) list.push_back(rounded(value, decimals));
  return list;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json tensor_json(const TensorInfo& tensor) {
  return {{"name", tensor.name}, {"type", to_string(tensor.type)}, {"shape", tensor.shape}};
}

Json tensors_json(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) list.push_back(tensor_json(tensor));
  return list;
}

Json head_json(const HeadInfo& head) {
  const Preprocessing& pre = head.preprocessing;
  const Json preprocessing{{"resize", to_string(pre.resize)},
                           {"color", pre.bgr ? "bgr" : "rgb"},
                           {"fill", pre.fill},
                           {"mean", rounded(pre.mean, 4)},
                           {"scale", rounded(pre.scale, 9)}};
  return {{"name", head.name},
          {"preprocessing", preprocessing},
          {"conf", rounded(head.conf, 4)},
          {"iou", rounded(head.iou, 4)},
          {"classes", head.classes},
          {"candidates", head.candidates},
          {"max_detections", head.max_detections}};
}

}  // namespace

std::string to_json(const std::filesystem::path& picture, const Result& result) {
  Json results = Json::array();
  for (const Detection& detection : result.detections)
    results.push_back({{"class_id", detection.class_id},
                       {"name", detection.name},
                       {"score", rounded(detection.score, 4)},
                       {"box", rounded(detection.box, 2)}});
  return line({{"image", picture.filename().string()},
               {"path", picture.string()},
               {"width", result.width},
               {"height", result.height},
               {"results", results},
               {"truncated", result.truncated}});
}

std::string to_json(const Model& model, const Benchmark& benchmark) {
  Json json{{"model", model.description().source},
            {"device", model.device().id},
            {"device_name", model.device().name},
            {"precision", to_string(model.device().precision)},
            {"batch", benchmark.batch},
            {"scope", to_string(benchmark.scope)},
            {"includes", benchmark.includes},
            {"runs", benchmark.runs},
            {"min_ms", rounded(benchmark.min_ms, 6)},
            {"median_ms", rounded(benchmark.median_ms, 6)},
            {"p99_ms", rounded(benchmark.p99_ms, 6)},
            {"images_per_s", rounded(benchmark.images_per_s, 3)}};
  for (const Benchmark::Step& step : benchmark.steps)
    json["profile"].push_back({{"name", step.name}, {"kernel", step.kernel}, {"ms", rounded(step.ms, 6)}});
  return line(json);
}

std::string to_json(const Description& description) {
  const std::optional<Size>& size = description.size;
  return line({{"model", description.source},
               {"task", text_or_null(description.task)},
               {"size", size ? Json{{"width", size->width}, {"height", size->height}} : Json()},
               {"head", description.head ? head_json(*description.head) : Json()},
               {"why_no_head", text_or_null(description.why_no_head)},
               {"inputs", tensors_json(description.inputs)},
               {"outputs", tensors_json(description.outputs)},
               {"parameters", description.parameters},
               {"operators", description.operators},
               {"labels", description.labels},
               {"metadata", description.metadata}});
}

std::string to_json(const TensorInfo& output, const std::filesystem::path& file) {
  Json json = tensor_json(output);
  json["path"] = file.string();
  return line(json);
}

}  // namespace lobula::cli
