#include "stream/analytics/classes.h"

#include <fmt/core.h>

#include "lobula/error.h"
#include "stream/spelling.h"

namespace lobula::stream {

Classes::Classes(const Description& model, const ModelSettings& settings)
    : labels_(model.labels), count_(model.head ? model.head->classes : 0) {
  const bool fits = count_ == 0 || count_ == std::ssize(settings.fallback_labels);
  if (labels_.empty() && fits) labels_ = settings.fallback_labels;
  count_ = std::max<std::int64_t>(count_, std::ssize(model.labels));
}

std::set<int> Classes::find(std::string_view name) const {
  const std::string wanted = plain_name(name);
  std::set<int> ids;
  for (int id = 0; id < std::ssize(labels_); ++id)
    if (plain_name(labels_[id]) == wanted) ids.insert(id);
  const int number = service::parse_number<int>(name).value_or(-1);
  if (ids.empty() && number >= 0 && (count_ == 0 || number < count_)) ids.insert(number);
  return ids;
}

ClassSet Classes::select(const std::vector<std::string>& names, std::string_view user) const {
  ClassSet selected{.all = names.empty()};
  for (const std::string& name : names) {
    std::set<int> ids = find(name);
    if (ids.empty() && service::parse_number<int>(name))
      throw InputError(fmt::format("{}: the model has no class {}; its classes are numbered from 0{}", user, name,
                                   count_ > 0 ? fmt::format(" to {}", count_ - 1) : ""));
    if (ids.empty()) refuse_class(user, name, labels_);
    selected.ids.merge(ids);
  }
  return selected;
}

std::string Classes::name(int id) const {
  return id >= 0 && id < std::ssize(labels_) ? labels_[id] : std::to_string(id);
}

void refuse_class(std::string_view user, std::string_view name, const std::vector<std::string>& labels) {
  if (labels.empty())
    throw InputError(
        fmt::format("{}: there is no class '{}', as the model names none; give --labels, a file with one on each line",
                    user, name));
  throw InputError(fmt::format("{}: there is no class '{}'; the nearest is '{}', and `lobula inspect MODEL` lists all",
                               user, name, nearest_name(name, labels)));
}

}  // namespace lobula::stream
