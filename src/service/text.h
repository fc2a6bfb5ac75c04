#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace lobula::service {

/// Nothing unless all of the text is one number that the type holds.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// "true", "on" or "1", and their opposites, in any case.
std::optional<bool> parse_bool(std::string_view text);

/// Empty text has no parts.
std::vector<std::string_view> split(std::string_view text, char separator);
/// Such as "[1,3,-1]".
std::string list_text(std::span<const std::int64_t> numbers);

/// With U+FFFD for each byte that is not UTF-8, which JSON and protobuf would refuse.
std::string valid_utf8(std::string_view text);
/// In quotes. It is a Python literal too.
std::string json_string(std::string_view text);
/// Fit for one part of a path, for a query, and for a file's name.
std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);
std::string base64_decoded(std::string_view text);

/// A small file, without its byte order mark.
std::string read_text(const std::filesystem::path& path, std::size_t limit);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline std::span<const std::byte> as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

}  // namespace lobula::service
