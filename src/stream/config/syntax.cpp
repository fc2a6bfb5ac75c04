// This is the only file of the pipeline that includes yaml-cpp.
#include "stream/config/syntax.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <cstdlib>
#include <map>
#include <set>

#include "lobula/error.h"
#include "stream/limits.h"
#include "stream/spelling.h"

namespace lobula::stream::config {
namespace {

namespace fs = std::filesystem;
using File = std::shared_ptr<const fs::path>;

void append_utf8(std::uint32_t code, std::string& text) {
  const unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? code : 0xff80U >> more | code >> 6 * more);
  for (unsigned i = more; i-- > 0;) text += static_cast<char>(0x80U | (code >> 6 * i & 0x3fU));
}

std::string as_utf8(const std::string& bytes) {
  std::string text;
  const bool big_endian = bytes.starts_with("\xfe\xff");
  if (big_endian || bytes.starts_with("\xff\xfe")) {
    const auto unit = [&](std::size_t at) -> std::uint32_t {
      return static_cast<std::uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8U |
             static_cast<std::uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
    };
    for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
      const bool pair = unit(at) >> 10U == 0x36 && at + 3 < bytes.size();
      append_utf8(pair ? 0x10000 + ((unit(at) & 0x3ffU) << 10U | (unit(at + 2) & 0x3ffU)) : unit(at), text);
      if (pair) at += 2;
    }
    return text;
  }
  if (service::valid_utf8(bytes) == bytes) return bytes;
  for (const std::uint8_t byte : bytes) append_utf8(byte, text);
  return text;
}

Node node_at(const File& file, int line, std::string_view key, std::string_view value = "") {
  Node node;
  node.kind = value.empty() ? Node::Kind::Empty : Node::Kind::Scalar;
  node.key = key;
  node.value = value;
  node.file = file;
  node.line = line;
  return node;
}

Node map_at(const File& file, int line, std::string_view key) {
  Node map = node_at(file, line, key);
  map.kind = Node::Kind::Map;
  return map;
}

/// The numbers and the trimmed text of the lines that are neither blank nor comments.
std::vector<std::pair<int, std::string_view>> full_lines(std::string_view text) {
  std::vector<std::pair<int, std::string_view>> lines;
  int number = 0;
  for (const std::string_view whole : service::split(text, '\n')) {
    ++number;
    const std::string_view line = trimmed(whole);
    if (!line.empty() && line[0] != '#' && line[0] != ';') lines.emplace_back(number, line);
  }
  return lines;
}

Node parse_ini(std::string_view text, const File& file) {
  Node root = map_at(file, 1, "");
  std::map<std::string, std::size_t> groups;
  std::size_t current = 0;
  for (const auto& [number, line] : full_lines(text)) {
    const std::size_t end = line[0] == '[' ? line.find(']') : line.find_first_of("=:");
    if (end == std::string_view::npos || end == 0)
      throw InputError(fmt::format("{}, line {}: this is neither a [group] nor key=value; start a comment with #",
                                   file->string(), number));
    if (line[0] == '[') {
      const std::string_view name = trimmed(line.substr(1, end - 1));
      current = groups.try_emplace(plain_name(name), root.items.size()).first->second;
      if (current == root.items.size()) root.items.push_back(map_at(file, number, name));
    } else {
      root.items[current].items.push_back(
          node_at(file, number, trimmed(line.substr(0, end)), trimmed(line.substr(end + 1))));
    }
  }
  return root;
}

class YamlTree {
 public:
  YamlTree(File file, bool expand) : file_(std::move(file)), expand_(expand) {}

  Node convert(const YAML::Node& source, std::string_view key, int line, int depth) {
    Node node = node_at(file_, line, key, source.Scalar());
    if (expand_) expand(node);
    bytes_ += sizeof(Node) + node.key.size() + node.value.size();
    if (depth > kMostConfigDepth || bytes_ > kMostExpandedConfigBytes)
      node.refuse(fmt::format("with its aliases filled in, the file is over the limit of {} bytes, nested {} deep",
                              kMostExpandedConfigBytes, kMostConfigDepth));
    if (source.IsMap()) add_entries(source, node, depth);
    if (source.IsSequence()) {
      node.kind = Node::Kind::List;
      for (const YAML::Node& item : source) node.items.push_back(convert(item, key, item.Mark().line + 1, depth + 1));
    }
    return node;
  }

 private:
  /// Entries that "<<" merges come first, as the last of a key counts.
  void add_entries(const YAML::Node& source, Node& map, int depth) {
    map.kind = Node::Kind::Map;
    std::set<std::string> seen;
    for (const auto& entry : source) {
      Node item = convert(entry.second, trimmed(entry.first.Scalar()), entry.first.Mark().line + 1, depth + 1);
      item.repeated = !seen.insert(plain_name(item.key)).second;
      if (item.key != "<<") {
        map.items.push_back(std::move(item));
        continue;
      }
      for (const Node* merged : item.list()) {
        if (merged->kind != Node::Kind::Map) item.refuse("only a set of keys can be merged");
        map.items.insert(map.items.begin(), merged->items.begin(), merged->items.end());
      }
    }
  }

  static void expand(Node& node) {
    std::string text;
    std::string_view rest = node.value;
    for (std::size_t start = 0; (start = rest.find("${")) != std::string_view::npos;) {
      const std::size_t end = rest.find('}', start);
      if (end == std::string_view::npos) break;
      text += rest.substr(0, start);
      if (start > 0 && rest[start - 1] == '$') {
        text += rest.substr(start + 1, end - start);
      } else {
        const std::string name(rest.substr(start + 2, end - start - 2));
        const char* value = std::getenv(name.c_str());
        if (value == nullptr)
          node.refuse(fmt::format("the variable {:.60} is not set; for the text itself, write $${{", name));
        text += value;
      }
      if (text.size() > kMostExpandedConfigBytes) break;
      rest.remove_prefix(end + 1);
    }
    node.value = text.append(rest);
  }

  File file_;
  bool expand_;
  std::size_t bytes_ = 0;
};

Node parse_yaml(const std::string& text, const File& file, bool expand) {
  try {
    Node root = YamlTree(file, expand).convert(YAML::Load(with_blank_lines_emptied(text)), "", 1, 0);
    if (root.kind != Node::Kind::Map) root.refuse("it has neither keys such as `model:` nor groups such as [property]");
    return root;
  } catch (const YAML::Exception& error) {
    throw InputError(
        fmt::format("{}, line {}: this is not YAML ({}); check its brackets and quotes, and indent with spaces",
                    file->string(), error.mark.line + 1, error.msg));
  }
}

fs::path existing(const Node& key) {
  fs::path path = key.path();
  if (std::error_code unreadable; !is_regular_file(path, unreadable))
    key.refuse(fmt::format("there is no file {}", path.string()));
  return path;
}

}  // namespace

std::string read_lines(const fs::path& path) {
  std::string bytes;
  try {
    bytes = service::read_text(path, kMostConfigBytes);
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  std::string text;
  char last = 0;
  for (const char letter : as_utf8(bytes)) {
    if (letter == 0) throw InputError(fmt::format("{}: it is not text; save it as UTF-8", path.string()));
    if (letter != '\n' || last != '\r') text += letter == '\r' ? '\n' : letter;
    last = letter;
  }
  return text;
}

Node parse_file(const fs::path& path, bool expand) {
  const std::string text = read_lines(path);
  const File file = std::make_shared<const fs::path>(path);
  const auto lines = full_lines(text);
  return !lines.empty() && lines[0].second[0] == '[' ? parse_ini(text, file) : parse_yaml(text, file, expand);
}

Node parse_named_file(const Node& key) { return parse_file(existing(key)); }

Node parse_named_csv(const Node& key) {
  const File file = std::make_shared<const fs::path>(existing(key));
  const std::string text = read_lines(*file);
  Node table = map_at(file, 1, "");
  std::vector<std::string_view> names;
  for (const auto& [number, line] : full_lines(text)) {
    const std::vector<std::string_view> cells = service::split(line, ',');
    if (names.empty()) {
      names = cells;
      continue;
    }
    Node& row = table.items.emplace_back(map_at(file, number, fmt::format("source{}", table.items.size())));
    if (cells.size() > names.size())
      row.refuse("it has more cells than the first row; write a comma in an address as %2C");
    for (std::size_t i = 0; i < cells.size(); ++i)
      row.items.push_back(node_at(file, number, trimmed(names[i]), trimmed(cells[i])));
  }
  return table;
}

}  // namespace lobula::stream::config
