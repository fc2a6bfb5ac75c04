// A YAML description names a model's files, and says what the model itself does not.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graph/network.h"
#include "import/import.h"
#include "lobula/options.h"

namespace lobula {

/// As import_network(), but the source may also be a description. Its settings then join the network's metadata.
Network load_network(const std::string& source, const ModelOptions& options = {}, Weights weights = Weights::Needed);

bool is_named_as_yaml(const std::filesystem::path& path);

/// The `names` of a dataset's file, such as Ultralytics' data.yaml.
std::vector<std::string> read_dataset_labels(const std::filesystem::path& path);

}  // namespace lobula
