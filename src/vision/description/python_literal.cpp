#include "vision/description/python_literal.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/limits.h"

namespace lobula {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  const int trailing = static_cast<int>(code >= 0x80) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  const std::uint32_t marker = trailing == 0 ? 0 : 0xff80U >> trailing;
  text += static_cast<char>(marker | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  PythonLiteral whole() {
    PythonLiteral result = value(0);
    skip_space();
    if (at_ != text_.size()) expected("the end");
    return result;
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    fail<ModelError>("{} was expected at character {}", what, at_ + 1);
  }

  void skip_space() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool take(char wanted) {
    skip_space();
    if (at_ == text_.size() || text_[at_] != wanted) return false;
    ++at_;
    return true;
  }

  PythonLiteral value(int depth) {
    if (depth > limits::kMetadataNesting)
      fail<ModelError>("it nests deeper than the limit of {}", limits::kMetadataNesting);
    if (take('{')) return collection('}', depth);
    if (take('[')) return collection(']', depth);
    if (take('(')) return collection(')', depth);
    if (take('\'')) return {quoted('\'')};
    if (take('"')) return {quoted('"')};
    const std::size_t start = at_;
    at_ = std::min(text_.find_first_of(" \t\r\n,:{}[]()'\"", at_), text_.size());
    if (at_ == start) expected("a value");
    return {std::string(text_.substr(start, at_ - start))};
  }

  PythonLiteral collection(char close, int depth) {
    PythonLiteral result{.is_collection = true};
    while (!take(close)) {
      if (close == '}') {
        result.keys.push_back(value(depth + 1).text);
        if (!take(':')) expected("':'");
      }
      result.items.push_back(value(depth + 1));
      if (take(close)) break;
      if (!take(',')) expected(fmt::format("',' or '{}'", close));
    }
    return result;
  }

  char next_in_string() {
    if (at_ == text_.size()) expected("a closing quote");
    return text_[at_++];
  }

  std::uint32_t code_point(std::size_t digit_count) {
    const std::string_view digits = text_.substr(at_, digit_count);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (static_cast<std::size_t>(end - digits.data()) != digit_count || code > 0x10ffff)
      expected("a character's hexadecimal code");
    at_ += digit_count;
    return code;
  }

  std::string quoted(char quote) {
    std::string content;
    for (char c = next_in_string(); c != quote; c = next_in_string()) {
      if (c != '\\') {
        content += c;
        continue;
      }
      switch (const char escaped = next_in_string()) {
        case 'n': content += '\n'; break;
        case 'r': content += '\r'; break;
        case 't': content += '\t'; break;
        case 'x': append_utf8(content, code_point(2)); break;
        case 'u': append_utf8(content, code_point(4)); break;
        case 'U': append_utf8(content, code_point(8)); break;
        default: content += escaped;
      }
    }
    return content;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

}  // namespace

const PythonLiteral* PythonLiteral::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key);
  return found != keys.end() ? &items[found - keys.begin()] : nullptr;
}

std::string python_string(std::string_view text) {
  std::string literal = "'";
  for (const char c : text) {
    if (c == '\'' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + "'";
}

PythonLiteral parse_python_literal(std::string_view text) {
  if (std::ssize(text) > limits::kMetadataValueBytes)
    fail<ModelError>("its {} bytes are over the limit of {}", text.size(), limits::kMetadataValueBytes);
  return Parser(text).whole();
}

}  // namespace lobula
