#include "serve/http/routes.h"

#include <algorithm>
#include <array>

#include "lobula/machine.h"
#include "serve/http/assets.h"
#include "serve/http/inference.h"
#include "serve/limits.h"
#include "serve/management.h"
#include "serve/metrics.h"
#include "serve/shared.h"

namespace lobula::serve::http {
namespace {

struct Route;

/// A request on its way to an answer.
struct Exchange {
  Service& service;
  const Route& route;
  std::string name;  ///< This and the next come from the path.
  std::string version;
  std::shared_ptr<Request> request;
  Reply reply;

  /// Replies with what `make` gives, or with its error.
  template <class Make>
  void answer(Make make) const {
    Response response;
    try {
      response = make();
    } catch (const std::exception&) {
      response = error_response(current_failure());
    }
    reply(std::move(response));
  }
};

struct Route {
  std::string_view method;
  std::string_view path;  ///< A * stands for a name. After a model's, /versions/N may follow.
  void (*handle)(const Exchange&);
  std::string_view call;  ///< For manage().
  bool open = false;      ///< It needs no token: probes send none, and the page must load to ask for it.
};

void verdict(const Exchange& exchange, bool yes) { exchange.reply({.type = "text/plain", .status = yes ? 200 : 400}); }
void live(const Exchange& exchange) { verdict(exchange, exchange.service.is_live()); }
void ready(const Exchange& exchange) { verdict(exchange, exchange.service.is_ready()); }
void model_ready(const Exchange& exchange) {
  verdict(exchange, exchange.service.repository.is_ready(exchange.name, exchange.version));
}

void manage(const Exchange& exchange) {
  dispatch(exchange.service, exchange.route.call, [exchange] {
    exchange.answer([&] {
      Request& request = *exchange.request;
      decompress(request, limits::kControlBodyBytes);
      return Response{manage_in_json(exchange.service, exchange.route.call, exchange.name, exchange.version,
                                     parse_json(request.body, request.lease))};
    });
  });
}

void unsupported(const Exchange& exchange) {
  refuse(Code::Unsupported, "{} is not supported; see --log-verbose and the metrics", exchange.route.call);
}

void infer_now(const Exchange& exchange, bool picture) {
  Service& service = exchange.service;
  decompress(*exchange.request, service.options.max_body_bytes);
  const auto signature = [&] { return service.repository.find(exchange.name, exchange.version)->signature(); };
  serve::Request request = picture ? read_picture(exchange.request, exchange.name, exchange.version)
                                   : read_inference(exchange.request, exchange.name, exchange.version, signature);
  const bool binary = bool_parameter(request.parameters, "binary_data_output").value_or(false);
  service.repository.infer(std::move(request), [exchange, picture, binary](serve::Response result) {
    exchange.answer([&] {
      if (result.failure) return error_response(*result.failure);
      Response response = picture ? write_results(result) : write_inference(std::move(result), binary);
      compress(response, exchange.request->header("accept-encoding"));
      return response;
    });
  });
}

template <bool kPicture>
void infer(const Exchange& exchange) {
  const bool packed = !exchange.request->header("content-encoding").empty();
  exchange.service.resources.workers.post_if_large(packed ? SIZE_MAX : exchange.request->body.size(), [exchange] {
    try {
      infer_now(exchange, kPicture);
    } catch (const std::exception&) {
      exchange.reply(error_response(current_failure()));
    }
  });
}

std::string ports_json(const Signature& signature, const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports)
    text += fmt::format(R"({}{{"name":{},"datatype":"{}","shape":{}}})", text.empty() ? "" : ",",
                        json_string(port.name), name_of(port.type), list_text(signature.full_shape(port)));
  return '[' + text + ']';
}

std::string loaded_json(const ServedModel& model) {
  Statistics::Totals totals = model.statistics().totals();
  std::ranges::sort(totals.recent);
  const auto percentile = [&](std::size_t percent) -> std::string {
    if (totals.recent.empty()) return "null";
    const std::chrono::duration<double, std::milli> time = totals.recent[totals.recent.size() * percent / 100];
    return fmt::format("{:.3f}", time.count());
  };
  const Description* description = model.description();
  const Signature& signature = model.signature();
  return fmt::format(
      R"(,"task":{},"pictures":{},"device":{},"inputs":{},"outputs":{},"requests":{},"failures":{},"queued":{},)"
      R"("median_ms":{},"p99_ms":{})",
      json_string(description == nullptr ? "ensemble" : description->task), model.find_signature(true) != nullptr,
      json_string(model.device()), ports_json(signature, signature.inputs), ports_json(signature, signature.outputs),
      totals.successes.count, totals.failures.count, model.statistics().pending.load(), percentile(50), percentile(99));
}

void list_models(const Exchange& exchange) {
  exchange.service.resources.workers.post([exchange] {
    exchange.answer([&] {
      std::string models;
      for (const Repository::Status& status : exchange.service.repository.index())
        models += fmt::format(R"({}{{"name":{},"version":"{}","state":"{}","reason":{}{}}})", models.empty() ? "" : ",",
                              json_string(status.name), status.version, status.state, json_string(status.reason),
                              status.model ? loaded_json(*status.model) : "");
      return Response{fmt::format(R"({{"version":"{}","ready":{},"models":[{}]}})", version(),
                                  exchange.service.is_ready(), models)};
    });
  });
}

void page(const Exchange& exchange) {
  constexpr std::string_view kPolicy = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'";
  exchange.reply({.body = std::string(assets::kPage),
                  .type = "text/html; charset=utf-8",
                  .headers = {{"Content-Security-Policy", std::string(kPolicy)}}});
}
void script(const Exchange& exchange) {
  exchange.reply({std::string(assets::kScript), "text/javascript; charset=utf-8"});
}
void style(const Exchange& exchange) { exchange.reply({std::string(assets::kStyle), "text/css; charset=utf-8"}); }
void open_api(const Exchange& exchange) { exchange.reply({std::string(assets::kOpenApi)}); }

/// The first that fits is taken.
constexpr std::array kRoutes = std::to_array<Route>({
    {"POST", "/v2/models/*/infer", infer<false>},
    {"POST", "/v1/models/*/predict", infer<true>},
    {"GET", "/v2/health/live", live, "", true},
    {"GET", "/v2/health/ready", ready, "", true},
    {"GET", "/v2", manage, "ServerMetadata"},
    {"GET", "/v2/models/stats", manage, "ModelStatistics"},
    {"GET", "/v2/models/*", manage, "ModelMetadata"},
    {"GET", "/v2/models/*/ready", model_ready},
    {"GET", "/v2/models/*/config", manage, "ModelConfig"},
    {"GET", "/v2/models/*/stats", manage, "ModelStatistics"},
    {"POST", "/v2/repository/index", manage, "RepositoryIndex"},
    {"POST", "/v2/repository/models/*/load", manage, "RepositoryModelLoad"},
    {"POST", "/v2/repository/models/*/unload", manage, "RepositoryModelUnload"},
    {"GET", "/v2/systemsharedmemory/status", manage, "SystemSharedMemoryStatus"},
    {"GET", "/v2/systemsharedmemory/region/*/status", manage, "SystemSharedMemoryStatus"},
    {"POST", "/v2/systemsharedmemory/region/*/register", manage, "SystemSharedMemoryRegister"},
    {"POST", "/v2/systemsharedmemory/region/*/unregister", manage, "SystemSharedMemoryUnregister"},
    {"POST", "/v2/systemsharedmemory/unregister", manage, "SystemSharedMemoryUnregister"},
    {"GET", "/v2/cudasharedmemory/status", manage, "CudaSharedMemoryStatus"},
    {"GET", "/v2/cudasharedmemory/region/*/status", manage, "CudaSharedMemoryStatus"},
    {"POST", "/v2/cudasharedmemory/region/*/register", manage, "CudaSharedMemoryRegister"},
    {"POST", "/v2/cudasharedmemory/region/*/unregister", manage, "CudaSharedMemoryUnregister"},
    {"POST", "/v2/cudasharedmemory/unregister", manage, "CudaSharedMemoryUnregister"},
    {"", "/v2/trace/setting", unsupported, "tracing"},
    {"", "/v2/models/*/trace/setting", unsupported, "tracing"},
    {"", "/v2/logging", unsupported, "changing the log"},
    {"GET", "/v1/models", list_models},
    {"GET", "/openapi.json", open_api, "", true},
    {"GET", "/page.js", script, "", true},
    {"GET", "/page.css", style, "", true},
    {"GET", "", page, "", true},
});

std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

struct Match {
  const Route* route = nullptr;
  std::string_view name;
  std::string_view version;
};

std::optional<Match> match(const Route& route, std::string_view path) {
  constexpr std::string_view kVersions = "/versions/";
  const std::size_t star = route.path.find('*');
  if (star == std::string::npos) return path == route.path ? std::optional(Match{&route}) : std::nullopt;
  if (!path.starts_with(route.path.substr(0, star))) return std::nullopt;
  path.remove_prefix(star);
  Match found{&route, take_segment(path)};
  if (route.path.substr(3).starts_with("/models/") && path.starts_with(kVersions)) {
    path.remove_prefix(kVersions.size());
    found.version = take_segment(path);
  }
  return !found.name.empty() && path == route.path.substr(star + 1) ? std::optional(found) : std::nullopt;
}

Match find_route(const Request& request) {
  const std::string_view path = path_of(request);
  for (const Route& route : kRoutes)
    if (const std::optional<Match> found = match(route, path)) return *found;
  return {};
}

std::size_t screen(const Service& service, const Request& request) {
  const Route* route = find_route(request).route;
  if ((route == nullptr || !route->open) && !service.admits(request.header("authorization")))
    refuse(Code::Unauthorised, "{}", kNeedsToken);
  refuse_other_origins(request);
  const bool infers = route != nullptr && (route->handle == infer<false> || route->handle == infer<true>);
  return infers ? service.options.max_body_bytes : limits::kControlBodyBytes;
}

void handle(Service& service, const std::shared_ptr<Request>& request, const Reply& reply) {
  const auto [route, name, version] = find_route(*request);
  if (route == nullptr)
    refuse(Code::NotFound, "there is no route {:.200}; /openapi.json lists them", path_of(*request));
  if (!route->method.empty() && route->method != request->method) {
    Response response = error_response({Code::WrongMethod, fmt::format("this route takes {}", route->method)});
    response.headers.emplace_back("Allow", route->method);
    return reply(std::move(response));
  }
  route->handle(
      {service, *route, valid_utf8(percent_decoded(name)), valid_utf8(percent_decoded(version)), request, reply});
}

}  // namespace

Handler inference_routes(Service& service) {
  return {std::bind_front(screen, std::cref(service)), std::bind_front(handle, std::ref(service))};
}

Handler metrics_route(Service& service) {
  return {[](const Request& /*request*/) { return std::size_t{0}; },
          [metrics = std::make_shared<Metrics>(service)](const std::shared_ptr<Request>& request, const Reply& reply) {
            if (path_of(*request) != "/metrics") refuse(Code::NotFound, "this port has only /metrics");
            if (request->method != "GET") refuse(Code::WrongMethod, "this route takes GET");
            reply({metrics->text(), "text/plain; version=0.0.4; charset=utf-8"});
          }};
}

}  // namespace lobula::serve::http
