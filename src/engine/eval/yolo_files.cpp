#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "engine/eval/labels.h"
#include "lobula/picture.h"

namespace lobula::eval {
namespace {

namespace fs = std::filesystem;

/// The part of its box that a person fills, by which Ultralytics scales the distances between keypoints.
constexpr double kFilledPart = 0.53;
/// Labelling tools let shapes stray a little over the edge. Further out, the numbers are pixels.
constexpr double kStray = 0.5;

/// Empty if the picture has none.
fs::path label_file(const fs::path& folder, const std::string& picture) {
  for (const char* extension : {".txt", ".TXT"}) {
    fs::path path = (folder / picture).replace_extension(extension);
    if (std::error_code absent; exists(path, absent)) return path;
  }
  return {};
}

std::vector<double> parse_row(std::string row) {
  std::ranges::replace(row, ',', ' ');
  std::vector<double> values;
  std::istringstream words(row.substr(0, row.find('#')));
  for (std::string word; words >> word;) {
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, values.emplace_back());
    if (stop != end || error != std::errc{} || !std::isfinite(values.back()))
      fail<InputError>("'{:.40}' is not a number", word);
  }
  return values;
}

double to_pixels(double fraction, int side) {
  if (fraction < -kStray || fraction > 1 + kStray)
    fail<InputError>("{} is not a fraction of the picture's side, from 0 to 1", fraction);
  return fraction * side;
}

Object box_object(std::span<const double> row, Size size) {
  const double width = to_pixels(row[2], size.width);
  const double height = to_pixels(row[3], size.height);
  if (width < 0 || height < 0) fail<InputError>("the box's width or height is negative");
  return {
      .box = {{to_pixels(row[0], size.width) - width / 2, to_pixels(row[1], size.height) - height / 2, width, height}},
      .area = width * height};
}

Object pose_object(std::span<const double> row, std::size_t values_each, Size size) {
  Object object = box_object(row, size);
  object.area *= kFilledPart;
  for (std::size_t i = 4; i < row.size(); i += values_each) {
    // With no visibility, a point that was not labelled is at the origin or before it.
    const double visibility = values_each == 3 ? row[i + 2] : (row[i] > 0 || row[i + 1] > 0 ? 2 : 0);
    object.keypoints.insert(object.keypoints.end(),
                            {visibility > 0 ? to_pixels(row[i], size.width) : 0,
                             visibility > 0 ? to_pixels(row[i + 1], size.height) : 0, visibility});
  }
  return object;
}

Object polygon_object(std::span<const double> row, Size size) {
  std::vector<double> corners;
  std::array<std::vector<double>, 2> axes;
  for (std::size_t i = 0; i < row.size(); ++i)
    corners.push_back(axes.at(i % 2).emplace_back(to_pixels(row[i], i % 2 == 0 ? size.width : size.height)));
  const auto [left, right] = std::ranges::minmax(axes[0]);
  const auto [top, bottom] = std::ranges::minmax(axes[1]);
  const PixelSet mask = PixelSet::from_polygon(corners, size);
  return {.box = {{left, top, right - left, bottom - top}}, .area = static_cast<double>(mask.area()), .mask = mask};
}

Object read_object(std::span<const double> row, Size size, const HeadInfo& head) {
  if (row[0] != std::floor(row[0]) || row[0] < 0 || row[0] >= static_cast<double>(head.classes))
    fail<InputError>("the class {} is not one of the model's, which go from 0 to {}", row[0], head.classes - 1);
  const std::span shape = row.subspan(1);
  const auto points = static_cast<std::size_t>(head.keypoints);
  Object object;
  if (shape.size() == 4) {
    object = box_object(shape, size);
  } else if (points > 0 && (shape.size() == 4 + 2 * points || shape.size() == 4 + 3 * points)) {
    object = pose_object(shape, (shape.size() - 4) / points, size);
  } else if (points == 0 && shape.size() >= 6 && shape.size() % 2 == 0) {
    object = polygon_object(shape, size);
  } else {
    fail<InputError>("it has {} numbers, where a class is followed by a box's centre, width and height, {}", row.size(),
                     points > 0 ? fmt::format("and then by the model's {} keypoints", points) : "or by a polygon");
  }
  object.category = static_cast<std::size_t>(row[0]);
  return object;
}

/// As YOLO's tools name a picture in COCO's results: by its stem, as a number if it is one.
std::string id_of(const fs::path& file) {
  std::string stem = file.stem();
  std::uint64_t number = 0;
  const char* end = stem.data() + stem.size();
  if (const auto [stop, error] = std::from_chars(stem.data(), end, number); stop == end && error == std::errc{})
    return std::to_string(number);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; }, '_');
  return '"' + stem + '"';
}

}  // namespace

Labels list_yolo_pictures(const fs::path& images, const fs::path& folder, const Description& model) {
  Labels labels;
  const std::int64_t classes = model.head.value().classes;
  if (classes == 0) fail<InputError>("{} does not say how many classes it has; give --labels", model.source);
  for (std::int64_t i = 0; i < classes; ++i)
    labels.categories.push_back({i, i < std::ssize(model.labels) ? model.labels[i] : std::to_string(i)});

  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(images, fs::directory_options::skip_permission_denied)) {
    const fs::path& path = entry.path();
    if (has_picture_extension(path) && !path.filename().string().starts_with('.'))
      labels.pictures.push_back({id_of(path), path.lexically_relative(images)});
  }
  if (labels.pictures.empty())
    fail<FileError>("{}: the folder has no .jpg, .jpeg, .png or .webp file", images.string());
  std::ranges::sort(labels.pictures, {}, &Labels::Picture::file);
  if (std::ranges::all_of(labels.pictures,
                          [&](const auto& picture) { return label_file(folder, picture.file).empty(); }))
    fail<FileError>("{}: it has labels for none of the pictures, such as {}; check the folder", folder.string(),
                    fs::path(labels.pictures[0].file).replace_extension(".txt").string());
  return labels;
}

Objects read_yolo_objects(const fs::path& folder, const Labels::Picture& picture, const Description& model) {
  const fs::path path = label_file(folder, picture.file);
  if (path.empty()) return {};
  std::string content = read_file(path, limits::kLabelFileBytes);
  if (content.find('\0') != std::string::npos)
    fail<InputError>("{}: this is not UTF-8 text; save the labels as UTF-8", path.string());
  content = without_byte_order_mark(content);
  if (content.find('\n') == std::string::npos) std::ranges::replace(content, '\r', '\n');

  Objects objects;
  std::istringstream lines(content);
  int number = 0;
  for (std::string line; ++number, std::getline(lines, line);) {
    try {
      if (const std::vector<double> row = parse_row(line); !row.empty())
        objects.push_back(read_object(row, picture.size, model.head.value()));
    } catch (const InputError& error) {
      fail<InputError>("{}, line {}: {}; mend the file", path.string(), number, error.what());
    }
  }
  return objects;
}

}  // namespace lobula::eval
