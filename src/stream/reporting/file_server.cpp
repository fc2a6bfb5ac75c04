#include "stream/reporting/file_server.h"

#include <algorithm>

#include "service/http/files.h"
#include "service/text.h"
#include "stream/limits.h"

namespace lobula::stream {
namespace {

namespace http = service::http;

bool is_video(std::string_view name) { return !name.starts_with('.') && lower_case(name).ends_with(".mp4"); }

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char c : service::valid_utf8(text)) escaped += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string(1, c);
  return escaped;
}

http::Response listing(const std::filesystem::path& folder, const std::string& token) {
  const std::string query = token.empty() ? "" : "?token=" + service::percent_encoded(token);
  std::string page = "<!doctype html>\n<title>Saved videos</title>\n<h1>Saved videos</h1>\n<ul>\n";
  for (const std::string& name : saved_videos(folder))
    page += fmt::format("<li><a href=\"{}{}\">{}</a></li>\n", service::percent_encoded(name), query, html_text(name));
  return {page + "</ul>\n", "text/html; charset=utf-8"};
}

http::Response video(const http::Request& request, const std::filesystem::path& folder, const std::string& name) {
  if (!is_video(name)) refuse(service::Code::NotFound, "there is no video '{:.200}'", service::valid_utf8(name));
  http::Response response = file_response(request, folder, name, "video/mp4");
  response.headers.emplace_back("Content-Disposition", "attachment");  // A link saves it, and a <video> still plays it.
  return response;
}

http::Handler routes(const std::filesystem::path& folder, const std::string& token) {
  return {.screen = [token](const http::Request& request) -> std::size_t {
            require_token(request, token);
            if (request.method != "GET") refuse(service::Code::WrongMethod, "videos can only be fetched, with GET");
            return 0;
          },
          .handle =
              [folder, token](const std::shared_ptr<http::Request>& request, const http::Reply& reply) {
                const std::string_view path = path_of(*request);
                reply(path.empty() ? listing(folder, token)
                                   : video(*request, folder, service::percent_decoded(path.substr(1))));
              }};
}

}  // namespace

std::vector<std::string> saved_videos(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;  // The folder is absent until a video is kept, and files go while it is read.
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    std::string name = entry->path().filename();
    if (is_video(name) && is_regular_file(entry->symlink_status(error))) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  names.erase(names.begin(), names.end() - std::min(std::ssize(names), kMostListedVideos));
  return names;
}

FileServer::FileServer(const std::filesystem::path& folder, const service::Endpoint& endpoint, const std::string& token)
    : server_({.endpoint = endpoint, .endpoint_settings = "fileserver-port"}, budget_, routes(folder, token)) {}

}  // namespace lobula::stream
