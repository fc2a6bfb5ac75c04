#pragma once

#include <cstdint>
#include <map>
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
  /// For Network: the inputs, by name, in place of random ones. Their shapes then decide the batch.
  std::map<std::string, Tensor> tensors;
  bool copies = false;  ///< For Network: copy the inputs up and the outputs down for each run, and time that apart.
  std::optional<double> warm_up_seconds;
  std::int64_t fewest_runs = 5;  ///< Measuring goes on past its time until there are this many.
};

/// Throws InputError for options that no model could take.
void validate(const BenchmarkOptions& options);

/// Times are for one whole batch.
struct Benchmark {
  struct Step {
    std::string name;    ///< Of the model's node.
    std::string kernel;  ///< The operator, its shape and the tactic.
    double ms = 0;
    double start_ms = 0;    ///< The sum of the steps before it.
    double operations = 0;  ///< Those of its products, by their definition. A multiply-add counts as two.
    double bytes = 0;       ///< Each input read once, and each output written once.
    /// The least time that the device's peaks allow for those, over `ms`. It passes 1 where the data stays in a cache,
    /// or an algorithm saves operations. 0 where the peaks are unknown.
    double roofline = 0;
    bool memory_bound = true;  ///< Whether the bytes set that least time, not the operations.
  };
  /// The most that the device can do in a second.
  struct Peaks {
    double operations = 0;  ///< At the model's precision.
    double bytes = 0;
    std::string origin;  ///< How they were found, in words.
  };
  struct Run {
    double start_ms = 0;   ///< Since measuring began.
    double ms = 0;         ///< What `includes` says.
    double upload_ms = 0;  ///< This and the next are 0 without BenchmarkOptions::copies.
    double download_ms = 0;
  };

  int batch = 0;
  Scope scope = Scope::Network;
  std::string includes;  ///< What was timed, in words.
  std::int64_t runs = 0;
  double min_ms = 0;
  double median_ms = 0;
  double p99_ms = 0;
  double images_per_s = 0;   ///< At the median; for Host on a GPU, of three callers at once.
  double upload_ms = 0;      ///< For Host on a GPU: the frames' copy alone.
  std::vector<Step> steps;   ///< If a profile was asked for.
  Peaks peaks;               ///< Likewise.
  std::vector<Run> timings;  ///< In the order of running.
  /// For some runs before those, the host's time to hand one to the device. The CPU does the whole run in that time.
  std::vector<double> enqueue_ms;
};

/// The steps of a profile, one after another, as JSON that chrome://tracing and Perfetto open.
std::string chrome_trace(const Benchmark& benchmark);

}  // namespace lobula
