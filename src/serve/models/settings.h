// A model's config.pbtxt, as far as the server honours it.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lobula/options.h"
#include "serve/models/signature.h"

namespace lobula::serve {

struct DeclaredPort {
  Port port;  ///< Its dims are empty, and its type is meaningless, unless they were given.
  bool typed = false;
};

struct QueuePolicy {
  std::chrono::microseconds timeout{0};  ///< 0 for none.
  bool delays = false;                   ///< A request that times out goes behind all others, and is not refused.
  bool allows_override = true;
  std::size_t size = 0;  ///< 0 for the server's.
};

struct Batching {
  std::vector<int> preferred;
  std::chrono::microseconds delay{0};
  std::uint64_t levels = 3;  ///< 1 is the most urgent.
  std::uint64_t usual_level = 2;
  QueuePolicy policy;
  std::map<std::uint64_t, QueuePolicy> level_policies;
};

struct InstanceGroup {
  enum class Kind : std::uint8_t { Auto, Gpu, Cpu };

  Kind kind = Kind::Auto;
  int count = 0;  ///< On each device. 0 leaves it to the server.
  std::vector<int> gpus;
};

struct Step {
  std::string model;
  std::int64_t version = -1;  ///< -1 for the latest.
  /// From the model's name for a tensor to the ensemble's.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

struct Settings {
  std::size_t latest = 1;  ///< How many versions are served, unless `versions` lists them.
  std::vector<std::int64_t> versions;
  std::string file;

  std::optional<int> max_batch;
  std::vector<DeclaredPort> inputs;
  std::vector<DeclaredPort> outputs;
  std::vector<std::map<std::string, Shape>> shapes;  ///< Inputs' dims to compile for at load.
  Batching batching;
  bool asks_for_batching = false;
  std::vector<InstanceGroup> instances;
  std::vector<Step> steps;  ///< Of an ensemble.

  std::map<std::string, std::string> parameters;
  std::vector<std::string> ignored;  ///< The settings that have no effect.
};

enum class Syntax : std::uint8_t { Text, Json };

/// Empty text gives the defaults. Throws for what is malformed, and for what cannot be ignored.
Settings parse_settings(const std::string& text, Syntax syntax, std::string_view model);

/// The options with which the model is opened.
ModelOptions with_parameters(ModelOptions options, const Settings& settings);
Precision parse_precision(std::string_view text);

}  // namespace lobula::serve
