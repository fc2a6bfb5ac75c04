#include "hub/options.h"

#include <CLI/CLI.hpp>
#include <cstdlib>

namespace lobula::hub {

std::optional<Options> parse_flags(int argc, char** argv) {
  Options options;
  service::mqtt::Options& broker = options.broker;
  std::string token_file;
  CLI::App app("Gathers cameras' reports from an MQTT broker, and shows them on a dashboard.", "lobula hub");
  app.set_version_flag("--version", "lobula " LOBULA_VERSION);
  app.footer("The broker's password comes from the variable MQTT_PASSWORD.");
  app.get_formatter()->column_width(38);
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type);
  };
  const auto range = [](int least, int most) { return CLI::Range(least, most).description(""); };
  add("--database", options.database, "FILE", "The SQLite file, made if it is absent [lobula-hub.db]");
  add("--keep-days", options.keep_days, "N", "Delete older statistics and events [keep all]")->check(range(1, 100'000));
  add("--host", options.http.address, "IP", "Listen here; 0.0.0.0 for all interfaces [127.0.0.1]");
  add("--port", options.http.port, "N", "Of the dashboard and the REST routes; 0 for any [8501]")
      ->check(range(0, 65535));
  add("--token-file", token_file, "FILE", "Demand the token in this file [that of LOBULA_TOKEN, if it is set]");
  CLI::Option* certificate = add("--tls-cert", options.http.certificate, "FILE", "Serve HTTPS, with this PEM chain");
  certificate->needs(add("--tls-key", options.http.key, "FILE", "Its PEM key")->needs(certificate));
  add("--broker", broker.host, "HOST", "The MQTT broker [127.0.0.1]")->envname("MQTT_BROKER_IP");
  add("--broker-port", broker.port, "N", "Its port [1883]")->envname("MQTT_BROKER_PORT")->check(range(1, 65535));
  add("--broker-user", broker.user, "NAME", "Log in to it")->envname("MQTT_USER");
  app.add_flag("--broker-tls", broker.tls, "Use TLS, trusting the system's authorities")->envname("MQTT_TLS");
  add("--broker-ca", broker.authority, "FILE", "Use TLS, trusting this PEM file")->envname("MQTT_CA_FILE");
  add("--topic", options.topic, "TOPIC", "On which devices publish their events [lobula/events]");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  }
  if (const char* password = std::getenv("MQTT_PASSWORD")) broker.password = password;
  broker.tls |= !broker.authority.empty();
  options.http.address = service::checked_address(options.http.address);
  options.token = service::read_token(token_file);
  return options;
}

}  // namespace lobula::hub
