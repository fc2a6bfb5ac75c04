// Keys of a model's metadata that Lobula sets for one load, and that no description can give.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <map>
#include <string>

namespace lobula {

/// The file that the labels were read from, if they were.
constexpr const char* kLabelsFileKey = "lobula.labels_file";
/// If present, each class of a box competes in NMS, and not only its best.
constexpr const char* kMultiLabelKey = "lobula.multi_label";

/// Such as "coco.txt has 79 labels".
inline std::string count_labels(const std::map<std::string, std::string>& metadata, std::size_t labels) {
  const auto file = metadata.find(kLabelsFileKey);
  const bool one = labels == 1;
  return fmt::format("{} {} label{}",
                     file != metadata.end() ? file->second + " has"
                     : one                  ? "there is"
                                            : "there are",
                     labels, one ? "" : "s");
}

}  // namespace lobula
