#include "serve/options.h"

#include <getopt.h>

#include <algorithm>
#include <functional>

#include "lobula/machine.h"
#include "serve/limits.h"
#include "serve/models/settings.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

constexpr std::string_view kBool = "BOOL";
constexpr std::int64_t kYear = 365 * 86'400;
constexpr std::int64_t kTerabyte = std::int64_t{1} << 40;

struct Flag {
  std::string name;
  std::string_view placeholder;  ///< A BOOL may be left out, and is then true.
  std::string_view help;         ///< Empty for an old spelling, which the help leaves out.
  std::function<void(const std::string&)> use;
};

/// What flags say of other flags. It is applied once all are read, so that their order is free.
struct Pending {
  std::string host = "127.0.0.1";
  std::string certificate;
  std::string key;
  std::string grpc_roots;
  std::string token_file;
  bool grpc_tls = false;
  bool grpc_mutual = false;
};

std::int64_t whole(std::string_view text, std::int64_t least, std::int64_t most) {
  const auto number = parse_number<std::int64_t>(text);
  if (!number || *number < least || *number > most)
    reject("it takes a whole number from {} to {}, not '{}'", least, most, text);
  return *number;
}

bool truth(std::string_view text) {
  const auto value = parse_bool(text);
  if (!value) reject("it takes true or false, not '{}'", text);
  return *value;
}

template <class Target>
auto number(Target& target, std::int64_t least, std::int64_t most) {
  return [&target, least, most](const std::string& text) { target = Target(whole(text, least, most)); };
}
auto boolean(bool& target) {
  return [&target](const std::string& text) { target = truth(text); };
}
template <class Target>
auto word(Target& target) {
  return [&target](const std::string& text) { target = text; };
}

void add_model_flags(std::vector<Flag>& flags, Options& options) {
  const auto repository = [&](const std::string& text) { options.repositories.emplace_back(text); };
  const auto control = [&](const std::string& text) {
    const std::string mode = lower_case(text);
    if (mode != "none" && mode != "poll" && mode != "explicit")
      reject("it takes none, poll or explicit, not '{}'", text);
    options.control = mode == "none" ? Control::None : mode == "poll" ? Control::Poll : Control::Explicit;
  };
  const auto control_if = [&](Control mode) {
    return [&options, mode](const std::string& text) { options.control = truth(text) ? mode : options.control; };
  };
  const auto backend = [&](const std::string& text) {
    constexpr std::string_view kKey = "default-max-batch-size=";
    const std::size_t at = text.find(kKey);
    if (at == std::string::npos) return options.ignored.push_back("--backend-config=" + text);
    options.default_max_batch = whole(text.substr(at + kKey.size()), 0, limits::kBatch);
  };
  const auto ignored_if_true = [&](const char* name) {
    return [&options, name](const std::string& text) {
      if (truth(text)) options.ignored.emplace_back(name);
    };
  };
  flags.insert(
      flags.end(),
      {{"model-repository", "DIR", "A folder of models; it may be given again", repository},
       {"model-store", "DIR", "", repository},
       {"model-control-mode", "MODE", "none (the default), poll, or explicit for load and unload calls", control},
       {"allow-poll-model-repository", kBool, "", control_if(Control::Poll)},
       {"allow-model-control", kBool, "", control_if(Control::Explicit)},
       {"load-model", "NAME", "In explicit mode, a model to start with, or * for all",
        [&](const std::string& text) { options.load_models.push_back(text); }},
       {"repository-poll-secs", "N", "In poll mode, the time between scans (15)",
        number(options.poll_interval, 1, kYear)},
       {"model-config-name", "NAME", "Prefer each model's configs/NAME.pbtxt", word(options.config_name)},
       {"backend-config", "KEY=VALUE", "default-max-batch-size=N, for models that set none (8)", backend},
       {"strict-model-config", kBool, "", ignored_if_true("--strict-model-config=true")},
       {"disable-auto-complete-config", kBool, "", ignored_if_true("--disable-auto-complete-config")},
       {"device", "NAME", "auto (the default: every GPU, or else the CPU), cpu, cuda or cuda:N",
        [&](const std::string& text) { options.model.device = lower_case(text); }},
       {"precision", "NAME", "auto (the default), fp32, fp16 or int8",
        [&](const std::string& text) { options.model.precision = parse_precision(text); }},
       {"threads", "N", "CPU threads for each model; by default one for each core",
        number(options.model.threads, 0, 1024)},
       {"tune", kBool, "Time each layer's best few GPU kernels at load", boolean(options.model.tune)},
       {"gpu-decode", kBool, "Decode JPEGs on the GPU, where nvJPEG is present (true)", boolean(options.gpu_decode)},
       {"trust-kernels", kBool, "Run the GPU code that engine files hold", boolean(options.model.trust_kernels)},
       {"exit-on-error", kBool, "Exit if a model fails to load at the start (false)", boolean(options.exit_on_error)},
       {"strict-readiness", kBool, "Be ready only if every model is (false)", boolean(options.strict_readiness)},
       {"exit-timeout-secs", "N", "How long SIGTERM waits for requests (30)", number(options.exit_timeout, 0, kYear)}});
}

void add_network_flags(std::vector<Flag>& flags, Options& options, Pending& pending) {
  flags.insert(
      flags.end(),
      {{"host", "ADDRESS", "Where to listen: 127.0.0.1 (the default), or 0.0.0.0 for all", word(pending.host)},
       {"http-port", "N", "8000 by default; 0 takes a free one", number(options.http.port, 0, 65535)},
       {"grpc-port", "N", "8001", number(options.grpc.port, 0, 65535)},
       {"metrics-port", "N", "8002", number(options.metrics.port, 0, 65535)},
       {"http-address", "ADDRESS", "In place of --host", word(options.http.address)},
       {"grpc-address", "ADDRESS", "Likewise", word(options.grpc.address)},
       {"metrics-address", "ADDRESS", "Likewise", word(options.metrics.address)},
       {"allow-http", kBool, "This and the next four are true by default", boolean(options.http.enabled)},
       {"allow-grpc", kBool, " ", boolean(options.grpc.enabled)},
       {"allow-metrics", kBool, " ", boolean(options.metrics.enabled)},
       {"allow-gpu-metrics", kBool, " ", boolean(options.gpu_metrics)},
       {"allow-cpu-metrics", kBool, " ", boolean(options.cpu_metrics)},
       {"allow-client-shm", kBool, "Let clients register shared memory (false)", boolean(options.shared_memory)},
       {"http-thread-count", "N", "By default one for every two cores, up to 8", number(options.http_threads, 1, 256)},
       {"id", "NAME", "The name in the server's metadata", word(options.id)},
       {"tls-cert", "FILE", "A PEM certificate chain, for TLS on both HTTP and gRPC", word(pending.certificate)},
       {"tls-key", "FILE", "Its private key", word(pending.key)},
       {"token-file", "FILE", "A bearer token that clients must send; or set LOBULA_TOKEN", word(pending.token_file)},
       {"grpc-use-ssl", kBool, "TLS on gRPC alone, with the next two", boolean(pending.grpc_tls)},
       {"grpc-server-cert", "FILE", " ", word(options.grpc.certificate)},
       {"grpc-server-key", "FILE", " ", word(options.grpc.key)},
       {"grpc-use-ssl-mutual", kBool, "Also demand a certificate of gRPC clients", boolean(pending.grpc_mutual)},
       {"grpc-root-cert", "FILE", "The authority that signs those", word(pending.grpc_roots)}});
}

/// gRPC drops a client that pings more often than these allow.
void add_keepalive_flags(std::vector<Flag>& flags, Options& options) {
  const auto argument = [&](const char* name) {
    return [&options, name](const std::string& text) { options.grpc_arguments[name] = whole(text, 0, INT32_MAX); };
  };
  flags.insert(
      flags.end(),
      {{"grpc-keepalive-time", "MS", "This and the next seven are as in Triton", argument("grpc.keepalive_time_ms")},
       {"grpc-keepalive-timeout", "MS", " ", argument("grpc.keepalive_timeout_ms")},
       {"grpc-keepalive-permit-without-calls", kBool, " ",
        [&](const std::string& text) { options.grpc_arguments["grpc.keepalive_permit_without_calls"] = truth(text); }},
       {"grpc-http2-max-pings-without-data", "N", " ", argument("grpc.http2.max_pings_without_data")},
       {"grpc-http2-min-recv-ping-interval-without-data", "MS", " ",
        argument("grpc.http2.min_ping_interval_without_data_ms")},
       {"grpc-http2-max-ping-strikes", "N", " ", argument("grpc.http2.max_ping_strikes")},
       {"grpc-max-connection-age", "MS", " ", argument("grpc.max_connection_age_ms")},
       {"grpc-max-connection-age-grace", "MS", " ", argument("grpc.max_connection_age_grace_ms")}});
}

void add_limit_and_log_flags(std::vector<Flag>& flags, Options& options) {
  const auto body = number(options.max_body_bytes, 1, std::numeric_limits<std::int32_t>::max());
  flags.insert(
      flags.end(),
      {{"max-body-bytes", "N", "Of one request, on either protocol (64 MiB)", body},
       {"http-max-input-size", "N", "", body},
       {"max-request-memory", "N", "Bytes that all requests hold together (2 GiB)",
        number(options.max_request_memory, 1, kTerabyte)},
       {"max-pixels", "N", "Of the pictures in one request (67108864)", number(options.max_pixels, 1, kTerabyte)},
       {"max-connections", "N", "HTTP connections, and gRPC calls, at once (1024)",
        number(options.max_connections, 1, 1 << 20)},
       {"max-queue-size", "N", "Requests that wait for one model (256)", number(options.max_queue_size, 1, 1 << 20)},
       {"client-timeout-secs", "N", "How long a client may stall (10)", number(options.client_timeout, 1, kYear)},
       {"log-verbose", "N", "Above 0, log each request",
        [&](const std::string& text) {
          options.log.requests = parse_bool(text) ? truth(text) : whole(text, 0, 99) > 0;
        }},
       {"log-info", kBool, "This and the next two are true by default", boolean(options.log.info)},
       {"log-warning", kBool, " ", boolean(options.log.warnings)},
       {"log-error", kBool, " ", boolean(options.log.errors)},
       {"log-file", "FILE", "In place of standard error", word(options.log.file)}});
}

/// They tune parts that this server does not have, so a command line that was written for Triton still starts it.
void add_ignored_flags(std::vector<Flag>& flags, Options& options) {
  constexpr std::string_view kNames =
      "allow-sagemaker allow-vertex-ai api-version backend-directory buffer-manager-thread-count cache-config "
      "cache-directory cuda-memory-pool-byte-size cuda-virtual-address-size enable-peer-access "
      "grpc-header-forward-pattern grpc-infer-allocation-pool-size grpc-infer-response-compression-level "
      "grpc-infer-thread-count grpc-max-response-pool-size grpc-stream-infer-thread-count host-policy "
      "http-header-forward-pattern http-health-port log-format metrics-config metrics-interval-ms "
      "min-supported-compute-capability model-load-gpu-limit model-load-retry-count model-load-thread-count "
      "model-namespacing pinned-memory-pool-byte-size rate-limit rate-limit-resource repoagent-directory "
      "response-cache-byte-size reuse-grpc-port reuse-http-port tf-allow-soft-placement tf-gpu-memory-fraction "
      "trace-config trace-count trace-file trace-level trace-log-frequency trace-rate";
  for (const std::string_view name : split(kNames, ' '))
    flags.push_back({std::string(name), "VALUE", "",
                     [&options, name](const std::string&) { options.ignored.push_back(fmt::format("--{}", name)); }});
}

void print_help(const std::vector<Flag>& flags) {
  fmt::print("Serve models over KServe v2 (HTTP and gRPC), and pictures at /v1/models/NAME/predict.\n");
  fmt::print("Usage: lobula serve --model-repository DIR [OPTIONS]\n\n");
  for (const Flag& flag : flags) {
    const std::string value = flag.placeholder == kBool ? "[=BOOL]" : fmt::format(" {}", flag.placeholder);
    if (!flag.help.empty()) fmt::print("{}\n", trimmed(fmt::format("--{:<32}{}", flag.name + value, flag.help)));
  }
}

void apply_tls(Options& options, const Pending& pending) {
  if (pending.certificate.empty() != pending.key.empty()) reject("--tls-cert and --tls-key need each other");
  options.http.certificate = pending.certificate;
  options.http.key = pending.key;
  Endpoint& grpc = options.grpc;
  const bool own = !grpc.certificate.empty() || !grpc.key.empty();
  const bool asked = pending.grpc_tls || pending.grpc_mutual;
  if (own && !asked) options.ignored.emplace_back("--grpc-server-cert without --grpc-use-ssl");
  if (!own || !asked) {
    grpc.certificate = pending.certificate;
    grpc.key = pending.key;
  }
  if (asked && (grpc.certificate.empty() || grpc.key.empty()))
    reject("--grpc-use-ssl needs --grpc-server-cert and --grpc-server-key");
  if (pending.grpc_mutual && pending.grpc_roots.empty()) reject("--grpc-use-ssl-mutual needs --grpc-root-cert");
  if (pending.grpc_mutual) options.grpc_client_roots = pending.grpc_roots;
}

void complete(Options& options, const Pending& pending) {
  if (options.repositories.empty()) reject("serve needs --model-repository DIR");
  if (!options.load_models.empty() && options.control != Control::Explicit)
    reject("--load-model needs --model-control-mode=explicit");
  if (!options.http.enabled && !options.grpc.enabled) reject("with both HTTP and gRPC off, nothing would be served");
  const std::string& device = options.model.device;
  const bool numbered = device.starts_with("cuda:") && parse_number<std::uint16_t>(device.substr(device.find(':') + 1));
  if (!numbered && device != "auto" && device != "cpu" && device != "cuda")
    reject("--device takes auto, cpu, cuda or cuda:N, not '{}'", device);
  for (Endpoint* endpoint : {&options.http, &options.grpc, &options.metrics})
    endpoint->address = checked_address(endpoint->address.empty() ? pending.host : endpoint->address);
  apply_tls(options, pending);
  for (const char* age : {"grpc.max_connection_age_ms", "grpc.max_connection_age_grace_ms"})
    if (options.grpc_arguments[age] == 0) options.grpc_arguments.erase(age);  // Triton's way to say "no limit".
  options.token = read_token(pending.token_file);
}

}  // namespace

std::optional<Options> parse_flags(int argc, char** argv) {
  Options options;
  Pending pending;
  std::vector<Flag> flags;
  add_model_flags(flags, options);
  add_network_flags(flags, options, pending);
  add_keepalive_flags(flags, options);
  add_limit_and_log_flags(flags, options);
  add_ignored_flags(flags, options);

  constexpr int kFirstFlag = 256;  // Past the letters, which getopt_long also returns.
  std::vector<option> table{{"help", no_argument, nullptr, 'h'}, {"version", no_argument, nullptr, 'v'}};
  for (int i = 0; const Flag& flag : flags)
    table.push_back({flag.name.c_str(), flag.placeholder == kBool ? optional_argument : required_argument, nullptr,
                     kFirstFlag + i++});
  table.emplace_back();

  for (int code = 0, at = optind; (code = getopt_long(argc, argv, "+:h", table.data(), nullptr)) != -1; at = optind) {
    if (code == 'h') print_help(flags);
    if (code == 'v') fmt::print("lobula {}\n", version());
    if (code == 'h' || code == 'v') return std::nullopt;
    if (code == ':') reject("{} needs a value", argv[at]);
    if (code < kFirstFlag) reject("there is no flag {}", argv[at]);
    const Flag& flag = flags[code - kFirstFlag];
    const bool follows = optarg == nullptr && optind < argc && parse_bool(argv[optind]);
    const std::string value = follows ? argv[optind++] : optarg == nullptr ? "true" : optarg;
    try {
      if (value.empty()) reject("it is empty; give it a value, or leave it out");
      flag.use(value);
    } catch (const Error& error) {
      reject("--{}: {}", flag.name, error.what());
    }
  }
  if (optind < argc) reject("'{0}' is not a flag; a folder of models goes as --model-repository {0}", argv[optind]);
  complete(options, pending);
  return options;
}

}  // namespace lobula::serve
