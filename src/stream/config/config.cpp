#include "stream/config/config.h"

#include <algorithm>
#include <array>

#include "lobula/error.h"
#include "stream/address.h"
#include "stream/config/formats.h"
#include "stream/config/syntax.h"
#include "stream/spelling.h"

namespace lobula::stream {
namespace {

using config::Node;

bool has_any(const Node& root, std::initializer_list<std::string_view> keys) {
  return std::any_of(root.items.begin(), root.items.end(), [&](const Node& item) {
    return std::find(keys.begin(), keys.end(), plain_name(item.key)) != keys.end();
  });
}

bool is_maskcam(const Node& root) { return has_any(root, {"maskcam", "face_processor"}); }
bool is_deepstream_app(const Node& root) {
  return has_any(root, {"application", "primary_gie", "streammux", "source0", "sink0", "tiled_display"});
}
bool is_nvinfer(const Node& root) { return has_any(root, {"property", "class_attrs_all"}); }

/// A model's description has `model` too, but with one value, and none of the others.
bool is_own_yaml(const Node& root) {
  const auto tells = [](const Node& item) {
    return edit_distance(item.key, "sources") <= 2 || (plain_name(item.key) == "model" && item.kind == Node::Kind::Map);
  };
  return std::any_of(root.items.begin(), root.items.end(), tells) ||
         has_any(root, {"decoder", "batch",        "skip", "restart_every", "filter",    "tracking", "second_models",
                        "votes",   "video",        "rtsp", "window",        "record",    "clips",    "chunks",
                        "json",    "report_every", "host", "token",         "http_port", "mqtt"});
}

/// For a file whose syntax is wrong, so that read_config() gets to say where.
bool has_a_telling_line(const std::string& text) {
  const std::string lines = '\n' + lower_case(text);
  const auto starts = {"\nsources:", "\n[property]", "\n[maskcam]", "\n[primary-gie]", "\nproperty:", "\nprimary-gie:"};
  return std::any_of(starts.begin(), starts.end(),
                     [&](const char* start) { return lines.find(start) != std::string::npos; });
}

}  // namespace

std::string config::address_of(const Node& node) {
  const std::string& address = node.text();
  try {
    if (kind_of(address) != SourceKind::File) return address;
  } catch (const InputError& error) {
    node.refuse(error.what());
  }
  constexpr std::string_view kScheme = "file://";
  if (!lower_case(address).starts_with(kScheme)) return node.path();
  if (address.substr(kScheme.size()).starts_with('/')) return address;
  Node relative = node;  // DeepStream's samples have file://../../streams/a.mp4.
  relative.value = address.substr(kScheme.size());
  return relative.path();
}

void config::override_sources(const ConfigOverrides& overrides, std::vector<SourceSettings>& sources) {
  if (overrides.sources.empty()) return;
  sources.resize(overrides.sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) sources[i].address = overrides.sources[i];
}

bool is_config_file(const std::filesystem::path& path) {
  try {
    if (has_a_telling_line(config::read_lines(path))) return true;
    const Node root = config::parse_file(path, false);
    return is_maskcam(root) || is_deepstream_app(root) || is_nvinfer(root) || is_own_yaml(root);
  } catch (const InputError&) {
    return false;
  }
}

void refuse_unreadable_config(const std::filesystem::path& path) {
  constexpr std::array kExtensions{".yaml", ".yml", ".txt", ".ini", ".conf"};
  if (std::ranges::count(kExtensions, plain_name(path.extension().string())) > 0) config::parse_file(path, false);
}

Config read_config(const std::filesystem::path& path, const ConfigOverrides& overrides) {
  const Node root = config::parse_file(path);
  if (is_maskcam(root)) return config::read_maskcam(root, overrides);
  if (is_deepstream_app(root)) return config::read_deepstream_app(root, overrides);
  if (is_nvinfer(root)) return config::read_nvinfer(root, overrides);
  return config::read_own_yaml(root, overrides);
}

}  // namespace lobula::stream
