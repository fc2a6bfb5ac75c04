// Reads the JSON of requests.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "serve/shared.h"

namespace lobula::serve {

struct Json {
  enum class Kind : std::uint8_t { Null, Bool, Number, String, Array, Object, Data };

  Kind kind = Kind::Null;
  std::string key;          ///< In the object around it.
  std::string text;         ///< Of a string, or of a number or a Boolean as it was written.
  std::vector<Json> items;  ///< Of an array or an object.

  // An array under the key "data" is a tensor's elements, which lie flat in one of these however it was nested.
  std::vector<std::int64_t> wholes;  ///< Booleans too.
  std::vector<double> reals;         ///< All the numbers, if any is not whole.
  std::string strings;               ///< Each after its length in four bytes.

  /// Null if there is no such member. Throws if it is of another kind.
  const Json* find(std::string_view name, Kind wanted) const;
  /// Throws if there is none.
  const Json& at(std::string_view name, Kind wanted) const;
  /// This number, which must be whole and not negative. `what` names it in the error.
  std::int64_t count(std::string_view what) const;
};

/// The text must be an object, or empty. The lease grows by the memory that tensors' elements take.
Json parse_json(std::string_view text, Lease& lease);

}  // namespace lobula::serve
