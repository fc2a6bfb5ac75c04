#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lobula/options.h"
#include "serve/shared.h"

namespace lobula::serve {

enum class Control : std::uint8_t { None, Poll, Explicit };

/// What the command line asks for.
struct Options {
  std::vector<std::filesystem::path> repositories;
  Control control = Control::None;
  std::vector<std::string> load_models;
  std::chrono::seconds poll_interval{15};
  std::string config_name;
  ModelOptions model;  ///< For every model, unless its configuration says otherwise.
  int default_max_batch = 8;
  bool gpu_decode = true;

  Endpoint http{8000};
  Endpoint grpc{8001};
  Endpoint metrics{8002};
  std::filesystem::path grpc_client_roots;    ///< If given, gRPC clients must show a certificate that these signed.
  std::map<std::string, int> grpc_arguments;  ///< By gRPC's own names for them.
  std::string token;
  std::string id = "lobula";
  int http_threads = 0;
  bool shared_memory = false;
  bool gpu_metrics = true;
  bool cpu_metrics = true;

  bool exit_on_error = false;
  bool strict_readiness = false;
  std::chrono::seconds exit_timeout{30};

  std::size_t max_body_bytes = 64 << 20;
  std::size_t max_request_memory = std::size_t{1} << 31;
  std::int64_t max_pixels = 1 << 26;
  std::size_t max_connections = 1024;
  std::size_t max_queue_size = 256;
  std::chrono::seconds client_timeout{10};

  LogOptions log;
  std::vector<std::string> ignored;  ///< Triton's flags that were given, and have no effect here.
};

/// Nothing if the flags ask only for help, which it prints. Throws for wrong usage.
std::optional<Options> parse_flags(int argc, char** argv);

}  // namespace lobula::serve
