#include "stream/address.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "lobula/error.h"
#include "service/text.h"

namespace lobula::stream {
namespace {

constexpr std::string_view kHidden = "***";
constexpr std::string_view kSpace = " \t\r\n";
constexpr auto kNone = std::string::npos;

/// People write '@', '/' and spaces into passwords unescaped, so all up to the last '@' before the next address goes.
void hide_logins(std::string& text) {
  for (size_t scheme = text.find("://"); scheme != kNone; scheme = text.find("://", scheme + 1)) {
    const size_t colon = text.find(':', scheme + 3);
    const size_t at = text.rfind('@', text.find("://", scheme + 3));
    if (at != kNone && colon < at && text.find_first_of("/ ", scheme + 3) > colon) {
      text.replace(colon + 1, at - colon - 1, kHidden);
    }
  }
}

/// As in "?password=x&", "/user=a_password=x_channel=1" and "user-pw='x y'".
void hide_values(std::string& text) {
  for (const std::string_view key : {"password=", "passwd=", "pass=", "pwd=", "pw=", "token=", "secret=", "auth=",
                                     "passphrase=", "key=", "signature="}) {
    for (size_t at = lower_case(text).find(key); at != kNone; at = lower_case(text).find(key, at + 1)) {
      const size_t start = at + key.size();
      const bool quoted = start < text.size() && (text[start] == '"' || text[start] == '\'');
      const size_t end = quoted ? text.find(text[start], start + 1) : text.find_first_of("& \t\r\n", start);
      text.replace(start, end == kNone ? kNone : end + (quoted ? 1 : 0) - start, kHidden);
    }
  }
}

}  // namespace

SourceKind kind_of(std::string_view address) {
  if (address.find_first_not_of(kSpace) == kNone) throw InputError("a source's address is empty");
  if (address.starts_with("/dev/video") || address.starts_with("/dev/v4l/")) return SourceKind::V4l2;
  const size_t end = address.find("://");
  if (end == kNone || address.find_first_of(kSpace) < end) {
    std::error_code unreadable;
    const std::string_view first_word = address.substr(0, address.find_first_of(" !"));
    const bool describes = address.find(" ! ") != kNone || first_word.ends_with("src") ||
                           (first_word.ends_with("bin") && first_word.find_first_of("./") == kNone);
    return describes && !std::filesystem::exists(address, unreadable) ? SourceKind::Description : SourceKind::File;
  }
  const std::string scheme = lower_case(address.substr(0, end));
  if (scheme == "file") return SourceKind::File;
  if (scheme == "rtsp" || scheme == "rtsps") return SourceKind::Rtsp;
  if (scheme == "http" || scheme == "https") return SourceKind::Http;
  if (scheme == "v4l2") return SourceKind::V4l2;
  if (scheme == "argus") return SourceKind::Argus;
  throw InputError(fmt::format(
      "{}:// is not a kind of source. Give a file, an rtsp://, http://, v4l2:// or argus:// address, or a GStreamer "
      "description such as \"urisourcebin uri=... ! queue\"",
      scheme));
}

std::optional<bool> is_live(const SourceSettings& source) {
  const SourceKind kind = kind_of(source.address);
  if (source.live || kind == SourceKind::Description) return source.live;
  if (kind != SourceKind::Http) return kind != SourceKind::File;
  const std::string path = lower_case(source.address.substr(0, source.address.find('?')));
  return std::ranges::none_of(std::array{".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"},
                              [&](const char* extension) { return path.ends_with(extension); });
}

std::string without_password(std::string_view text) {
  std::string shown(text);
  hide_logins(shown);
  hide_values(shown);
  return shown;
}

}  // namespace lobula::stream
