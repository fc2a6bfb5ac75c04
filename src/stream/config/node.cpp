#include "stream/config/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "lobula/error.h"
#include "stream/address.h"
#include "stream/spelling.h"

namespace lobula::stream::config {

std::string Node::place() const { return file ? fmt::format("{}, line {}", file->string(), line) : "the environment"; }

void Node::refuse(std::string_view problem) const {
  if (key.empty()) throw InputError(fmt::format("{}: {}", file ? file->string() : place(), problem));
  throw InputError(fmt::format("{}: '{:.60}': {}", place(), without_password(key), problem));
}

void Node::refuse_value(std::string_view expected) const {
  const std::string given = kind == Kind::Scalar ? fmt::format("'{:.60}'", without_password(value))
                            : kind == Kind::List ? "a list"
                            : kind == Kind::Map  ? "a set of keys"
                                                 : "empty";
  refuse(fmt::format("it is {}; give {}", given, expected));
}

const std::string& Node::text() const {
  if (kind != Kind::Scalar) refuse_value("one value");
  return value;
}

std::string Node::word() const {
  const std::size_t comment = std::min(value.find(" #"), value.find("\t#"));
  return std::string(trimmed(std::string_view(text()).substr(0, comment)));
}

bool Node::flag() const {
  const std::string given = kind == Kind::Scalar ? lower_case(word()) : "";
  if (given == "yes" || given == "no") return given == "yes";
  const std::optional<bool> flag = service::parse_bool(given);
  if (!flag) refuse_value("true or false, or 1 or 0");
  return *flag;
}

double Node::number(Range range) const {
  const std::optional<double> given = service::parse_number<double>(kind == Kind::Scalar ? word() : "");
  if (!given || !(*given >= range.least && *given <= range.most))
    refuse_value(fmt::format("a number from {} to {}", range.least, range.most));
  return *given;
}

int Node::integer(Range range) const {
  const double given = number(range);
  if (given != std::floor(given)) refuse_value("a whole number");
  return static_cast<int>(given);
}

std::uintmax_t Node::bytes() const {
  const std::string given = lower_case(word());
  const std::size_t unit_at = std::min(given.find_first_not_of("0123456789. "), given.size());
  const std::optional<double> count = service::parse_number<double>(trimmed(given.substr(0, unit_at)));
  const std::map<std::string, double> units{{"", 1},         {"b", 1},       {"kb", 1e3},     {"mb", 1e6},
                                            {"gb", 1e9},     {"tb", 1e12},   {"kib", 0x1p10}, {"mib", 0x1p20},
                                            {"gib", 0x1p30}, {"tib", 0x1p40}};
  const auto unit = units.find(given.substr(unit_at));
  // A bare 500 is more likely meant as megabytes, and would have every clip deleted.
  if (!count || unit == units.end() || *count * unit->second > 1e18 ||
      (unit->first.empty() && *count > 0 && *count < 1e5))
    refuse_value("a size with its unit, such as 500MB or 2GiB, or 0 for no limit");
  return static_cast<std::uintmax_t>(*count * unit->second);
}

std::filesystem::path Node::path() const {
  const char* home = std::getenv("HOME");
  if (text().starts_with("~/") && home != nullptr) return std::filesystem::path(home) / value.substr(2);
  return file ? file->parent_path() / value : std::filesystem::path(value);
}

Size Node::size() const {
  if (kind == Kind::List && items.size() == 2) return {items[0].integer(kSide), items[1].integer(kSide)};
  const std::string given = lower_case(value);
  const std::vector<std::string_view> sides = service::split(given, 'x');
  const auto side = [&](std::size_t index) {
    const int pixels = sides.size() == 2 ? service::parse_number<int>(trimmed(sides[index])).value_or(0) : 0;
    if (pixels < kSide.least || pixels > kSide.most)
      refuse_value(fmt::format("WIDTHxHEIGHT, such as 1280x720, up to {} a side", kSide.most));
    return pixels;
  };
  return {side(0), side(1)};
}

std::vector<const Node*> Node::list() const {
  if (kind == Kind::Scalar || kind == Kind::Map) return {this};
  std::vector<const Node*> all;
  for (const Node& item : items) all.push_back(&item);
  return all;
}

std::vector<Node> Node::parts() const {
  if (kind == Kind::List) return items;
  const std::string whole = word();
  Node part = *this;
  part.value.clear();
  std::vector<Node> all;
  for (const std::string_view each : service::split(whole, ';'))
    if (!trimmed(each).empty()) all.emplace_back(part).value = trimmed(each);
  return all;
}

std::size_t Node::choice_among(const std::vector<std::string>& names) const {
  for (std::size_t i = 0; i < names.size(); ++i)
    if (kind == Kind::Scalar && plain_name(word()) == plain_name(names[i])) return i;
  refuse_value(fmt::format("one of {}", fmt::join(names, ", ")));
}

const Node* Node::entry(std::string_view name) const {
  if (kind != Kind::Map && kind != Kind::Empty) refuse_value(fmt::format("keys under it, such as '{}'", name));
  if (kind == Kind::Empty) return nullptr;
  asked_.emplace_back(name);
  const std::string wanted = plain_name(name);
  const Node* found = nullptr;
  for (const Node& item : items) {
    if (plain_name(item.key) != wanted) continue;
    item.used_ = true;
    found = &item;
  }
  return found;
}

const Node* Node::find(std::string_view name) const {
  const Node* found = entry(name);
  return found != nullptr && found->kind != Kind::Empty ? found : nullptr;
}

const Node& Node::require(std::string_view name) const {
  if (const Node* found = find(name)) return *found;
  refuse(fmt::format("it needs the key '{}'", name));
}

const Node& Node::group(std::string_view name) const {
  static const Node kAbsent;
  const Node* found = entry(name);
  return found != nullptr ? *found : kAbsent;
}

std::vector<std::pair<std::string, const Node*>> Node::starting_with(std::string_view prefix) const {
  if (kind != Kind::Map && kind != Kind::Empty) refuse_value("keys under it");
  std::vector<std::pair<std::string, const Node*>> found;
  for (const Node& item : items) {
    if (!plain_name(item.key).starts_with(plain_name(prefix))) continue;
    item.used_ = true;
    found.emplace_back(item.key.substr(prefix.size()), &item);
  }
  return found;
}

void Node::read(std::string_view name, std::string& target) const {
  if (const Node* found = find(name)) target = found->text();
}

void Node::read(std::string_view name, std::filesystem::path& target) const {
  if (const Node* found = find(name)) target = found->path();
}

void Node::read(std::string_view name, std::vector<std::string>& target) const {
  if (const Node* found = find(name))
    for (const Node* item : found->list()) target.push_back(item->text());
}

void Node::read(std::string_view name, bool& target) const {
  if (const Node* found = find(name)) target = found->flag();
}

void Node::read(std::string_view name, Size& target) const {
  if (const Node* found = find(name)) target = found->size();
}

void Node::read(std::string_view name, int& target, Range range) const {
  if (const Node* found = find(name)) target = found->integer(range);
}

void Node::read(std::string_view name, float& target, Range range) const {
  if (const Node* found = find(name)) target = static_cast<float>(found->number(range));
}

void Node::read(std::string_view name, double& target, Range range) const {
  if (const Node* found = find(name)) target = found->number(range);
}

void Node::refuse_unknown() const {
  if (kind != Kind::Map) return;
  for (const Node& item : items)
    if (!item.used_)
      item.refuse(fmt::format("there is no such key here; the nearest is '{}'", nearest_name(item.key, asked_)));
}

void Node::pass_over() const {
  used_ = true;
  for (const Node& item : items) item.pass_over();
}

void Node::decline(std::string reason) const { declined_ = std::move(reason); }

void Node::name_unused(std::vector<std::string>& notes) const {
  std::vector<std::string> unused;
  for (const Node& item : items) {
    const std::string name = fmt::format("{:.60}", without_password(item.key));
    if (!item.declined_.empty()) {
      notes.push_back(fmt::format("{}: '{}' is not honoured: {}", item.place(), name, item.declined_));
    } else if (!item.used_) {
      const std::string nearest = nearest_name(item.key, asked_);
      const bool misspelt = !nearest.empty() && edit_distance(item.key, nearest) <= (name.size() > 10 ? 2 : 1);
      unused.push_back(
          fmt::format(item.kind == Kind::Map ? fmt::runtime("[{}] (line {}{})") : fmt::runtime("{} (line {}{})"), name,
                      item.line, misspelt ? fmt::format("; is it '{}'?", nearest) : ""));
    } else if (item.kind == Kind::Map) {
      item.name_unused(notes);
    }
  }
  if (unused.empty()) return;
  notes.push_back(fmt::format("{}: not honoured{}: {}", file->string(), key.empty() ? "" : fmt::format(" in [{}]", key),
                              fmt::join(unused, ", ")));
}

}  // namespace lobula::stream::config
