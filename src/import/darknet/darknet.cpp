#include "import/darknet/darknet.h"

#include <cmath>
#include <cstring>
#include <fstream>

#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/utf8.h"
#include "import/context.h"
#include "import/darknet/layers.h"

namespace lobula::darknet {
namespace {

namespace fs = std::filesystem;

constexpr double kNormEpsilon = 1e-5;

Architecture read_cfg(const fs::path& cfg) {
  const std::string text = read_file(cfg, limits::kJsonBytes);
  return in_context(cfg.string(), [&] { return build_layers(parse_cfg(text)); });
}

std::int64_t weight_bytes(const Architecture& architecture) {
  std::int64_t floats = 0;
  for (const Block& block : architecture.blocks) floats += block.floats();
  return floats * 4;
}

/// A file of weights whose size is the one that the cfg calls for.
class WeightFile {
 public:
  WeightFile(const fs::path& path, const fs::path& cfg, std::int64_t bytes) : file_(path, std::ios::binary) {
    std::error_code error;
    const auto found = static_cast<std::int64_t>(fs::file_size(path, error));
    if (error || !file_)
      fail<FileError>("{}: {}; check the path", path.string(), error ? error.message() : "cannot be read");
    std::array<std::uint32_t, 2> version{0, 2};
    if (found >= 8) file_.read(reinterpret_cast<char*>(version.data()), sizeof version);
    const auto [major, minor] = version;
    // After the version comes a count of the pictures seen in training, which grew to 64 bits with 0.2.
    const std::int64_t header = major > 0 || minor >= 2 ? 20 : 16;
    if (found != header + bytes)
      fail<ModelError>("it has {} bytes, but {} calls for {}; {}", found, cfg.string(), header + bytes,
                       found == 0 ? "download it again"
                       : found < header + bytes
                           ? "it is cut short or meant for another cfg, so check the download, classes and filters"
                           : "it is meant for another cfg, so check classes and filters");
    if (major > 1000 || minor > 1000) fail<ModelError>("does not start as Darknet's weights do; download it again");
    file_.seekg(header);
  }

  void read(std::span<float> values) {
    if (!file_.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(values.size_bytes())))
      fail<ModelError>("it could not be read to its end; copy it again");
  }

 private:
  std::ifstream file_;
};

/// Folds batch normalisation into the filters.
void read_block(WeightFile& file, const Block& block, std::span<float> weights, std::span<float> bias) {
  const std::size_t filters = bias.size();
  std::vector<float> norm(block.normalized ? 3 * filters : 0);  // Scales, then means, then variances.
  file.read(bias);
  if (block.kind == Block::Kind::Connected) file.read(weights);
  file.read(norm);
  if (block.kind == Block::Kind::Convolutional) file.read(weights);
  if (block.kind == Block::Kind::BatchNorm) std::ranges::fill(weights, 1.0F);

  const std::size_t each = weights.size() / filters;
  for (std::size_t i = 0; block.normalized && i < filters; ++i) {
    const double factor = norm[i] / std::sqrt(norm[2 * filters + i] + kNormEpsilon);
    bias[i] = static_cast<float>(bias[i] - norm[filters + i] * factor);
    for (float& weight : weights.subspan(i * each, each)) weight = static_cast<float>(weight * factor);
  }
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(weights, is_finite) || !std::ranges::all_of(bias, is_finite))
    fail<ModelError>("{} are not all numbers, as after a training that diverged; use an earlier checkpoint",
                     block.weights);
}

/// The lines of a .names file as a Python list, if there is one for each class.
std::optional<std::string> names_in(std::string_view text, std::int64_t classes) {
  std::string list;
  for_each_listed(text, [&](std::string_view name) {
    list += list.empty() ? "['" : ", '";
    for (const char letter : name)
      list += letter == '\\' || letter == '\'' ? std::string{'\\', letter} : std::string{letter};
    list += "'";
    --classes;
  });
  return classes == 0 ? std::optional(list + "]") : std::nullopt;
}

/// Takes labels from the .names file of the cfg's own name, else from the only one beside it that has as many.
void find_labels(Network& network, const fs::path& cfg, std::int64_t classes, const Notice& notice) {
  std::vector<std::string> fitting;
  std::vector<std::string> passed_over;
  std::error_code unlisted;
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(cfg).parent_path(), unlisted)) {
    if (!has_extension(entry.path(), ".names") || !entry.is_regular_file(unlisted)) continue;
    const std::string text = read_file(entry.path(), limits::kLabelFileBytes);
    const std::string name = entry.path().filename();
    const bool namesake = lower_case(entry.path().stem().native()) == lower_case(cfg.stem().native());
    if (!is_utf8(text)) {
      passed_over.push_back(name + " is not UTF-8 text, so it gives no labels; save it as UTF-8.");
    } else if (const std::optional<std::string> names = names_in(text, classes)) {
      if (namesake) network.metadata["names"] = *names;
      fitting.push_back(*names);
    } else if (namesake) {
      passed_over.push_back(
          fmt::format("{} gives no labels; write one line for each of the {} classes.", name, classes));
    }
  }
  if (fitting.size() == 1) network.metadata.emplace("names", fitting[0]);
  if (notice && !network.metadata.contains("names")) std::ranges::for_each(passed_over, notice);
}

}  // namespace

Network read_model(const fs::path& cfg, const std::optional<fs::path>& weights, const Notice& notice) {
  Architecture architecture = read_cfg(cfg);
  const std::int64_t bytes = weight_bytes(architecture);
  if (bytes > limits::kWeightFileBytes)
    fail<ModelError>("{}: its {} bytes of weights are over the limit of {}", cfg.string(), bytes,
                     limits::kWeightFileBytes);
  Network& network = architecture.network;
  network.source = cfg.string();
  in_context(weights.value_or(cfg).string(), [&] {
    std::optional<WeightFile> file;
    if (weights) file.emplace(*weights, cfg, bytes);
    for (const Block& block : architecture.blocks) {
      Tensor& filters = network.weights[block.weights] = Tensor(DataType::Float32, block.shape);
      Tensor& bias = network.weights[block.bias] = Tensor(DataType::Float32, {block.shape[0]});
      if (file) read_block(*file, block, filters.values<float>(), bias.values<float>());
    }
  });
  if (!architecture.grids.empty()) find_labels(network, cfg, architecture.grids[0].classes, notice);
  return std::move(network);
}

void attach_heads(Network& network, const fs::path& cfg, const Notice& notice) {
  const Architecture architecture = read_cfg(cfg);
  if (architecture.grids.empty())
    fail<InputError>("{}: it has no [yolo] or [region] layer; give --cfg the detector's own cfg", cfg.string());
  network.metadata.erase("lobula.head");
  for (const auto& [key, value] : architecture.network.metadata) network.metadata[key] = value;
  find_labels(network, cfg, architecture.grids[0].classes, notice);
}

}  // namespace lobula::darknet
