#include "serve/json.h"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <array>

#include "base/text.h"
#include "serve/limits.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

using Kind = Json::Kind;

std::string_view name_of(Kind kind) {
  constexpr std::array kNames{"null", "true or false", "a number", "a string", "an array", "an object", "an array"};
  return kNames.at(static_cast<std::size_t>(kind));
}

// NOLINTBEGIN(readability-identifier-naming): these are the names that RapidJSON calls.
class Builder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
 public:
  explicit Builder(Lease& lease) : lease_(lease) {}
  Json take() { return std::move(root_); }

  bool Null() { return add(Kind::Null); }
  bool Bool(bool value) { return data() ? add_element(value ? "1" : "0") : add(Kind::Bool, value ? "true" : "false"); }
  bool RawNumber(const char* text, std::uint32_t size, bool /*copy*/) {
    return data() ? add_element({text, size}) : add(Kind::Number, {text, size});
  }
  bool String(const char* text, std::uint32_t size, bool /*copy*/) {
    if (!data()) return add(Kind::String, {text, size});
    data()->strings.append(reinterpret_cast<const char*>(&size), sizeof size).append(text, size);
    return true;
  }
  bool Key(const char* text, std::uint32_t size, bool /*copy*/) {
    key_.assign(text, size);
    return true;
  }
  bool StartObject() { return open(Kind::Object); }
  bool StartArray() { return open(key_ == "data" ? Kind::Data : Kind::Array); }
  bool EndObject(std::uint32_t /*members*/) { return close(); }
  bool EndArray(std::uint32_t /*items*/) { return close(); }
  // NOLINTEND(readability-identifier-naming)

 private:
  Json* data() const { return !open_.empty() && open_.back()->kind == Kind::Data ? open_.back() : nullptr; }

  bool add(Kind kind, std::string_view text = {}) {
    if (data()) reject("'data' takes numbers, Booleans or strings, not {}", name_of(kind));
    if (++values_ > limits::kJsonValues)
      refuse(Code::TooLarge, "the JSON is over the limit of {} values outside 'data'", limits::kJsonValues);
    Json& value = open_.empty() ? root_ : open_.back()->items.emplace_back();
    value = {kind, std::exchange(key_, {}), std::string(text)};
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == limits::kJsonDepth) reject("the JSON is nested past the limit of {}", limits::kJsonDepth);
    if (data() && kind != Kind::Object) {
      open_.push_back(data());
      return true;
    }
    add(kind);
    open_.push_back(open_.empty() ? &root_ : &open_.back()->items.back());
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  bool add_element(std::string_view text) {
    constexpr std::size_t kElementsAtOnce = 4096;
    if (++elements_ % kElementsAtOnce == 0) lease_.grow(kElementsAtOnce * sizeof(double));
    Json& tensor = *data();
    if (tensor.reals.empty()) {
      if (const auto whole = parse_number<std::int64_t>(text)) {
        tensor.wholes.push_back(*whole);
        return true;
      }
      tensor.reals.assign(tensor.wholes.begin(), tensor.wholes.end());
      tensor.wholes = {};
    }
    const auto real = parse_number<double>(text);
    if (!real) reject("the number {:.40} is out of range", text);
    tensor.reals.push_back(*real);
    return true;
  }

  Lease& lease_;
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
  std::size_t values_ = 0;
  std::size_t elements_ = 0;
};

}  // namespace

const Json* Json::find(std::string_view name, Kind wanted) const {
  for (const Json& member : items) {
    if (member.key != name || member.kind == Kind::Null) continue;
    if (member.kind != wanted) reject("'{}' must be {}, not {}", name, name_of(wanted), name_of(member.kind));
    return &member;
  }
  return nullptr;
}

const Json& Json::at(std::string_view name, Kind wanted) const {
  const Json* member = find(name, wanted);
  if (member == nullptr) reject("the JSON lacks '{}', which must be {}", name, name_of(wanted));
  return *member;
}

std::int64_t Json::count(std::string_view what) const {
  const auto number = parse_number<std::int64_t>(text);
  if (kind != Kind::Number || number.value_or(-1) < 0)
    reject("{} must be a whole number from 0 up, not {:.40}", what, kind == Kind::Number ? text : name_of(kind));
  return *number;
}

Json parse_json(std::string_view text, Lease& lease) {
  text = without_byte_order_mark(text);
  if (trimmed(text).empty()) return {Kind::Object};
  constexpr unsigned kFlags = rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag;
  rapidjson::MemoryStream stream(text.data(), text.size());
  Builder builder(lease);
  if (const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, builder); result.IsError())
    reject("the body is not JSON, at byte {}: {}", result.Offset(), rapidjson::GetParseError_En(result.Code()));
  if (stream.Tell() != text.size()) reject("the body is not JSON, at byte {}: it has a zero byte", stream.Tell());
  Json json = builder.take();
  if (json.kind != Kind::Object) reject("the JSON must be an object, not {}", name_of(json.kind));
  return json;
}

}  // namespace lobula::serve
