#pragma once

#include <array>
#include <string>
#include <vector>

namespace lobula {

/// One object.
struct Detection {
  int class_id = 0;
  std::string name;  ///< The class's label, or its number where the model has no labels.
  float score = 0;
  std::array<float, 4> box{};  ///< Left, top, right and bottom, in pixels of the picture and within it.

  bool operator==(const Detection&) const = default;
};

/// What a model found in one picture.
struct Result {
  int width = 0;  ///< Of the picture.
  int height = 0;
  std::vector<Detection> detections;  ///< The best first.
  bool truncated = false;             ///< More objects passed the thresholds than the model has room to report.

  bool operator==(const Result&) const = default;
};

}  // namespace lobula
