#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "hub/times.h"

namespace lobula::hub {

/// A JSON object from a device or a client. Each call throws a refusal, which names the field, if that is absent or is
/// of another kind.
class Fields {
 public:
  explicit Fields(std::string_view text);

  /// Even if it is null.
  bool has(const char* field) const;
  /// Short, not empty, and without control characters.
  std::string name(const char* field) const;
  std::vector<std::string> names(const char* field) const;
  /// Nothing for one that is absent or null.
  std::optional<std::string> text(const char* field) const;
  /// False for one that is absent.
  bool flag(const char* field) const;
  std::int64_t count(const char* field) const;
  /// From Unix seconds, or from a date.
  Time time(const char* field) const;

  /// All of it, in one form for equal objects.
  std::string json() const;

 private:
  const nlohmann::json& at(const char* field) const;

  std::shared_ptr<const nlohmann::json> object_;
};

}  // namespace lobula::hub
