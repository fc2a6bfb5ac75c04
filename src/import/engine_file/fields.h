// The numbers, texts and lists that an engine file is made of.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"

namespace lobula::engine_file {

static_assert(std::endian::native == std::endian::little, "Engine files are little-endian.");

[[noreturn]] inline void fail_damaged(std::string_view how) {
  fail<ModelError>("is a damaged engine file: {}; copy or build it again", how);
}

struct FieldWriter {
  std::string bytes;

  template <class Number>
  void number(Number value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void count(std::size_t value) { number<std::uint64_t>(value); }
  void text(std::string_view value) {
    count(value.size());
    bytes += value;
  }
  template <class Items, class Write>
  void list(const Items& items, Write write) {
    count(items.size());
    for (const auto& item : items) write(item);
  }
  template <class Number>
  void numbers(const std::vector<Number>& values) {
    list(values, [&](Number value) { number(value); });
  }
  void texts(const std::vector<std::string>& values) {
    list(values, [&](const std::string& value) { text(value); });
  }
  void dictionary(const std::map<std::string, std::string>& entries) {
    list(entries, [&](const auto& entry) {
      text(entry.first);
      text(entry.second);
    });
  }
};

/// Nothing is allocated ahead of the bytes that it comes from, so a false count costs nothing.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) fail_damaged("a field runs past the end of its section");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <class Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::uint64_t count() { return number<std::uint64_t>(); }
  std::string text() { return std::string(take(count())); }
  template <class Read>
  auto list(Read read) {
    std::vector<decltype(read())> items;
    for (std::uint64_t left = count(); left > 0; --left) items.push_back(read());
    return items;
  }
  template <class Number>
  std::vector<Number> numbers() {
    return list([&] { return number<Number>(); });
  }
  std::vector<std::string> texts() {
    return list([&] { return text(); });
  }
  /// A list of names, each with a value.
  template <class Read>
  auto named(Read read) {
    std::map<std::string, decltype(read())> entries;
    for (std::uint64_t left = count(); left > 0; --left) {
      std::string name = text();
      entries.insert_or_assign(std::move(name), read());
    }
    return entries;
  }
  std::map<std::string, std::string> dictionary() {
    return named([&] { return text(); });
  }

 private:
  std::string_view rest_;
};

}  // namespace lobula::engine_file
