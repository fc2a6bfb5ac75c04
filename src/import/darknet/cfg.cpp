#include "import/darknet/cfg.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"

namespace lobula::darknet {
namespace {

/// Takes the next line off the text, and gives it without its comment and spaces, in lower case.
std::string take_line(std::string_view& text) {
  text = without_byte_order_mark(text);
  const std::string_view raw = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(raw.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  std::string line;
  for (const unsigned char letter : raw.substr(0, raw.find_first_of("#;")))
    if (std::isspace(letter) == 0) line += static_cast<char>(std::tolower(letter));
  return line;
}

}  // namespace

std::string Section::text(const std::string& key, const std::string& otherwise) const {
  return has(key) ? values.at(key) : otherwise;
}

std::vector<float> Section::reals(const std::string& key) const {
  const std::string list = text(key, "");
  std::vector<float> numbers;
  for (std::size_t start = 0, stop = 0; start < list.size(); start = stop + 1) {
    stop = std::min(list.find(',', start), list.size());
    const char* first = list.data() + start + (list[start] == '+' ? 1 : 0);
    const auto [end, error] = std::from_chars(first, list.data() + stop, numbers.emplace_back());
    if (error != std::errc{} || end != list.data() + stop || !std::isfinite(numbers.back()))
      fail<ModelError>("{} holds '{:.40}', which is not a number; correct the cfg", key,
                       list.substr(start, stop - start));
  }
  return numbers;
}

float Section::real(const std::string& key, float otherwise) const { return has(key) ? reals(key).at(0) : otherwise; }

std::vector<std::int64_t> Section::integers(const std::string& key, std::int64_t least, std::int64_t most) const {
  std::vector<std::int64_t> numbers;
  for (const float number : reals(key)) {
    if (number < static_cast<float>(least) || number > static_cast<float>(most))
      fail<ModelError>("{} holds {}, but must be from {} to {}; correct the cfg", key, number, least, most);
    numbers.push_back(static_cast<std::int64_t>(number));
  }
  return numbers;
}

std::int64_t Section::integer(const std::string& key, std::optional<std::int64_t> otherwise, std::int64_t least,
                              std::int64_t most) const {
  if (has(key)) return integers(key, least, most).at(0);
  if (!otherwise) fail<ModelError>("{} is missing; add it to the cfg", key);
  return *otherwise;
}

bool is_cfg(std::string_view text) {
  std::string line;
  while (line.empty() && !text.empty()) line = take_line(text);
  return line == "[net]" || line == "[network]";
}

std::vector<Section> parse_cfg(std::string_view text) {
  if (!is_cfg(text)) fail<ModelError>("is not a Darknet cfg, which starts with [net]");
  std::vector<Section> sections;
  for (int number = 1; !text.empty(); ++number) {
    const std::string line = take_line(text);
    if (line.starts_with('[')) {
      if (!line.ends_with(']'))
        fail<ModelError>("line {}: '{:.40}' is not a section's name alone in brackets; correct the cfg", number, line);
      sections.push_back({line.substr(1, line.size() - 2), number});
    } else if (const std::size_t equals = line.find('='); equals != std::string::npos && equals + 1 < line.size()) {
      sections.back().values.emplace(line.substr(0, equals), line.substr(equals + 1));  // The first of a key wins.
    }
  }
  return sections;
}

}  // namespace lobula::darknet
