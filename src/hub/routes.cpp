#include "hub/routes.h"

#include <algorithm>
#include <array>

#include "hub/assets.h"
#include "hub/limits.h"
#include "hub/listing.h"
#include "service/log.h"
#include "service/telemetry/topics.h"
#include "service/text.h"

namespace lobula::hub {
namespace {

namespace http = service::http;
using http::Response;
using service::Code;
using service::reject;

/// A device that is silent for this long is offline.
constexpr Time kSilence = 4 * service::topics::kHealthSeconds * kSecond;

struct Call {
  Hub& hub;
  const http::Request& request;
  std::vector<std::string> parts;  ///< What the path has for each * of its route.

  Store& store() const { return hub.store; }
  const std::string& id() const { return parts.at(0); }
  Fields body() const { return Fields(request.body.empty() ? std::string_view("{}") : request.body); }

  Device device() const {
    std::optional<Device> device = store().device(id());
    if (!device) refuse(Code::NotFound, "there is no device '{:.200}'", id());
    return *device;
  }

  Statistic statistic() const {
    const Time time = parse_seconds(parts.at(1), "the timestamp");
    const std::vector<Statistic> found = store().statistics(device().id, {time, time}, 1);
    if (found.empty()) refuse(Code::NotFound, "the device has no statistic of the time {:.40}", parts.at(1));
    return found.front();
  }

  Period period() const {
    const auto end = [&](const char* date, const char* timestamp, Time otherwise) {
      if (const std::string text = query_value(request, date).value_or(""); !text.empty())
        return parse_date(text, date);
      const std::string text = query_value(request, timestamp).value_or("");
      return text.empty() ? otherwise : parse_seconds(text, timestamp);
    };
    return {end("datefrom", "timestampfrom", 0), end("dateto", "timestampto", kEndOfTime)};
  }

  std::int64_t number(const char* name, std::int64_t otherwise, std::int64_t most) const {
    const auto text = query_value(request, name);
    const std::int64_t number = text ? service::parse_number<std::int64_t>(*text).value_or(0) : otherwise;
    if (number < 1 || number > most) reject("{} must be a whole number from 1 to {}", name, most);
    return number;
  }

  Response list(Listing listing) const { return list_statistics(std::move(listing), hub.store, hub.page_store); }
};

Response home(const Call& call) {
  if (call.request.header("accept").find("text/html") == std::string_view::npos)
    return {.body = R"({"statusCode":200})", .headers = {{"Vary", "Accept"}}};
  // Pictures and clips come straight from the devices.
  constexpr const char* kPolicy = "default-src 'self'; img-src * data:; media-src *; frame-ancestors 'none'";
  return {.body = std::string(assets::kPage),
          .type = "text/html; charset=utf-8",
          .headers = {{"Vary", "Accept"}, {"Content-Security-Policy", kPolicy}, {"Referrer-Policy", "no-referrer"}}};
}

Response asset(const Call& call) {
  const auto found = std::ranges::find(assets::kFiles, call.parts.at(0), &assets::File::name);
  if (found == assets::kFiles.end()) refuse(Code::NotFound, "the dashboard has no such file");
  return {std::string(found->text), found->name.ends_with(".css") ? "text/css" : "text/javascript; charset=utf-8"};
}

Response status(const Call& call) {
  const Time time = now();
  return {fmt::format(R"({{"broker_connected":{},"timestamp":{:.3f},"devices":{}}})", call.hub.collector.is_connected(),
                      static_cast<double>(time) / kSecond, call.store().states_json(time - kSilence))};
}

Response devices(const Call& call) {
  std::string list;
  for (const Device& device : call.store().devices()) list += (list.empty() ? "" : ",") + open_json(device) + '}';
  return {'[' + list + ']'};
}

Response with_statistics(const Call& call, const Device& device) {
  return call.list({.devices = {device.id}, .opening = open_json(device) + R"(,"statistics":[)", .closing = "]}"});
}

Device changed(Device device, const Fields& fields) {
  if (fields.has("description")) device.description = fields.text("description");
  if (fields.has("file_server_address")) device.file_server_address = fields.text("file_server_address");
  return device;
}

Response add_device(const Call& call) {
  const Device device = changed({call.body().name("id")}, call.body());
  call.store().transaction([&] {
    if (!call.store().add_device(device.id)) refuse(Code::AlreadyExists, "there is a device '{}' already", device.id);
    call.store().update(device);
  });
  return with_statistics(call, device);
}

Response get_device(const Call& call) { return with_statistics(call, call.device()); }

Response change_device(const Call& call) {
  call.store().transaction([&] { call.store().update(changed(call.device(), call.body())); });
  return get_device(call);
}

Response remove_device(const Call& call) {
  const Device device = call.device();
  call.store().remove_device(device.id);
  return with_statistics(call, device);
}

Response all_statistics(const Call& call) {
  Listing listing{.period = call.period()};
  for (const Device& device : call.store().devices()) listing.devices.push_back(device.id);
  return call.list(std::move(listing));
}

Response statistics(const Call& call) { return call.list({{call.id()}, call.period()}); }

bool is_alert_type(const Fields& fields) {
  const std::string type = lower_case(fields.name("statistic_type"));
  if (type == "alert" || type == service::topics::kAlerts) return true;
  if (type != "report" && type != "reports" && type != service::topics::kReports)
    reject("statistic_type must be REPORT or ALERT");
  return false;
}

Response add_statistic(const Call& call) {
  const Fields fields = call.body();
  const Statistic statistic{fields.time("datetime"), is_alert_type(fields), fields.count("people_total"),
                            fields.count("people_with_mask"), fields.count("people_without_mask")};
  if (!call.store().add(call.device().id, statistic))
    refuse(Code::AlreadyExists, "the device has a statistic of that time already");
  return {to_json(call.id(), statistic)};
}

Response get_statistic(const Call& call) { return {to_json(call.id(), call.statistic())}; }

Response change_statistic(const Call& call) {
  const Fields fields = call.body();
  Statistic statistic = call.statistic();
  if (fields.has("statistic_type")) statistic.is_alert = is_alert_type(fields);
  if (fields.has("people_total")) statistic.total = fields.count("people_total");
  if (fields.has("people_with_mask")) statistic.with_mask = fields.count("people_with_mask");
  if (fields.has("people_without_mask")) statistic.without_mask = fields.count("people_without_mask");
  call.store().update(call.id(), statistic);
  return {to_json(call.id(), statistic)};
}

Response remove_statistic(const Call& call) {
  const Statistic statistic = call.statistic();
  call.store().remove_statistic(call.id(), statistic.time);
  return {to_json(call.id(), statistic)};
}

Response files(const Call& call) { return {call.store().files_json(call.id())}; }

Response events(const Call& call) {
  return {call.store().events_json(call.device().id, call.period(), call.number("limit", 100, limits::kEventsAtOnce))};
}

Response alerts(const Call& call) {
  return {call.store().alerts_json(call.device().id, call.period(), call.number("limit", 100, limits::kEventsAtOnce))};
}

Response totals(const Call& call) {
  const Time step = call.number("step", 3600, limits::kCount) * kSecond;
  return {call.store().totals_json(call.device().id, call.period(), step)};
}

Response command(const Call& call) {
  call.hub.collector.send_command(call.device().id, call.body().name("command"));
  return {.body = "{}", .status = 202};
}

struct Route {
  std::string_view method;
  std::string_view path;
  Response (*answer)(const Call&);
  bool is_open = false;  ///< It tells nothing of any device, so it needs neither the token nor the database.
};

constexpr std::array kRoutes = std::to_array<Route>({
    {"GET", "", home, true},
    {"GET", "/assets/*", asset, true},
    {"GET", "/status", status},
    {"GET", "/devices", devices},
    {"POST", "/devices", add_device},
    {"GET", "/devices/*", get_device},
    {"PUT", "/devices/*", change_device},
    {"DELETE", "/devices/*", remove_device},
    {"GET", "/statistics", all_statistics},
    {"GET", "/devices/*/statistics", statistics},
    {"POST", "/devices/*/statistics", add_statistic},
    {"GET", "/devices/*/statistics/*", get_statistic},
    {"PUT", "/devices/*/statistics/*", change_statistic},
    {"DELETE", "/devices/*/statistics/*", remove_statistic},
    {"GET", "/files/*", files},
    {"GET", "/devices/*/events", events},
    {"GET", "/devices/*/alerts", alerts},
    {"GET", "/devices/*/totals", totals},
    {"POST", "/devices/*/commands", command},
});

std::optional<std::vector<std::string>> match(std::string_view pattern, std::string_view path) {
  const auto wanted = service::split(pattern, '/');
  const auto given = service::split(path, '/');
  if (wanted.size() != given.size()) return std::nullopt;
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] != "*" && wanted[i] != given[i]) return std::nullopt;
    if (wanted[i] == "*") parts.push_back(service::percent_decoded(given[i]));
  }
  return parts;
}

std::pair<const Route&, std::vector<std::string>> find_route(const http::Request& request) {
  bool has_other_methods = false;
  for (const Route& route : kRoutes) {
    auto parts = match(route.path, path_of(request));
    if (parts && route.method == request.method) return {route, std::move(*parts)};
    has_other_methods |= parts.has_value();
  }
  if (has_other_methods) refuse(Code::WrongMethod, "this address does not take {:.20}", request.method);
  refuse(Code::NotFound, "there is nothing at {:.200}", path_of(request));
}

Response answer(const Route& route, const Call& call) {
  try {
    return route.answer(call);
  } catch (const std::exception&) {
    const service::Failure failure = service::current_failure();
    if (failure.code == Code::Internal) log(service::Level::Error, failure.message);
    Response response = http::error_response(failure);
    // MaskCam's clients look for "detail".
    response.body.insert(1, fmt::format(R"("detail":{},)", service::json_string(failure.message)));
    return response;
  }
}

}  // namespace

http::Handler routes(Hub& hub) {
  return {.screen =
              [&hub](const http::Request& request) {
                if (!find_route(request).first.is_open) require_token(request, hub.token);
                refuse_other_origins(request);
                return limits::kObjectBytes;
              },
          .handle =
              [&hub](const std::shared_ptr<http::Request>& request, const http::Reply& reply) {
                const auto found = find_route(*request);
                const auto task = [&hub, request, reply, found] {
                  reply(answer(found.first, {hub, *request, found.second}));
                };
                found.first.is_open ? task() : hub.worker.post(task);
              }};
}

}  // namespace lobula::hub
