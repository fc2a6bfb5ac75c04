// Reads a configuration file: Lobula's YAML, DeepStream's nvinfer or deepstream-app file, or MaskCam's.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "stream/settings.h"

namespace lobula::stream {

/// What the command line gives in place of the file's own. Other settings depend on these.
struct ConfigOverrides {
  std::string model;                 ///< "" for the file's.
  std::vector<std::string> sources;  ///< Addresses. Empty for the file's.
  bool live = false;                 ///< A video file stands for a camera.
};

struct Config {
  Settings settings;               ///< It has a model. It may have no source.
  std::vector<std::string> notes;  ///< To be shown, a line each: what the file asks for and does not get.
};

/// By its content. False for a model, a model's description, a video, and a file that cannot be read.
bool is_config_file(const std::filesystem::path& path);

/// If the file has a configuration file's extension and cannot be parsed, throws InputError with the cause.
void refuse_unreadable_config(const std::filesystem::path& path);

/// Throws InputError, with the file's name and the line, for what is wrong in it. MaskCam's variables apply.
Config read_config(const std::filesystem::path& path, const ConfigOverrides& overrides = {});

}  // namespace lobula::stream
