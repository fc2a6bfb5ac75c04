// Labelled pictures, and the files that they come from. Faults in a file throw InputError, naming the place.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/eval/pixel_set.h"
#include "lobula/description.h"

namespace lobula::eval {

/// A label or a result, in pixels of its picture.
struct Object {
  std::size_t category = 0;                  ///< Its place in Labels::categories.
  std::optional<std::array<double, 4>> box;  ///< Left, top, width and height. Every label has one.
  double area = 0;                           ///< Decides whether it is small, medium or large.
  std::optional<PixelSet> mask;
  std::vector<double> keypoints;  ///< The x, y and visibility of each.
  bool crowd = false;             ///< Any number of results may match it, and none counts.
  double score = 0;
};

using Objects = std::vector<Object>;

struct Labels {
  struct Category {
    std::int64_t id = 0;
    std::string name;
  };
  struct Picture {
    std::string id;  ///< As JSON: a number, or a quoted name.
    std::string file;
    Size size;  ///< 0x0 if the labels do not state it.
    Objects objects;
  };

  std::vector<Category> categories;  ///< By ascending id.
  std::vector<Picture> pictures;     ///< Likewise.
};

Labels read_coco_labels(const std::filesystem::path& path);
/// For each of the labels' pictures. Results of other categories are left out.
std::vector<Objects> read_coco_results(const std::filesystem::path& path, const Labels& labels);
/// One member of a results file's array. `mask_counts` is in COCO's compressed text, or "".
std::string coco_result(const Object& result, const std::string& mask_counts, const Labels::Picture& picture,
                        const Labels& labels);

/// The pictures under `images`, and the model's classes, of which there must be a known number. A YOLO label is in
/// fractions of its picture, so objects are left for read_yolo_objects().
Labels list_yolo_pictures(const std::filesystem::path& images, const std::filesystem::path& folder,
                          const Description& model);
/// None if the picture has no file in the folder.
Objects read_yolo_objects(const std::filesystem::path& folder, const Labels::Picture& picture,
                          const Description& model);

}  // namespace lobula::eval
