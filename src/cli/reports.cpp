// The commands that print one report: bench, inspect and doctor.
#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "json.h"

namespace lobula::cli {
namespace {

void print_profile(const Benchmark& result) {
  double total = 0;
  double least = 0;
  for (const Benchmark::Step& step : result.steps) {
    total += step.ms;
    least += step.ms * step.roofline;
  }
  const bool has_peaks = result.peaks.bytes > 0;
  print(fmt::format("\n{:>9} {:>6} {:>9} {:>7} {:>15}  {:<56} {}", "ms", "share", "GFLOP/s", "GB/s", "roofline",
                    "kernel", "node"));
  for (const Benchmark::Step& step : result.steps) {
    const std::string roofline =
        has_peaks ? fmt::format("{:.0f}% {:<7}", 100 * step.roofline, step.memory_bound ? "memory" : "compute") : "-";
    print(fmt::format("{:9.4f} {:5.1f}% {:9.1f} {:7.1f} {:>15}  {:<56} {}", step.ms, 100 * step.ms / total,
                      step.operations / step.ms / 1e6, step.bytes / step.ms / 1e6, roofline, step.kernel, step.name));
  }
  print(fmt::format("{:9.4f}        in {}, each timed on its own: no copies, and no two steps at once", total,
                    count_of(result.steps.size(), "step")));
  if (!has_peaks) return;
  print(fmt::format("{:9.4f}        at the roofline of {:.0f} GFLOP/s and {:.0f} GB/s, {}", least,
                    result.peaks.operations / 1e9, result.peaks.bytes / 1e9, result.peaks.origin));
}

void print_head(const HeadInfo& head) {
  const Preprocessing& pre = head.preprocessing;
  const bool pads = pre.resize == Preprocessing::Resize::Letterbox || pre.resize == Preprocessing::Resize::Shrink;
  std::string parts;
  for (const auto& [count, noun] : {std::pair{head.classes, head.classes == 1 ? "class" : "classes"},
                                    {head.keypoints, "keypoints"},
                                    {head.candidates, "candidates"},
                                    {head.max_detections, "detections at most"}})
    if (count > 0) parts += fmt::format("{} {} {}", parts.empty() ? ":" : ",", count, noun);
  print_field("head", head.name + parts);
  print_field("preprocessing",
              fmt::format("{}{}, {}, minus ({:g}, {:g}, {:g}), divided by ({:g}, {:g}, {:g})", to_string(pre.resize),
                          pads ? fmt::format(" on {}", pre.fill) : "", pre.bgr ? "BGR" : "RGB", pre.mean[0],
                          pre.mean[1], pre.mean[2], 1 / pre.scale[0], 1 / pre.scale[1], 1 / pre.scale[2]));
  if (head.candidates > 0) print_field("thresholds", fmt::format("conf {}, iou {}", head.conf, head.iou));
}

void print_yaml(const Description& description, const ModelOptions& options) {
  std::string text = to_yaml(description, options);
  text.pop_back();
  print(text);
}

void print_tensors(std::string_view heading, const std::vector<TensorInfo>& tensors) {
  for (const TensorInfo& tensor : tensors)
    print_field(heading, fmt::format("{}: {} {}", tensor.name, to_string(tensor.type), to_string(tensor.shape)));
}

std::string first_labels(const std::vector<std::string>& labels) {
  constexpr std::size_t kShown = 8;
  std::string text = fmt::format("{}:", labels.size());
  for (std::size_t i = 0; i < std::min(labels.size(), kShown); ++i) text += (i == 0 ? " " : ", ") + labels[i];
  return labels.size() > kShown ? text + ", ..." : text;
}

}  // namespace

int bench(const Request& request) {
  BenchmarkOptions options = request.benchmark;
  options.profile |= !request.trace.empty();
  Picture picture;
  if (!request.picture.empty()) {
    picture = read_picture(request.picture);
    options.picture = picture.view();
  }
  const Model model(request.model, request.options);
  note_device(model.device());
  const Benchmark result = model.benchmark(options);
  if (result.batch != options.batch)
    note(fmt::format("The batch is {}, a multiple of the one that the model was exported at.", result.batch));
  if (!request.trace.empty()) write_file(request.trace, chrome_trace(result) + '\n');
  if (request.json) {
    print(to_json(model, result));
    return kSuccess;
  }
  print_field("model", model.description().source);
  print_field("device", fmt::format("{}, {}", model.device().name, to_string(model.device().precision)));
  print_field("batch", std::to_string(result.batch));
  print_field("scope", fmt::format("{}: {}", to_string(result.scope), result.includes));
  print_field("latency", fmt::format("median {:.3f} ms, p99 {:.3f} ms, least {:.3f} ms, over {} runs after warming up",
                                     result.median_ms, result.p99_ms, result.min_ms, result.runs));
  if (result.upload_ms > 0) print_field("upload", fmt::format("{:.3f} ms on its own", result.upload_ms));
  print_field("throughput", fmt::format("{:.1f} images/s", result.images_per_s));
  if (options.profile) print_profile(result);
  return kSuccess;
}

int inspect(const Request& request) {
  const Description description = describe(request.model, request.options);
  if (request.json) {
    print(to_json(description));
    return kSuccess;
  }
  if (request.yaml) {
    print_yaml(description, request.options);
    return kSuccess;
  }
  print_field("model", description.source);
  print_field("task", description.task.empty() ? "unknown" : description.task);
  if (description.size) print_field("size", to_string(*description.size));
  if (description.head) {
    print_head(*description.head);
  } else {
    print_field("head", "none: " + description.why_no_head);
  }
  print_field("labels", description.labels.empty() ? "none" : first_labels(description.labels));
  print_tensors("input", description.inputs);
  print_tensors("output", description.outputs);
  print_field("parameters", std::to_string(description.parameters));
  std::string operators;
  for (const auto& [type, count] : description.operators)
    operators += fmt::format("{}{} {}", operators.empty() ? "" : ", ", count, type);
  print_field("operators", operators);
  for (const auto& [key, value] : description.metadata) print_field("metadata", fmt::format("{}: {:.90}", key, value));
  if (!description.fitting_heads.empty()) {
    print("");
    print_yaml(description, request.options);
  }
  return kSuccess;
}

int doctor() {
  const Machine machine = survey_machine();
  print_field("lobula", version());
  print_field("processor", machine.cpu);
  print_field("driver", machine.driver_problem.empty() ? "CUDA " + machine.driver_version : machine.driver_problem);
  print_field("NVRTC", machine.nvrtc_problem.empty() ? machine.nvrtc_version + ", " + machine.nvrtc_path
                                                     : machine.nvrtc_problem);
  for (std::size_t i = 0; i < machine.gpus.size(); ++i) {
    const Machine::Gpu& gpu = machine.gpus[i];
    print_field(fmt::format("cuda:{}", i),
                fmt::format("{}, sm_{}, {} MiB{}", gpu.name, gpu.architecture, gpu.memory_bytes >> 20,
                            gpu.note.empty() ? "" : "; " + gpu.note));
  }
  print_field("cache", machine.cache.string());
  const DeviceInfo& chosen = machine.automatic;
  print_field("--device auto",
              fmt::format("{} in {}, because {}", chosen.id, to_string(chosen.precision), chosen.reason));
  return kSuccess;
}

}  // namespace lobula::cli
