#include "json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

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

void add_mask(Json& json, const Mask& mask, const Result& result) {
  json["mask_area"] = mask.area();
  json["mask_rle"] = {{"size", {result.height, result.width}}, {"counts", mask.coco_rle(result.width, result.height)}};
}

/// The pixels of a per-pixel map that pass a test.
template <class Map, class Test>
Mask mask_where(const Map& map, const Result& result, Test test) {
  Mask mask{0, 0, result.width, result.height, std::vector<std::uint8_t>(map.size())};
  std::ranges::transform(map, mask.pixels.begin(), test);
  return mask;
}

Json class_json(const ClassScore& best, const Result& result) {
  Json json{{"class_id", best.class_id}, {"name", best.name}, {"score", rounded(best.score, 4)}};
  if (!result.class_map.empty())
    add_mask(json, mask_where(result.class_map, result, [&](std::int32_t id) { return id == best.class_id; }), result);
  return json;
}

Json matte_json(const Result& result) {
  const double opacity = std::reduce(result.matte.begin(), result.matte.end(), 0.0);
  Json json{{"class_id", 0}, {"name", "foreground"}, {"score", rounded(opacity / result.matte.size(), 4)}};
  add_mask(json, mask_where(result.matte, result, [](float alpha) { return alpha > 0.5F; }), result);
  return json;
}

Json detection_json(const Detection& found, const Result& result) {
  Json json{{"class_id", found.class_id},
            {"name", found.name},
            {"score", rounded(found.score, 4)},
            {"box", rounded(found.box, 2)}};
  for (const Keypoint& point : found.keypoints) {
    json["keypoints"].push_back(rounded(std::array{point.x, point.y}, 2));
    if (point.score) json["keypoints"].back().push_back(rounded(*point.score, 4));
  }
  if (const std::optional<OrientedBox>& box = found.xywhr) {
    json["xywhr"] = rounded(std::array{box->x, box->y, box->width, box->height}, 2);
    json["xywhr"].push_back(std::floor(box->angle * 1e4) / 1e4);  // Rounding up could leave the range.
  }
  if (found.mask) add_mask(json, *found.mask, result);
  return json;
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
          {"keypoints", head.keypoints},
          {"candidates", head.candidates},
          {"max_detections", head.max_detections}};
}

}  // namespace

std::string to_json(const std::filesystem::path& picture, const Result& result) {
  Json results = Json::array();
  for (const Detection& detection : result.detections) results.push_back(detection_json(detection, result));
  for (const ClassScore& best : result.classes) results.push_back(class_json(best, result));
  if (!result.matte.empty()) results.push_back(matte_json(result));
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
               {"fitting_heads", description.fitting_heads},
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
