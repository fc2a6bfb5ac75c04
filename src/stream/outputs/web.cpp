#include "stream/outputs/web.h"

#include "service/http/server.h"
#include "service/text.h"
#include "service/workers.h"
#include "stream/outputs/json.h"
#include "stream/outputs/metrics.h"

namespace lobula::stream {
namespace {

namespace http = service::http;
using service::Code;
using service::refuse;

class Web {
 public:
  Web(const Settings& settings, Pipeline& pipeline) : settings_(settings), pipeline_(pipeline), metrics_(pipeline) {
    const auto screen = [this](const http::Request& request) -> std::size_t {
      require_token(request, settings_.token);
      if (request.method != "GET") refuse_other_origins(request);
      return 0;
    };
    server_.emplace(http::ServerOptions{.endpoint = {.port = *settings.http_port, .address = settings.host},
                                        .endpoint_settings = "--host or --http"},
                    budget_, http::Handler{screen, std::bind_front(&Web::handle, this)});
    pipeline.set_http_port(server_->port());
    say(Level::Info, "HTTP is at {}", server_->url());
  }

  ~Web() { server_->drain(std::chrono::steady_clock::now() + std::chrono::seconds(30)); }

 private:
  /// The rest of a path that starts with `route`, or "" for the route itself.
  static std::optional<std::string> name_in(std::string_view path, const std::string& route) {
    if (path == route) return "";
    if (!path.starts_with(route + '/')) return std::nullopt;
    return service::valid_utf8(service::percent_decoded(path.substr(route.size() + 1)));
  }

  void handle(const std::shared_ptr<http::Request>& request, const http::Reply& reply) {
    if (request->method == "GET") return reply(get(*request));
    changer_.post([this, request, reply] {  // A camera may take seconds to let go.
      try {
        reply(change(*request));
      } catch (const std::exception&) {
        const service::Failure failure = service::current_failure();
        reply(http::error_response({failure.code, without_password(failure.message)}));
      }
    });
  }

  http::Response get(const http::Request& request) {
    const std::string_view path = path_of(request);
    if (path.empty()) return {page(), "text/html; charset=utf-8"};
    if (path == "/status" || path == "/sources") return {to_json(pipeline_.status())};
    if (path == "/metrics") return {metrics_.text(), "text/plain; version=0.0.4; charset=utf-8"};
    const std::optional<std::string> name = name_in(path, "/mjpeg");
    if (!name) refuse(Code::NotFound, "the routes are /, /status, /metrics, /mjpeg, /mjpeg/NAME, /sources and /clips");
    std::optional<http::Response> response = pipeline_.videos().mjpeg(*name);
    if (!response) refuse(Code::NotFound, "there is no source '{:.80}'; /status lists them", *name);
    return std::move(*response);
  }

  std::string page() const {
    const std::string query = settings_.token.empty() ? "" : "?token=" + service::percent_encoded(settings_.token);
    std::string links;
    for (const SourceStatus& source : pipeline_.status().sources)  // Their names need no escaping.
      links += fmt::format(R"( <a href="mjpeg/{0}{1}">{0}</a>)", source.name, query);
    return fmt::format(R"(<!doctype html><meta name="viewport" content="width=device-width"><title>Lobula</title>
<p><a href="status{0}">Status</a> <a href="metrics{0}">Metrics</a> Sources:{1}</p>
<img src="mjpeg{0}" alt="Live video" style="max-width: 100%">
)",
                       query, links);
  }

  http::Response change(const http::Request& request) {
    if (settings_.token.empty() && !settings_.host.starts_with("127.") && settings_.host != "::1")
      refuse(Code::Forbidden, "on an address that others reach, changes need a token; start with --token-file");
    const std::string_view path = path_of(request);
    if (request.method == "POST" && path == "/sources") return add(request);
    if (request.method == "POST" && path == "/clips") return keep(query_value(request, "source").value_or(""));
    const std::optional<std::string> name = name_in(path, "/sources");
    if (request.method != "DELETE" || !name)
      refuse(Code::WrongMethod, "the changes are POST /sources, DELETE /sources/NAME and POST /clips");
    if (!pipeline_.remove_source(*name))
      refuse(Code::NotFound, "there is no source '{:.80}'; /status lists them", *name);
    metrics_.forget(*name);
    return {"{}"};
  }

  http::Response add(const http::Request& request) {
    SourceSettings source = settings_.later_sources;
    source.name = query_value(request, "name").value_or("");
    source.address = query_value(request, "address").value_or("");
    if (source.address.empty()) service::reject("give ?address=ADDRESS, percent-encoded, and &name=NAME if you like");
    if (kind_of(source.address) == SourceKind::Description)
      refuse(Code::Forbidden,
             "a GStreamer description can write files, so only flags and configuration files give one");
    return {.body = fmt::format(R"({{"name":"{}"}})", pipeline_.add_source(std::move(source))), .status = 201};
  }

  http::Response keep(const std::string& name) {
    if (!settings_.clips && !settings_.chunks) service::reject("there is no folder for clips; start with --clips DIR");
    if (!name.empty() && std::ranges::count(pipeline_.status().sources, name, &SourceStatus::name) == 0)
      refuse(Code::NotFound, "there is no source '{:.80}'; /status lists them", service::valid_utf8(name));
    pipeline_.keep_clip(name);
    pipeline_.keep_chunks(name);
    return {.body = "{}", .status = 202};
  }

  const Settings& settings_;
  Pipeline& pipeline_;
  Metrics metrics_;
  service::Budget budget_{1 << 20};
  std::optional<http::Server> server_;
  service::Workers changer_{1};
};

}  // namespace

std::shared_ptr<void> serve_web(const Settings& settings, Pipeline& pipeline) {
  return std::make_shared<Web>(settings, pipeline);
}

}  // namespace lobula::stream
