#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lobula/picture.h"

namespace lobula {

/// What a timing includes.
enum class Scope : std::uint8_t {
  Network,  ///< The bare network, on tensors that are on the device.
  Pixels,   ///< From frames on the device to boxes on the device.
  Host,     ///< From frames in host memory to results in host memory.
};

/// "network", "pixels" or "host".
std::string_view to_string(Scope scope);

struct BenchmarkOptions {
  int batch = 1;  ///< Rounded up to a multiple of the batch that the model was exported at.
  Scope scope = Scope::Network;
  double seconds = 2;                  ///< How long to measure. Warming up takes a quarter as long again.
  bool profile = false;                ///< Also time each step on its own.
  std::optional<PictureView> picture;  ///< For Pixels and Host. By default, 1920x1080 of seeded noise.
};

/// Throws InputError for options that no model could take.
void validate(const BenchmarkOptions& options);

/// Times are for one whole batch.
struct Benchmark {
  struct Step {
    std::string name;    ///< Of the model's node.
    std::string kernel;  ///< The operator, its shape and the tactic.
    double ms = 0;
  };

  int batch = 0;
  Scope scope = Scope::Network;
  std::string includes;  ///< What was timed, in words.
  std::int64_t runs = 0;
  double min_ms = 0;
  double median_ms = 0;
  double p99_ms = 0;
  double images_per_s = 0;  ///< At the median.
  std::vector<Step> steps;  ///< If a profile was asked for.
};

}  // namespace lobula
