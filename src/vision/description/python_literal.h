#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lobula {

/// What Python's repr() makes of plain data, which is how Ultralytics writes metadata.
struct PythonLiteral {
  std::string text;                  ///< A string's content, or a number, True, False or None as it was written.
  std::vector<PythonLiteral> items;  ///< Of a list or a tuple, or a dictionary's values.
  std::vector<std::string> keys;     ///< Of a dictionary: the text of each item's key.
  bool is_collection = false;

  /// The dictionary's value, or null.
  const PythonLiteral* find(std::string_view key) const;
};

/// Throws ModelError saying what is wrong and where.
PythonLiteral parse_python_literal(std::string_view text);

/// The literal of a string.
std::string python_string(std::string_view text);

}  // namespace lobula
