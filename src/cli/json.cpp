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

Json layers_json(const std::vector<Verification::Layer>& layers) {
  Json list = Json::array();
  for (const Verification::Layer& layer : layers)
    list.push_back({{"name", layer.name},
                    {"last", text_or_null(layer.last)},
                    {"shape", layer.shape},
                    {"error", layer.error},
                    {"largest_difference", layer.largest_difference},
                    {"largest_value", layer.largest_value},
                    {"drifts", layer.drifts}});
  return list;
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

Json results_json(const Result& result) {
  Json results = Json::array();
  for (const Detection& detection : result.detections) results.push_back(detection_json(detection, result));
  for (const ClassScore& best : result.classes) results.push_back(class_json(best, result));
  if (!result.matte.empty()) results.push_back(matte_json(result));
  return results;
}

}  // namespace

std::vector<std::string> each_to_json(const Result& result) {
  std::vector<std::string> each;
  for (const Json& one : results_json(result)) each.push_back(line(one));
  return each;
}

std::string to_json(const std::filesystem::path& picture, const Result& result) {
  return line({{"image", picture.filename().string()},
               {"path", picture.string()},
               {"width", result.width},
               {"height", result.height},
               {"results", results_json(result)},
               {"truncated", result.truncated}});
}

std::string to_json(const std::filesystem::path& engine, const BuildReport& report) {
  Json json{{"path", engine.string()},
            {"bytes", report.bytes},
            {"device", report.device.id},
            {"kernels", Json::array()},
            {"tuning", Json::array()}};
  const PrecisionReport& precisions = report.precisions;
  const auto if_known = [](std::optional<double> number) { return number ? Json(rounded(*number, 6)) : Json(); };
  json["precisions"] = {{"scales", precisions.scales},
                        {"int8_layers", precisions.int8_layers},
                        {"int8_share", if_known(precisions.int8_share)},
                        {"kept", precisions.kept},
                        {"fp32", precisions.fp32},
                        {"loss", if_known(precisions.loss)},
                        {"samples", precisions.samples},
                        {"objects", precisions.objects},
                        {"objects_lost", precisions.objects_lost}};
  for (const BuildReport::Kernels& kernels : report.kernels)
    json["kernels"].push_back({{"target", kernels.target}, {"count", kernels.count}, {"bytes", kernels.bytes}});
  for (const BuildReport::Tuning& tuning : report.tuning)
    json["tuning"].push_back({{"gpu", tuning.gpu}, {"steps", tuning.steps}});
  return line(json);
}

std::string to_openpose_json(const Result& result) {
  Json people = Json::array();
  for (const Detection& found : result.detections) {
    Json person{{"person_id", Json::array({-1})}};
    for (const char* axes : {"2d", "3d"})
      for (const char* part : {"pose", "face", "hand_left", "hand_right"})
        person[std::string(part) + "_keypoints_" + axes] = Json::array();
    for (const Keypoint& point : found.keypoints)
      for (const double value : {rounded(point.x, 3), rounded(point.y, 3), rounded(point.score.value_or(1), 6)})
        person["pose_keypoints_2d"].push_back(value);
    people.push_back(std::move(person));
  }
  return line({{"version", 1.3}, {"people", people}});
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
  if (benchmark.upload_ms > 0) json["upload_ms"] = rounded(benchmark.upload_ms, 6);
  for (const Benchmark::Step& step : benchmark.steps)
    json["profile"].push_back({{"name", step.name},
                               {"kernel", step.kernel},
                               {"ms", rounded(step.ms, 6)},
                               {"operations", step.operations},
                               {"bytes", step.bytes},
                               {"roofline", rounded(step.roofline, 4)},
                               {"bound", step.memory_bound ? "memory" : "compute"}});
  if (const Benchmark::Peaks& peaks = benchmark.peaks; peaks.bytes > 0)
    json["peaks"] = {{"operations_per_s", peaks.operations}, {"bytes_per_s", peaks.bytes}, {"origin", peaks.origin}};
  return line(json);
}

std::string to_json(const Verification& report, const std::vector<std::filesystem::path>& pictures) {
  const Verification::Tolerances& allowed = report.tolerances;
  Json json{
      {"passed", report.passed},
      {"device", report.device.id},
      {"precision", to_string(report.device.precision)},
      {"tolerances",
       {{"layer", allowed.layer}, {"pixels", allowed.pixels}, {"score", allowed.score}, {"overlap", allowed.overlap}}},
      {"first_drift", report.first_drift ? Json(report.layers[*report.first_drift].name) : Json()},
      {"other_choice", text_or_null(report.other_choice)},
      {"pictures", Json::array()},
      {"outputs", layers_json(report.outputs)},
      {"layers", layers_json(report.layers)}};
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    const Verification::Agreement& found = report.pictures[i];
    json["pictures"].push_back({{"path", pictures[i].string()},
                                {"agrees", found.agrees},
                                {"matched", found.matched},
                                {"borderline", found.borderline},
                                {"missing", found.missing},
                                {"extra", found.extra},
                                {"pixels", found.pixels},
                                {"score", found.score},
                                {"overlap", found.overlap}});
  }
  return line(json);
}

std::string to_json(const Evaluation& evaluation) {
  const Accuracy& own = evaluation.accuracies.back();
  Json json{{"mAP50_95", rounded(own.map50_95, 6)}, {"mAP50", rounded(own.map50, 6)}, {"measure", own.measure},
            {"pictures", evaluation.pictures},      {"labels", evaluation.objects},   {"results", evaluation.results}};
  if (const auto& device = evaluation.device)
    json.update({{"model", evaluation.model}, {"device", device->id}, {"precision", to_string(device->precision)}});
  for (const Accuracy& accuracy : evaluation.accuracies) {
    Json& figures = json[accuracy.measure];
    for (const auto& [name, value] : accuracy.figures) figures[name] = value ? Json(rounded(*value, 6)) : Json();
    for (const Accuracy::Class& one : accuracy.classes)
      figures["classes"].push_back({{"name", one.name},
                                    {"labels", one.objects},
                                    {"AP", rounded(one.map50_95, 6)},
                                    {"AP50", rounded(one.map50, 6)}});
  }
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
