// The syntax of a Darknet cfg. Letter case, white space, comments and a byte order mark make no difference.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lobula::darknet {

/// A value that is not of the kind asked for throws ModelError naming the key.
struct Section {
  std::string type;  ///< Without its brackets.
  int line = 0;
  std::map<std::string, std::string> values;

  bool has(const std::string& key) const { return values.contains(key); }
  std::string text(const std::string& key, const std::string& otherwise) const;
  /// Empty if the key is absent.
  std::vector<float> reals(const std::string& key) const;
  float real(const std::string& key, float otherwise) const;
  /// Fractions are cut off, as Darknet does.
  std::vector<std::int64_t> integers(const std::string& key, std::int64_t least, std::int64_t most) const;
  /// Without `otherwise`, the key must be there.
  std::int64_t integer(const std::string& key, std::optional<std::int64_t> otherwise, std::int64_t least,
                       std::int64_t most) const;
  bool flag(const std::string& key) const { return real(key, 0) != 0; }
};

/// Whether a text that starts so has [net] for its first section.
bool is_cfg(std::string_view text);

/// [net] first, then one for each layer. Throws ModelError if the text is not a cfg.
std::vector<Section> parse_cfg(std::string_view text);

}  // namespace lobula::darknet
