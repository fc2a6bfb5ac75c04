#include "import/paired_files.h"

#include <cstring>

#include "base/fail.h"
#include "base/text.h"
#include "import/caffe/caffe.h"
#include "import/caffe/mtcnn.h"
#include "import/darknet/cfg.h"
#include "import/darknet/darknet.h"
#include "import/foreign.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;

/// Whether some line, outside its comment, opens a `layer {` or `layers {`.
bool is_prototxt(std::string_view head) {
  if (head.find('\0') != std::string_view::npos) return false;
  for (std::size_t at = 0; (at = head.find("layer", at)) != std::string_view::npos; ++at) {
    const std::size_t before = head.find_last_of("#\r\n", at);
    const std::size_t after = head.find_first_not_of("s: \t\r\n", at + 5);
    if (after != std::string_view::npos && head[after] == '{' &&
        (before == std::string_view::npos || head[before] != '#'))
      return head.find("bottom") != std::string_view::npos || head.find("top") != std::string_view::npos;
  }
  return false;
}

/// They start with a version, which has not passed 0.2.5.
bool is_darknet_weights(std::string_view head) {
  std::array<std::uint32_t, 3> version{};
  if (head.size() < sizeof version) return false;
  std::memcpy(version.data(), head.data(), sizeof version);
  return version[0] == 0 && (version[1] == 1 || version[1] == 2) && version[2] < 100;
}

/// The network's name, if it has one, is followed by its layers or its inputs.
bool is_caffemodel(std::string_view head) {
  if (head.size() > 2 && head[0] == '\x0a') {
    const std::string_view name = head.substr(2, static_cast<std::uint8_t>(head[1]));
    if (!std::ranges::all_of(name, [](char letter) { return letter >= ' '; })) return false;
    head.remove_prefix(2 + name.size());
  }
  if (head.size() < 4 || (head[2] == 0 && head[3] == 0)) return false;  // Many other files start with a 32-bit length.
  return head.starts_with("\xa2\x06") || head.starts_with('\x12') || head.starts_with('\x1a');
}

bool is_file(const fs::path& path) {
  std::error_code absent;
  return is_regular_file(path, absent);
}

std::vector<fs::path> files_beside(const fs::path& path, std::string_view extension) {
  std::vector<fs::path> files;
  std::error_code unlisted;
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(path).parent_path(), unlisted))
    if (has_extension(entry.path(), extension)) files.push_back(path.parent_path() / entry.path().filename());
  std::ranges::sort(files);
  return files;
}

/// The file beside it that has its name and this extension, in any letter case. If there is none, the name it would
/// have.
fs::path with_extension(fs::path path, std::string_view extension) {
  if (is_file(path.replace_extension(extension))) return path;
  for (const fs::path& file : files_beside(path, lower_case(extension)))
    if (lower_case(file.stem().native()) == lower_case(path.stem().native())) return file;
  return path;
}

struct Half {
  std::string_view extension;
  std::string_view option;
  /// Whether the folder's only file of the kind will do under any name, since a wrong one would be refused.
  bool any_name = false;
};

constexpr Half kCfg{".cfg", "--cfg"};
constexpr Half kDarknetWeights{".weights", "--weights"};
constexpr Half kPrototxt{".prototxt", "--cfg", true};
constexpr Half kCaffemodel{".caffemodel", "--weights", true};

std::optional<fs::path> find_other_half(const fs::path& path, const Half& half, const fs::path& given, bool needed,
                                        const NeedsFile& needs_file) {
  if (!given.empty()) return given;
  const fs::path namesake = with_extension(path, half.extension);
  if (needs_file && needed) needs_file(namesake.filename());
  if (namesake != path && is_file(namesake)) return namesake;
  std::vector<fs::path> others = files_beside(path, half.extension);
  std::erase(others, path);
  // In a folder of several models, a file belongs to its own namesake.
  const bool is_unclaimed = others.size() == 1 && !is_file(with_extension(others[0], path.extension().string()));
  if (half.any_name && is_unclaimed) return others[0];
  if (!needed) return std::nullopt;
  fail<FileError>("{}: there is no {} beside it; put it there, or name it with {} {}", path.string(),
                  namesake.filename().string(), half.option, is_unclaimed ? others[0].string() : "FILE");
}

/// MTCNN's three networks go by det1, det2 and det3; pnet, rnet and onet; or 12net, 24net and 48net.
std::vector<fs::path> later_mtcnn_stages(const fs::path& prototxt) {
  constexpr std::array<std::array<std::string_view, 3>, 3> kNames{
      {{"det1", "det2", "det3"}, {"pnet", "rnet", "onet"}, {"12net", "24net", "48net"}}};
  std::vector<fs::path> stages;
  for (const auto& [first, second, third] : kNames) {
    const std::size_t at = lower_case(prototxt.filename().native()).find(first);
    if (at == std::string::npos) continue;
    for (const std::string_view name : {second, third}) {
      const fs::path stage = prototxt.parent_path() / prototxt.filename().string().replace(at, first.size(), name);
      stages.push_back(with_extension(stage, stage.extension().string()));
    }
    break;
  }
  return stages;
}

Network read_caffe(const fs::path& prototxt, const std::optional<fs::path>& caffemodel, const ModelOptions& options) {
  Network network = caffe::read_model(prototxt, caffemodel, options.size);
  if (!caffe::is_proposal_network(network)) return network;
  const std::vector<fs::path> stages = later_mtcnn_stages(prototxt);
  const auto is_whole = [](const fs::path& stage) {
    return is_file(stage) && is_file(with_extension(stage, kCaffemodel.extension));
  };
  if (stages.empty() || !std::ranges::all_of(stages, is_whole)) return network;
  const auto read = [](const fs::path& stage) {
    return caffe::read_model(stage, with_extension(stage, kCaffemodel.extension), std::nullopt);
  };
  caffe::join_cascade(network, read(stages[0]), read(stages[1]));
  return network;
}

}  // namespace

std::optional<Network> read_paired_files(const fs::path& path, const ModelOptions& options, Weights weights,
                                         const NeedsFile& needs_file) {
  const std::string head = read_head(path);
  const bool is_cfg = darknet::is_cfg(head);
  if (is_cfg || is_prototxt(head)) {
    const std::optional<fs::path> found = find_other_half(path, is_cfg ? kDarknetWeights : kCaffemodel, options.weights,
                                                          weights == Weights::Needed, needs_file);
    if (is_cfg && !options.cfg.empty()) fail<InputError>("{}: it is a cfg itself; leave out --cfg", path.string());
    Network network = is_cfg ? darknet::read_model(path, found, options.notice) : read_caffe(path, found, options);
    if (!options.cfg.empty()) darknet::attach_heads(network, options.cfg, options.notice);
    network.metadata["weights"] = found ? found->filename().string() : "none found; give --weights to run it";
    return network;
  }

  const bool darknet = is_darknet_weights(head);
  if (!darknet && !is_caffemodel(head)) return std::nullopt;
  if (!options.weights.empty()) fail<InputError>("{}: it holds weights itself; leave out --weights", path.string());
  const fs::path layers = find_other_half(path, darknet ? kCfg : kPrototxt, options.cfg, true, needs_file).value();
  return darknet ? darknet::read_model(layers, path, options.notice) : read_caffe(layers, path, options);
}

}  // namespace lobula
