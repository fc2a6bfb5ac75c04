#include "import/hub/repository.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "import/hub/http.h"

namespace lobula::hub {
namespace {

constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./";
constexpr long kDefaultStallSeconds = 60;

/// Whether the path, appended to a folder, names something inside it.
bool stays_inside(const std::string& path) {
  const std::string enclosed = "/" + path + "/";
  const auto has = [&](std::string_view part) { return enclosed.find(part) != std::string::npos; };
  return !has("//") && !has("/./") && !has("/../") && !has({"\0", 1});
}

std::string percent_encoded(std::string_view path) {
  std::string encoded;
  for (const char byte : path) {
    const bool plain = kNameCharacters.find(byte) != std::string_view::npos;
    encoded += plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return encoded;
}

/// As Hugging Face's own clients choose it.
std::filesystem::path home() {
  if (const std::string given = environment("HF_HOME"); !given.empty()) return given;
  const std::string xdg = environment("XDG_CACHE_HOME");
  return (xdg.empty() ? environment("HOME") + "/.cache" : xdg) + "/huggingface";
}

std::string endpoint() {
  std::string url = environment("HF_ENDPOINT");
  if (url.empty()) return "https://huggingface.co";
  if (!url.starts_with("https://") && !url.starts_with("http://"))
    fail<InputError>("HF_ENDPOINT must start with https:// or http://");
  url.erase(url.find_last_not_of('/') + 1);
  return url;
}

std::string token() {
  std::string text = environment("HF_TOKEN");
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte <= ' ' || byte > '~'; }))
    fail<InputError>("HF_TOKEN holds a space, a line break or a character that is not ASCII; copy the token again");
  return text;
}

std::string explain(const HttpOutcome& outcome, bool has_token) {
  switch (outcome.status) {
    case 200: return fmt::format("the download stopped short ({}); try again", outcome.failure);
    case 401:
      // The Hub does not tell strangers whether a repository exists.
      return has_token ? "the server refused HF_TOKEN (HTTP 401); check the token and the repository's name"
                       : "the repository is private, gated or does not exist (HTTP 401); check the name, or set "
                         "HF_TOKEN to a token that may read it";
    case 403:
      return "access is denied (HTTP 403); accept the model's terms on its page and set HF_TOKEN, or check that your "
             "mirror or proxy allows it";
    case 404: return "there is no such repository or file (HTTP 404); check the name";
    default:
      if (outcome.status >= 400 || outcome.failure.empty())
        return fmt::format("the server answered HTTP {}; try again later", outcome.status);
      return fmt::format("it is not cached, and the server cannot be reached ({}); check the network and HF_ENDPOINT",
                         outcome.failure);
  }
}

/// `subject` names in messages what is at `path` on the server.
void download(const std::string& subject, const std::string& path, std::int64_t max_bytes,
              const decltype(HttpRequest::receive)& receive) {
  std::int64_t received = 0;
  const auto receive_within_limit = [&](std::string_view piece, std::int64_t total) {
    received += std::ssize(piece);
    if (std::max(received, total) > max_bytes)
      fail<FileError>("hf:{}: the download is over the limit of {} bytes", subject, max_bytes);
    receive(piece, total);
  };
  const long patience = std::strtol(environment("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
  const HttpRequest request{endpoint() + percent_encoded(path), token(), patience > 0 ? patience : kDefaultStallSeconds,
                            receive_within_limit};
  const HttpOutcome outcome = http_get(request);
  if (outcome.status != 200 || !outcome.failure.empty())
    fail<FileError>("hf:{}: {}", subject, explain(outcome, !request.bearer_token.empty()));
}

}  // namespace

Repository::Repository(std::string name, Progress progress)
    : name_(std::move(name)), progress_(std::move(progress)), cache_(home() / "lobula" / name_) {
  if (std::ranges::count(name_, '/') != 1 || name_.find_first_not_of(kNameCharacters) != std::string::npos ||
      !stays_inside(name_))
    fail<InputError>("hf:{} is not a repository's name; write hf:OWNER/REPO or hf:OWNER/REPO/FILE", name_);
}

std::vector<std::string> Repository::list_files() const {
  std::string answer;
  download(name_, "/api/models/" + name_, limits::kJsonBytes,
           [&](std::string_view piece, std::int64_t /*total*/) { answer += piece; });
  try {
    const auto description = nlohmann::json::parse(answer);
    std::vector<std::string> files;
    for (const auto& file : description.at("siblings")) files.push_back(file.at("rfilename").get<std::string>());
    return files;
  } catch (const nlohmann::json::exception&) {
    fail<FileError>("hf:{0}: the server's answer is no list of files; check HF_ENDPOINT, or write hf:{0}/FILE", name_);
  }
}

std::filesystem::path Repository::fetch(const std::string& file) const {
  if (!stays_inside(file))
    fail<InputError>("hf:{}: '{}' is not a path inside the repository; write it without '.', '..' or '//'", name_,
                     file);
  std::filesystem::path path = cache_ / "files" / file;
  if (std::error_code absent; std::filesystem::is_regular_file(path, absent)) return path;

  const std::string task = "Downloading " + file;
  std::optional<AtomicFile> cached;  // Opened by the first bytes, so that a mistyped name leaves no folder behind.
  std::int64_t done = 0;
  download(name_ + "/" + file, "/" + name_ + "/resolve/main/" + file, limits::kWeightFileBytes,
           [&](std::string_view piece, std::int64_t total) {
             if (!cached) cached.emplace(path);
             cached->write(piece);
             done += std::ssize(piece);
             if (progress_ && done != total) progress_(task, done, total);
           });
  if (!cached) fail<FileError>("hf:{}/{}: the server sent an empty file; try again later", name_, file);
  cached->commit();
  if (progress_) progress_(task, done, done);
  return path;
}

}  // namespace lobula::hub
