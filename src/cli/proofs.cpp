// The commands that check a model: verify and eval.
#include <fmt/core.h>

#include <algorithm>

#include "commands.h"
#include "console.h"
#include "json.h"
#include "lobula/npy.h"

namespace lobula::cli {
namespace {

std::string name_of(const Verification::Layer& layer) {
  return layer.last.empty() ? layer.name : fmt::format("{} to {}", layer.name, layer.last);
}

void print_layers(std::string_view heading, const std::vector<Verification::Layer>& layers) {
  if (layers.empty()) return;
  print(fmt::format("{:>9} {:>10} {:>10}  {:<18} {}", "error", "difference", "value", "shape", heading));
  for (const Verification::Layer& layer : layers)
    print(fmt::format("{:9.1e} {:10.3g} {:10.4g}  {:<18} {}{}", layer.error, layer.largest_difference,
                      layer.largest_value, to_string(layer.shape), name_of(layer), layer.drifts ? "  DRIFTS" : ""));
  print("");
}

std::string in_words(const Verification::Agreement& found) {
  std::string text = fmt::format("{}: {} matched", found.agrees ? "agrees" : "DIFFERS", found.matched);
  if (found.missing > 0) text += fmt::format(", {} missing", found.missing);
  if (found.extra > 0) text += fmt::format(", {} extra", found.extra);
  if (found.borderline > 0) text += fmt::format(", {} at a threshold", found.borderline);
  text += fmt::format("; within {:.3f} px, and {:.4f} in score", found.pixels, found.score);
  return found.overlap < 1 ? text + fmt::format("; masks overlap by at least {:.3f}", found.overlap) : text;
}

void print_verification(const Verification& report, const std::vector<std::filesystem::path>& files) {
  print_layers("layer", report.layers);
  print_layers("output", report.outputs);
  const Verification::Tolerances& allowed = report.tolerances;
  print_field("device", fmt::format("{}, {}", report.device.name, to_string(report.device.precision)));
  print_field("tolerances", fmt::format("{:g} in a layer; {:g} px of the network's input; {:g} in score", allowed.layer,
                                        allowed.pixels, allowed.score));
  for (std::size_t i = 0; i < files.size(); ++i)
    print_field("picture", fmt::format("{} {}", files[i].string(), in_words(report.pictures[i])));
  const std::string input = files.empty() ? "" : " on " + files[report.layers_picture].string();
  if (report.first_drift) {
    const Verification::Layer& layer = report.layers[*report.first_drift];
    print_field("first drift", fmt::format("{}, with an error of {:.2g}{}", name_of(layer), layer.error, input));
  } else if (!report.layers.empty()) {
    const auto& worst = *std::ranges::max_element(report.layers, {}, &Verification::Layer::error);
    print_field("layers", fmt::format("none of {} drifts{}; the largest error is {:.2g}, in {}", report.layers.size(),
                                      input, worst.error, name_of(worst)));
  }
  if (!report.other_choice.empty())
    print_field("left out",
                fmt::format("the layers after {}, which picks or orders candidates differently", report.other_choice));
  print_field("verdict", report.passed ? "passed" : "FAILED");
}

void print_evaluation(const Evaluation& evaluation, bool per_class) {
  print(fmt::format("{}, {} and {}", count_of(evaluation.pictures, "picture"), count_of(evaluation.objects, "label"),
                    count_of(evaluation.results, "result")));
  for (const Accuracy& accuracy : evaluation.accuracies) {
    std::string names;
    std::string values;
    for (const Accuracy::Figure& figure : accuracy.figures) {
      names += fmt::format("{:>7}", figure.name);
      values += fmt::format("{:>7}", figure.value ? fmt::format("{:.3f}", *figure.value) : "-");
    }
    print(fmt::format("\n{}: mAP50-95 {:.4f}, mAP50 {:.4f}\n{}\n{}", accuracy.measure, accuracy.map50_95,
                      accuracy.map50, names, values));
    if (!per_class) continue;
    print(fmt::format("\n{:>7}{:>7}{:>7}  class", "AP", "AP50", "labels"));
    for (const Accuracy::Class& one : accuracy.classes)
      print(fmt::format("{:7.3f}{:7.3f}{:7}  {}", one.map50_95, one.map50, one.objects, one.name));
  }
}

}  // namespace

int verify(const Request& request) {
  VerifyOptions options{.run = request.thresholds, .tolerance = request.tolerance};
  const std::vector<std::filesystem::path> files = list_pictures(request.inputs);
  std::vector<Picture> pictures;
  for (const std::filesystem::path& file : files) options.pictures.push_back(pictures.emplace_back(read_picture(file)));
  for (const auto& [name, file] : request.tensors) options.tensors[name] = read_npy(file);
  if (files.empty() && options.tensors.empty())
    note("Comparing the bare network on seeded random tensors. Give pictures to compare final results.");

  const Verification report = lobula::verify(request.model, request.options, options);
  note_device(report.device);
  if (request.json) {
    print(to_json(report, files));
  } else {
    print_verification(report, files);
  }
  return report.passed ? kSuccess : kFailure;
}

int eval(const Request& request) {
  EvalOptions options = request.eval;
  options.run = request.thresholds;
  options.progress = show_progress;
  const Evaluation evaluation = !request.results.empty() ? evaluate_results(request.results, options)
                                : request.multi_label    ? evaluate_multi_label(request.model, request.options, options)
                                                         : evaluate(Model(request.model, request.options), options);
  if (evaluation.device) note_device(*evaluation.device);
  for (const std::string& text : evaluation.notes) note(text);
  if (request.json) {
    print(to_json(evaluation));
  } else {
    print_evaluation(evaluation, request.per_class);
  }
  return kSuccess;
}

}  // namespace lobula::cli
