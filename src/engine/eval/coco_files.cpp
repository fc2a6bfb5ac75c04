#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "engine/eval/labels.h"

namespace lobula::eval {
namespace {

using Json = nlohmann::json;

Json parse(const std::filesystem::path& path) {
  try {
    return Json::parse(read_file(path, limits::kAnnotationFileBytes));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail<InputError>("{}: is not JSON in UTF-8: {:.200}; for YOLO text labels, give their folder with --yolo",
                     path.string(), message.substr(message.find(']') + 2));
  }
}

/// Null if there is none.
const Json* optional_member(const Json& json, const char* key) {
  const auto found = json.find(key);
  return found == json.end() || found->is_null() || (found->is_array() && found->empty()) ? nullptr : &*found;
}

const Json& member(const Json& json, const char* key) {
  if (!json.contains(key)) fail<InputError>("it has no \"{}\"", key);
  return json.at(key);
}

double number(const Json& json, const char* key) {
  if (!member(json, key).is_number()) fail<InputError>("its \"{}\" is not a number", key);
  return json.at(key).get<double>();
}

std::int64_t whole_number(const Json& json, const char* key) {
  const double value = number(json, key);
  if (value != std::floor(value) || std::abs(value) > 1e15) fail<InputError>("its \"{}\" is not a whole number", key);
  return static_cast<std::int64_t>(value);
}

std::string text(const Json& json, const char* key) {
  if (!member(json, key).is_string()) fail<InputError>("its \"{}\" is not a text", key);
  return json.at(key).get<std::string>();
}

std::vector<double> numbers(const Json& list, const char* what) {
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_number))
    fail<InputError>("its \"{}\" is not a list of numbers", what);
  return list.get<std::vector<double>>();
}

std::string id_of(const Json& json, const char* key) {
  if (!member(json, key).is_number() && !json.at(key).is_string())
    fail<InputError>("its \"{}\" is neither a number nor a text", key);
  return json.at(key).dump();
}

template <class Read>
void for_each(const std::filesystem::path& path, const Json& list, std::string_view noun, Read read) {
  for (std::size_t i = 0; i < list.size(); ++i) {
    try {
      read(list[i]);
    } catch (const InputError& error) {
      fail<InputError>("{}: {} {} of {}: {}; mend the file", path.string(), noun, i + 1, list.size(), error.what());
    }
  }
}

PixelSet read_mask(const Json& json, Size picture) {
  if (picture == Size{}) fail<InputError>("it has a mask, but its image has no width and height");
  PixelSet mask;
  if (json.is_array()) {
    for (const Json& polygon : json) mask.add(PixelSet::from_polygon(numbers(polygon, "segmentation"), picture));
    return mask;
  }
  if (numbers(member(json, "size"), "size") != std::vector<double>{1.0 * picture.height, 1.0 * picture.width})
    fail<InputError>("its mask's size is not [{}, {}], as its image's is", picture.height, picture.width);
  if (member(json, "counts").is_string()) return PixelSet::from_text(text(json, "counts"), picture);
  std::vector<std::int64_t> runs;
  for (const double run : numbers(json.at("counts"), "counts"))
    runs.push_back(static_cast<std::int64_t>(std::clamp(run, -1.0, 1e15)));
  return PixelSet::from_runs(runs, picture);
}

/// What labels and results have in common.
Object read_shapes(const Json& json, Size picture) {
  Object object;
  if (const Json* points = optional_member(json, "keypoints")) {
    const std::vector<double>& values = object.keypoints = numbers(*points, "keypoints");
    if (values.size() % 3 != 0) fail<InputError>("its {} keypoint numbers are not in threes", values.size());
    std::array<std::vector<double>, 3> columns;
    for (std::size_t i = 0; i < values.size(); ++i) columns.at(i % 3).push_back(values[i]);
    object.area = (std::ranges::max(columns[0]) - std::ranges::min(columns[0])) *
                  (std::ranges::max(columns[1]) - std::ranges::min(columns[1]));
  }
  if (const Json* mask = optional_member(json, "segmentation")) {
    object.mask = read_mask(*mask, picture);
    object.area = static_cast<double>(object.mask->area());
  }
  if (const Json* box = optional_member(json, "bbox")) {
    const std::vector<double> sides = numbers(*box, "bbox");
    if (sides.size() != 4) fail<InputError>("its \"bbox\" has {} numbers, not left, top, width, height", sides.size());
    object.box = {sides[0], sides[1], sides[2], sides[3]};
    object.area = sides[2] * sides[3];
  }
  return object;
}

/// Finds pictures and categories by their ids.
class Index {
 public:
  explicit Index(const Labels& labels) {
    for (std::size_t i = 0; i < labels.pictures.size(); ++i) pictures_[labels.pictures[i].id] = i;
    for (std::size_t i = 0; i < labels.categories.size(); ++i) categories_[labels.categories[i].id] = i;
  }

  std::size_t picture_of(const Json& object) const {
    const std::string id = id_of(object, "image_id");
    if (!pictures_.contains(id)) fail<InputError>("its image_id {:.60} is not among the labels' images", id);
    return pictures_.at(id);
  }
  std::optional<std::size_t> category_of(const Json& object) const {
    const auto found = categories_.find(whole_number(object, "category_id"));
    return found == categories_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::map<std::string, std::size_t> pictures_;
  std::map<std::int64_t, std::size_t> categories_;
};

Labels::Picture read_image(const Json& image) {
  Labels::Picture picture{id_of(image, "id"), image.contains("file_name") ? text(image, "file_name") : ""};
  if (optional_member(image, "width") == nullptr) return picture;
  const double width = number(image, "width");
  const double height = number(image, "height");
  if (width < 1 || height < 1 || width * height > limits::kPicturePixels)
    fail<InputError>("its size of {}x{} is empty, or over the limit of {} pixels", width, height,
                     limits::kPicturePixels);
  picture.size = {static_cast<int>(width), static_cast<int>(height)};
  return picture;
}

}  // namespace

Labels read_coco_labels(const std::filesystem::path& path) {
  const Json json = parse(path);
  for (const char* key : {"images", "annotations", "categories"})
    if (optional_member(json, key) == nullptr || !json.at(key).is_array())
      fail<InputError>("{}: it has no \"{}\"; give COCO labels, such as instances_val2017.json", path.string(), key);

  Labels labels;
  std::map<std::int64_t, std::string> categories;
  for_each(path, json["categories"], "category", [&](const Json& category) {
    if (!categories.emplace(whole_number(category, "id"), text(category, "name")).second)
      fail<InputError>("an earlier one has its id");
  });
  for (const auto& [id, name] : categories) labels.categories.push_back({id, name});
  // The order of pictures decides between results of equal score.
  std::map<Json, Labels::Picture> pictures;
  for_each(path, json["images"], "image", [&](const Json& image) {
    Labels::Picture picture = read_image(image);
    if (!pictures.emplace(image["id"], std::move(picture)).second) fail<InputError>("an earlier one has its id");
  });
  for (auto& [id, picture] : pictures) labels.pictures.push_back(std::move(picture));

  const Index index(labels);
  for_each(path, json["annotations"], "annotation", [&](const Json& annotation) {
    Labels::Picture& picture = labels.pictures[index.picture_of(annotation)];
    const std::optional<std::size_t> category = index.category_of(annotation);
    if (!category) fail<InputError>("its category_id is not among the categories");
    Object& object = picture.objects.emplace_back(read_shapes(annotation, picture.size));
    if (!object.box) fail<InputError>("it has no \"bbox\"");
    object.category = *category;
    if (optional_member(annotation, "area") != nullptr) object.area = number(annotation, "area");
    const Json* crowd = optional_member(annotation, "iscrowd");
    object.crowd = crowd != nullptr && (crowd->is_boolean() ? crowd->get<bool>() : number(annotation, "iscrowd") != 0);
  });
  return labels;
}

std::vector<Objects> read_coco_results(const std::filesystem::path& path, const Labels& labels) {
  const Json json = parse(path);
  if (!json.is_array())
    fail<InputError>("{}: is not in COCO's results format: a list of objects with image_id, category_id and score",
                     path.string());
  const Index index(labels);
  std::vector<Objects> results(labels.pictures.size());
  for_each(path, json, "result", [&](const Json& result) {
    const std::size_t picture = index.picture_of(result);
    const std::optional<std::size_t> category = index.category_of(result);
    if (!category) return;
    Object& object = results[picture].emplace_back(read_shapes(result, labels.pictures[picture].size));
    if (!object.box && !object.mask && object.keypoints.empty())
      fail<InputError>("it has no \"bbox\", \"segmentation\" or \"keypoints\"");
    object.category = *category;
    object.score = number(result, "score");
  });
  return results;
}

std::string coco_result(const Object& result, const std::string& mask_counts, const Labels::Picture& picture,
                        const Labels& labels) {
  Json json{
      {"category_id", labels.categories[result.category].id}, {"bbox", result.box.value()}, {"score", result.score}};
  if (!result.keypoints.empty()) json["keypoints"] = result.keypoints;
  if (!mask_counts.empty())
    json["segmentation"] = {{"size", {picture.size.height, picture.size.width}}, {"counts", mask_counts}};
  return fmt::format("{{\"image_id\":{},{}", picture.id, json.dump().substr(1));
}

}  // namespace lobula::eval
