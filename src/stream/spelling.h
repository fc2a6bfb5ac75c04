// Names as people type them.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "service/text.h"

namespace lobula::stream {

/// Names are the same in any case, and with hyphens or spaces for underscores.
inline std::string plain_name(std::string_view name) {
  std::string plain = lower_case(trimmed(name));
  for (char& letter : plain)
    if (letter == '-' || letter == ' ') letter = '_';
  return plain;
}

/// The fewest letters to add, drop or change. Only the start of a long name counts.
inline std::size_t edit_distance(std::string_view first, std::string_view second) {
  constexpr std::size_t kLongest = 64;
  const std::string a = plain_name(first.substr(0, kLongest));
  const std::string b = plain_name(second.substr(0, kLongest));
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < b.size(); ++i) {
      const std::size_t changed = diagonal + (letter == b[i] ? 0 : 1);
      diagonal = row[i + 1];
      row[i + 1] = std::min({changed, row[i] + 1, row[i + 1] + 1});
    }
  }
  return row.back();
}

/// The one of `names` that `wrong` was most likely meant to be, or "" if there are none.
inline std::string nearest_name(std::string_view wrong, std::span<const std::string> names) {
  const std::string typed = plain_name(wrong);
  const auto cost = [&](const std::string& name) {
    const std::string plain = plain_name(name);
    const bool is_part = plain.find(typed) != std::string::npos || typed.find(plain) != std::string::npos;
    const std::size_t distance = edit_distance(typed, plain);
    return std::pair(is_part ? std::min<std::size_t>(distance, 2) : distance, distance);
  };
  const auto nearest = std::min_element(names.begin(), names.end(),
                                        [&](const std::string& a, const std::string& b) { return cost(a) < cost(b); });
  return nearest == names.end() ? "" : *nearest;
}

}  // namespace lobula::stream
