#include "vision/description/metadata.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "vision/description/python_literal.h"

namespace lobula {
namespace {

int to_int(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < lowest || number > highest)
    fail<ModelError>("'{:.20}' is not a whole number from {} to {}", text, lowest, highest);
  return number;
}

int to_side(const PythonLiteral& literal) { return to_int(literal.text, 1, limits::kNetworkSide); }

/// [height, width], or one number for both.
Size to_size(const PythonLiteral& literal) {
  if (!literal.is_collection) return {to_side(literal), to_side(literal)};
  if (literal.items.empty() || literal.items.size() > 2) fail<ModelError>("[height, width] was expected");
  return {to_side(literal.items.back()), to_side(literal.items.front())};
}

/// A list, or a dictionary by class number. A number that the dictionary skips is its own label.
std::vector<std::string> to_labels(const PythonLiteral& literal) {
  if (!literal.is_collection) fail<ModelError>("a dictionary or a list was expected");
  std::vector<std::string> labels;
  for (std::size_t i = 0; i < literal.items.size(); ++i) {
    const std::size_t id = to_int(literal.keys.empty() ? std::to_string(i) : literal.keys[i], 0, limits::kClasses - 1);
    while (labels.size() <= id) labels.push_back(std::to_string(labels.size()));
    labels[id] = literal.items[i].text;
  }
  return labels;
}

bool is_true(const PythonLiteral* literal) { return literal != nullptr && literal->text == "True"; }

}  // namespace

Metadata read_metadata(const std::map<std::string, std::string>& values, const ModelOptions& options) {
  Metadata metadata;
  const auto text = [&](const char* key) { return values.contains(key) ? values.at(key) : ""; };
  const auto read = [&](const char* key, std::string_view fix, const auto& use) {
    try {
      if (values.contains(key)) use(parse_python_literal(values.at(key)));
    } catch (const ModelError& error) {
      metadata.problem = fmt::format("its metadata '{}' cannot be read: {}; {}", key, error.what(), fix);
    }
  };

  metadata.task = text("task");
  metadata.head = text("head");
  metadata.selects_boxes = text("end2end") == "True";
  if (options.head.empty())
    read("args", "give --head", [&](const auto& args) { metadata.selects_boxes |= is_true(args.find("nms")); });
  if (options.labels.empty())
    read("names", "give --labels", [&](const auto& names) { metadata.labels = to_labels(names); });
  if (!options.size) read("imgsz", "give --size", [&](const auto& size) { metadata.size = to_size(size); });
  read("stride", "export the model again", [&](const auto& stride) { metadata.stride = to_side(stride); });
  return metadata;
}

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kSpace = " \t\r\n";
  const std::string content = read_file(path, limits::kLabelFileBytes);
  if (content.find('\0') != std::string::npos)
    fail<InputError>("{}: this is not UTF-8 text; save the labels as UTF-8, one on each line", path.string());

  std::vector<std::string> labels;
  std::size_t at = content.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  while ((at = content.find_first_not_of(kSpace, at)) != std::string::npos) {
    if (std::ssize(labels) == limits::kClasses)
      fail<InputError>("{}: it has more labels than the limit of {}", path.string(), limits::kClasses);
    const std::string line = content.substr(at, content.find_first_of("\r\n", at) - at);
    labels.push_back(line.substr(0, line.find_last_not_of(kSpace) + 1));
    at += line.size();
  }
  if (labels.empty()) fail<InputError>("{}: it has no labels; write one class on each line", path.string());
  return labels;
}

}  // namespace lobula
