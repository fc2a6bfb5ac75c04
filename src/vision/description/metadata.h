// What a model says of itself, in the keys that Ultralytics writes, and what a labels file adds.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lobula/options.h"

namespace lobula {

/// Any key may be missing.
struct Metadata {
  std::string task;
  std::string head;
  std::vector<std::string> labels;
  std::optional<Size> size;
  int stride = 0;              ///< The largest, which the input's sides must be multiples of.
  bool selects_boxes = false;  ///< The network picks its own best boxes: an end-to-end or nms=True export.
  std::string problem;         ///< What is wrong with a value that could not be read, and that was left out.
};

/// Leaves out the values that `options` override, so that an option mends a bad one.
Metadata read_metadata(const std::map<std::string, std::string>& values, const ModelOptions& options);

/// One label on each line. A byte order mark, blank lines and space around a label do not count.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace lobula
