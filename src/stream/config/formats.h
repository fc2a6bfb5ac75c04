// The reader of each kind of file, and what they share.
#pragma once

#include <string>
#include <vector>

#include "stream/config/config.h"
#include "stream/config/node.h"

namespace lobula::stream::config {

Config read_own_yaml(const Node& root, const ConfigOverrides& overrides);
Config read_nvinfer(const Node& root, const ConfigOverrides& overrides);
Config read_deepstream_app(const Node& root, const ConfigOverrides& overrides);
Config read_maskcam(const Node& root, const ConfigOverrides& overrides);

/// Reads an nvinfer file's groups as the first model, with its filter, batch and skip. `overriding` is deepstream-app's
/// group for it, or an empty one. A `model` that is not "" replaces all that they say of the network.
void read_first_model(const Node& root, const Node& overriding, const std::string& model, Settings& settings);
SecondModelSettings read_second_model(const Node& root, const Node& overriding);

/// Whether a group of DeepStream's has enable=1. The keys of one that has not are passed over.
bool is_enabled(const Node& group);

/// DeepStream's list of class numbers, which may be absent. Empty for -1, which is all.
std::vector<std::string> classes_of(const Node* node);

/// Reads an nvdsanalytics file into the sources, which it numbers from 0.
void read_nvdsanalytics(const Node& root, Settings& settings);

/// A source's address. A relative file is taken from the configuration's own folder.
std::string address_of(const Node& node);

/// The file's own sources, if the command line gives none. Otherwise each address takes the place of the file's source
/// at its place in the list, and keeps its settings.
void override_sources(const ConfigOverrides& overrides, std::vector<SourceSettings>& sources);

}  // namespace lobula::stream::config
