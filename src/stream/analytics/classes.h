// A model's classes, as settings name them.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lobula/description.h"
#include "stream/settings.h"

namespace lobula::stream {

/// Some of a model's classes, or all.
struct ClassSet {
  bool all = true;
  std::set<int> ids;

  bool contains(int id) const { return all || ids.contains(id); }
};

class Classes {
 public:
  Classes(const Description& model, const ModelSettings& settings);

  /// Those with this label, or else the one of this number. There may be none.
  std::set<int> find(std::string_view name) const;
  /// All for no names. Throws InputError, which starts with `user`, for a name that find() does not find.
  ClassSet select(const std::vector<std::string>& names, std::string_view user) const;
  /// The label, or else the number.
  std::string name(int id) const;
  const std::vector<std::string>& labels() const { return labels_; }

 private:
  std::vector<std::string> labels_;
  std::int64_t count_;  // 0 if it is not known.
};

/// Throws InputError, which starts with `user`, and offers the nearest of `labels`.
[[noreturn]] void refuse_class(std::string_view user, std::string_view name, const std::vector<std::string>& labels);

}  // namespace lobula::stream
