#include "serve/metrics.h"

#include <dlfcn.h>

#include <array>
#include <fstream>

#include "service/prometheus.h"

namespace lobula::serve {
namespace {

using service::prometheus::label;
using service::prometheus::Sample;
using service::prometheus::write_family;

void write_models(std::string& text, const Repository& repository) {
  struct Row {
    std::string model;
    std::string version;
    Statistics::Totals totals;
    std::int64_t pending;
  };
  std::vector<Row> rows;
  for (const auto& model : repository.loaded())
    rows.push_back({label("model", model->name()), label("version", std::to_string(model->version())),
                    model->statistics().totals(), model->statistics().pending});
  const auto family = [&](std::string_view name, std::string_view help, const std::function<double(const Row&)>& value,
                          std::string_view type = "counter") {
    std::vector<Sample> samples;
    for (const Row& row : rows) samples.push_back({row.model + ',' + row.version, value(row)});
    write_family(text, fmt::format("nv_inference_{}", name), type, help, samples);
  };
  const auto phase = [&](std::string_view name, std::string_view help, Clock::duration Phases::*member) {
    family(name, help,
           [&](const Row& row) { return row.totals.successes.phases.*member / std::chrono::microseconds(1); });
  };

  family("request_success", "Requests that succeeded", [](const Row& row) { return row.totals.successes.count; });
  std::vector<Sample> failures;
  for (const Row& row : rows)
    for (std::size_t i = 0; i < Statistics::kReasons.size(); ++i)
      failures.push_back({fmt::format("{},{},{}", row.model, label("reason", Statistics::kReasons.at(i)), row.version),
                          static_cast<double>(row.totals.by_reason.at(i))});
  write_family(text, "nv_inference_request_failure", "counter", "Requests that failed", failures);
  family("count", "Items in the batches of requests that succeeded", [](const Row& row) { return row.totals.items; });
  family("exec_count", "Batches that ran", [](const Row& row) { return row.totals.executions; });
  family("request_duration_us", "Microseconds from the arrival of requests to their answers",
         [](const Row& row) { return row.totals.successes.time / std::chrono::microseconds(1); });
  phase("queue_duration_us", "Microseconds that requests waited", &Phases::queue);
  phase("compute_input_duration_us", "Microseconds in reading and decoding inputs", &Phases::input);
  phase("compute_infer_duration_us", "Microseconds in running, with copies to and from the device", &Phases::infer);
  phase("compute_output_duration_us", "Microseconds in encoding results", &Phases::output);
  family(
      "pending_request_count", "Requests that are waiting", [](const Row& row) { return row.pending; }, "gauge");
}

}  // namespace

/// NVIDIA's management library, which comes with the driver. Each function gives 0 for success.
class Metrics::Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)) {
    unsigned count = 0;
    if (library_ == nullptr || !call("nvmlInit_v2") || !call("nvmlDeviceGetCount_v2", &count)) return;
    for (unsigned i = 0; i < count; ++i) {
      void* device = nullptr;
      std::array<char, 96> uuid{};
      if (call("nvmlDeviceGetHandleByIndex_v2", i, &device) &&
          call("nvmlDeviceGetUUID", device, uuid.data(), unsigned{uuid.size()}))
        gpus_.emplace_back(device, label("gpu_uuid", uuid.data()));
    }
  }

  void write(std::string& text) const {
    using Percents = std::array<unsigned, 2>;    // Of the time in kernels, and in memory.
    using Bytes = std::array<std::uint64_t, 3>;  // Total, free and used.
    using Milliwatts = std::array<unsigned, 1>;
    using Millijoules = std::array<std::uint64_t, 1>;
    write_family(text, "nv_gpu_utilization", "gauge", "The share of time in kernels, from 0 to 1",
                 read<Percents>("nvmlDeviceGetUtilizationRates", 0, 100));
    write_family(text, "nv_gpu_memory_total_bytes", "gauge", "GPU memory",
                 read<Bytes>("nvmlDeviceGetMemoryInfo", 0, 1));
    write_family(text, "nv_gpu_memory_used_bytes", "gauge", "GPU memory in use",
                 read<Bytes>("nvmlDeviceGetMemoryInfo", 2, 1));
    write_family(text, "nv_gpu_power_usage", "gauge", "Watts", read<Milliwatts>("nvmlDeviceGetPowerUsage", 0, 1000));
    write_family(text, "nv_gpu_power_limit", "gauge", "Watts",
                 read<Milliwatts>("nvmlDeviceGetPowerManagementLimit", 0, 1000));
    write_family(text, "nv_energy_consumption", "counter", "Joules since the driver was loaded",
                 read<Millijoules>("nvmlDeviceGetTotalEnergyConsumption", 0, 1000));
  }

 private:
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function != nullptr && function(arguments...) == 0;
  }

  /// A GPU that cannot give the figure is left out.
  template <class Fields>
  std::vector<Sample> read(const char* function, std::size_t field, double unit) const {
    std::vector<Sample> samples;
    for (const auto& [device, labels] : gpus_)
      if (Fields fields{}; call(function, device, fields.data())) samples.push_back({labels, fields.at(field) / unit});
    return samples;
  }

  void* library_;
  std::vector<std::pair<void*, std::string>> gpus_;
};

Metrics::Metrics(const Service& service)
    : service_(service),
      nvml_(service.options.gpu_metrics ? std::make_unique<Nvml>() : nullptr),
      ticks_(read_ticks()) {}

Metrics::~Metrics() = default;

Metrics::CpuTicks Metrics::read_ticks() {
  constexpr int kIdle = 3;
  constexpr int kWaitingForDisks = 4;
  constexpr int kKinds = 8;  // Those that follow are counted in the first two.
  std::ifstream file("/proc/stat");
  std::string heading;
  file >> heading;
  CpuTicks ticks;
  std::uint64_t count = 0;
  for (int kind = 0; kind < kKinds && file >> count; ++kind) {
    ticks.all += count;
    if (kind != kIdle && kind != kWaitingForDisks) ticks.busy += count;
  }
  return ticks;
}

void Metrics::write_cpu(std::string& text) {
  const CpuTicks before = std::exchange(ticks_, read_ticks());
  const double elapsed = ticks_.all > before.all ? ticks_.all - before.all : 1;
  write_family(text, "nv_cpu_utilization", "gauge", "The machine's busy share since the last scrape, from 0 to 1",
               {{"", std::min((ticks_.busy - before.busy) / elapsed, 1.0)}});
  std::map<std::string, double> kibibytes;
  std::ifstream file("/proc/meminfo");
  for (std::string key, rest; file >> key >> kibibytes[key];) std::getline(file, rest);
  write_family(text, "nv_cpu_memory_total_bytes", "gauge", "The machine's memory",
               {{"", kibibytes["MemTotal:"] * 1024}});
  write_family(text, "nv_cpu_memory_used_bytes", "gauge", "The machine's memory in use",
               {{"", (kibibytes["MemTotal:"] - kibibytes["MemAvailable:"]) * 1024}});
}

std::string Metrics::text() {
  std::string text;
  write_models(text, service_.repository);
  if (nvml_) nvml_->write(text);
  if (service_.options.cpu_metrics) write_cpu(text);
  return text;
}

}  // namespace lobula::serve
