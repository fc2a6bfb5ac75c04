#include "import/import.h"

#include "import/engine_file/engine_file.h"
#include "import/foreign.h"
#include "import/hub/hub.h"
#include "import/onnx/reader.h"
#include "import/outputs.h"
#include "import/transformers/folder.h"

namespace lobula {
namespace {

Network read_local(const std::filesystem::path& path, const NeedsFile& needs_file = {}) {
  if (is_engine_file(path)) return read_engine_file(path);
  if (std::error_code absent; is_directory(path, absent) || transformers::is_model_file(path))
    return transformers::read_folder(path);
  refuse_foreign_file(path);
  return read_onnx(path, needs_file);
}

Network read_source(const std::string& source, const ModelOptions& options) {
  constexpr std::string_view kHubPrefix = "hf:";
  if (!source.starts_with(kHubPrefix)) return read_local(source);
  const hub::CachedModel model = hub::fetch_model(source.substr(kHubPrefix.size()), options.progress);
  Network network = read_local(model.path, model.fetch_beside);
  network.source = source;
  return network;
}

}  // namespace

Network import_network(const std::string& source, const ModelOptions& options) {
  Network network = read_source(source, options);
  if (!options.outputs.empty()) select_outputs(network, options.outputs, options.size);
  return network;
}

}  // namespace lobula
