#include "import/import.h"

#include "base/fail.h"
#include "import/darknet/darknet.h"
#include "import/engine_file/engine_file.h"
#include "import/foreign.h"
#include "import/hub/hub.h"
#include "import/onnx/reader.h"
#include "import/outputs.h"
#include "import/paired_files.h"
#include "import/transformers/folder.h"

namespace lobula {
namespace {

constexpr std::string_view kFirstMtcnnFile = "det1.prototxt";

Network read_local(const std::filesystem::path& path, const ModelOptions& options, Weights weights,
                   const NeedsFile& needs_file = {}) {
  if (std::error_code absent; is_regular_file(path / kFirstMtcnnFile, absent))
    return read_local(path / kFirstMtcnnFile, options, weights);
  Network network;
  if (is_engine_file(path)) {
    network = read_engine_file(path);
  } else if (std::error_code absent; is_directory(path, absent) || transformers::is_model_file(path)) {
    network = transformers::read_folder(path);
  } else {
    if (std::optional<Network> paired = read_paired_files(path, options, weights, needs_file))
      return std::move(*paired);
    refuse_foreign_file(path);
    network = read_onnx(path, needs_file);
  }
  if (!options.weights.empty()) fail<InputError>("{}: it has its own weights; leave out --weights", path.string());
  if (!options.cfg.empty()) darknet::attach_heads(network, options.cfg, options.notice);
  return network;
}

Network read_source(const std::string& source, const ModelOptions& options, Weights weights) {
  constexpr std::string_view kHubPrefix = "hf:";
  if (!source.starts_with(kHubPrefix)) return read_local(source, options, weights);
  const hub::CachedModel model = hub::fetch_model(source.substr(kHubPrefix.size()), options.progress);
  Network network = read_local(model.path, options, weights, model.fetch_beside);
  network.source = source;
  return network;
}

}  // namespace

Network import_network(const std::string& source, const ModelOptions& options, Weights weights) {
  Network network = read_source(source, options, weights);
  if (!options.outputs.empty()) select_outputs(network, options.outputs, options.size);
  return network;
}

}  // namespace lobula
