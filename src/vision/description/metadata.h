// What a model says of itself: in the keys that Ultralytics writes, and in Lobula's own, which override those.
// Importers, YAML descriptions and options all speak through Lobula's keys, so the metadata is all there is to store.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lobula/description.h"

namespace lobula {

using MetadataValues = std::map<std::string, std::string>;

/// Lobula's keys are this and the name of a setting, such as "lobula.resize". Values are Python literals.
constexpr std::string_view kSettingPrefix = "lobula.";

/// Any key may be missing.
struct Metadata {
  MetadataValues values;  ///< All of it, for a head that has keys of its own.
  std::string task;
  std::string head;
  std::vector<std::string> labels;
  std::optional<Size> size;
  bool size_is_chosen = false;  ///< By the user, not by the exporter.
  int stride = 0;               ///< The largest, which the input's sides must be multiples of.
  int keypoints = 0;
  int keypoint_values = 0;                  ///< 2 for x and y; 3 with a score.
  std::vector<std::vector<float>> anchors;  ///< For each grid from the finest, widths and heights in turn, in pixels.
  bool selects_boxes = false;               ///< The network picks its own best boxes: an end-to-end or nms=True export.
  int min_face = 20;                        ///< The side of the smallest face that MTCNN looks for, in pixels.

  // These replace the head's own.
  std::optional<Preprocessing::Resize> resize;
  std::optional<Padding> padding;
  std::optional<bool> centred;
  std::optional<float> crop_fraction;
  std::optional<bool> bgr;
  std::optional<std::uint8_t> fill;
  std::optional<std::array<float, 3>> mean;
  std::optional<std::array<float, 3>> deviation;
  std::optional<float> conf;
  std::optional<float> iou;
  std::optional<std::int64_t> max_detections;

  std::string problem;  ///< What is wrong with a value that could not be read, and that was left out.
};

/// Writes the options that describe a model (head, labels, size, padding) into its metadata.
void fold_options(MetadataValues& values, const ModelOptions& options);

/// Folds in the options first, so that an option mends a bad value.
Metadata read_metadata(MetadataValues values, const ModelOptions& options);

/// One label on each line, or the `names` of a dataset's YAML file.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace lobula
