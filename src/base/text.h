// Names and text files as people write them.
#pragma once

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

/// Calls `use` with each line of a list, less the space around it. A byte order mark, blank lines and comments do not
/// count. A comment starts with "# ", so that "#" and "#7" can be items.
template <class Use>
void for_each_listed(std::string_view text, const Use& use) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kSpace = " \t\r\n";
  std::size_t at = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  while ((at = text.find_first_not_of(kSpace, at)) != std::string_view::npos) {
    const std::string_view line = text.substr(at, text.find_first_of("\r\n", at) - at);
    const std::string_view item = line.substr(0, line.find_last_not_of(kSpace) + 1);
    if (!item.starts_with("# ")) use(item);
    at += line.size();
  }
}

}  // namespace lobula
