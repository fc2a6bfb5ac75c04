#include "hub/fields.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hub/limits.h"
#include "service/failure.h"

namespace lobula::hub {
namespace {

using Json = nlohmann::json;
using service::reject;

/// Writing a value out takes stack for each level.
bool is_shallow(const Json& value, int levels) {
  return !value.is_structured() || (levels > 0 && std::all_of(value.begin(), value.end(), [&](const Json& inner) {
                                      return is_shallow(inner, levels - 1);
                                    }));
}

std::string checked_name(const Json& value, const char* field) {
  std::string name = value.is_string() ? value.get<std::string>() : "";
  // An address cannot reach a thing that is named as a folder and its parent are.
  if (name.empty() || name == "." || name == ".." || name.size() > limits::kNameBytes ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
    reject("{} needs a name of 1 to {} bytes, without control characters", field, limits::kNameBytes);
  return name;
}

}  // namespace

Fields::Fields(std::string_view text) : object_(std::make_shared<Json>(Json::parse(text, nullptr, false))) {
  if (!object_->is_object()) reject("it is not a JSON object");
  if (!is_shallow(*object_, limits::kNesting)) reject("its JSON is over {} levels deep", limits::kNesting);
}

bool Fields::has(const char* field) const { return object_->contains(field); }

const Json& Fields::at(const char* field) const {
  if (!has(field)) reject("{} is missing", field);
  return object_->at(field);
}

std::string Fields::name(const char* field) const { return checked_name(at(field), field); }

std::vector<std::string> Fields::names(const char* field) const {
  if (!at(field).is_array()) reject("{} must be a list", field);
  std::vector<std::string> names;
  for (const Json& value : at(field)) names.push_back(checked_name(value, field));
  return names;
}

std::optional<std::string> Fields::text(const char* field) const {
  if (!has(field) || at(field).is_null()) return std::nullopt;
  const auto* text = at(field).get_ptr<const std::string*>();
  if (text == nullptr || text->size() > limits::kTextBytes || text->find('\0') != std::string::npos)
    reject("{} must be text of at most {} bytes", field, limits::kTextBytes);
  return *text;
}

bool Fields::flag(const char* field) const {
  if (has(field) && !at(field).is_boolean()) reject("{} must be true or false", field);
  return has(field) && at(field).get<bool>();
}

std::int64_t Fields::count(const char* field) const {
  const double number = at(field).is_number() ? at(field).get<double>() : -1;
  if (number < 0 || number > limits::kCount || number != std::floor(number))
    reject("{} must be a whole number from 0 to {}", field, limits::kCount);
  return static_cast<std::int64_t>(number);
}

Time Fields::time(const char* field) const {
  const Json& value = at(field);
  if (!value.is_string()) return time_from_seconds(value.is_number() ? value.get<double>() : -1, field);
  const Time time = parse_date(value.get<std::string>(), field);
  if (time < 0 || time >= kEndOfTime) reject("{} must be of the years 1970 to 9999", field);
  return time;
}

std::string Fields::json() const { return object_->dump(); }

}  // namespace lobula::hub
