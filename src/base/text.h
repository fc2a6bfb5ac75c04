// Names and text files as people write them.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

namespace lobula {

/// Only ASCII letters change.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  return lower;
}

/// `extension` is in lower case, with its dot, and matches any case.
inline bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  return lower_case(path.extension().native()) == extension;
}

inline std::string_view trimmed(std::string_view text, std::string_view around = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(around), text.size()));
  return text.substr(0, text.find_last_not_of(around) + 1);
}

inline std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

/// YAML allows a tab on a line that looks empty, but yaml-cpp refuses it.
inline std::string with_blank_lines_emptied(std::string_view text) {
  std::string emptied;
  for (text = without_byte_order_mark(text); !text.empty();) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    emptied += trimmed(line).empty() ? "\n" : line;
    text.remove_prefix(line.size());
  }
  return emptied;
}

/// Calls `use` with each line of a list, less the space around it. A byte order mark, blank lines and comments do not
/// count. A comment starts with "# ", so that "#" and "#7" can be items.
template <class Use>
void for_each_listed(std::string_view text, const Use& use) {
  for (text = trimmed(without_byte_order_mark(text)); !text.empty();) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (const std::string_view item = trimmed(line); !item.starts_with("# ")) use(item);
    text = trimmed(text.substr(line.size()));
  }
}

}  // namespace lobula
