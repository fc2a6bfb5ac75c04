// Prometheus's text format.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace lobula::service::prometheus {

struct Sample {
  std::string labels;
  double value = 0;
};

inline void write_family(std::string& text, std::string_view name, std::string_view type, std::string_view help,
                         const std::vector<Sample>& samples) {
  if (samples.empty()) return;
  text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  for (const auto& [labels, value] : samples)
    text += fmt::format("{}{} {}\n", name, labels.empty() ? "" : '{' + labels + '}', value);
}

inline std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char c : value) text += c == '\n' ? "\\n" : c == '"' ? "\\\"" : c == '\\' ? "\\\\" : std::string(1, c);
  return text + '"';
}

}  // namespace lobula::service::prometheus
