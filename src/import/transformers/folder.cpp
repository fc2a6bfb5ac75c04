#include "import/transformers/folder.h"

#include "base/fail.h"
#include "import/context.h"
#include "import/transformers/config.h"
#include "import/transformers/safetensors.h"

namespace lobula::transformers {

bool is_model_file(const std::filesystem::path& path) {
  return path.filename() == kConfigFile || path.filename() == kWeightsFile;
}

Network read_folder(const std::filesystem::path& path) {
  const std::filesystem::path folder = is_model_file(path) ? path.parent_path() : path;
  if (std::error_code absent; !std::filesystem::exists(folder / kConfigFile, absent))
    fail<FileError>(
        "{}: is a folder with no {}; name the model's own file before any pictures, or a folder that save_pretrained() "
        "wrote",
        path.string(), kConfigFile);
  const DetrConfig config = read_config(folder / kConfigFile);
  auto checkpoint = read_safetensors(folder / kWeightsFile);
  Network network =
      in_context((folder / kWeightsFile).string(), [&] { return build_detr(config, std::move(checkpoint)); });
  network.source = path.string();
  return network;
}

}  // namespace lobula::transformers
