#include "engine/verify/verify.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "engine/tensor_inputs.h"
#include "engine/verify/compare.h"
#include "graph/build.h"
#include "graph/ops/detection.h"
#include "graph/ops/map.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reductions.h"
#include "graph/ops/selection.h"
#include "graph/ops/views.h"
#include "import/context.h"
#include "vision/description/inputs.h"
#include "vision/description/yaml.h"

namespace lobula {
namespace {

using SetInputs = std::function<void(Execution&)>;

Verification::Tolerances tolerances_for(Precision precision) {
  if (precision == Precision::Fp32) return {.layer = 1e-3, .pixels = 1, .score = 0.01, .overlap = 0.95};
  if (precision == Precision::Fp16) return {.layer = 0.03, .pixels = 2, .score = 0.03, .overlap = 0.95};
  return {.layer = 0.3, .pixels = 16, .score = 0.15, .overlap = 0.85};
}

bool only_moves(const Node& node) {
  return node.op.is<ops::Reshape, ops::Transpose, ops::Slice, ops::Expand, ops::Concat>();
}

/// Whether the value is one that back ends keep inside a kernel. Asking for it would check other kernels than those
/// that really run.
bool is_inside_a_layer(const Value& value) {
  const Node& producer = *value.producer;
  return value.output_uses == 0 && std::ranges::all_of(value.users, [&](const Node* user) {
           return user->name == producer.name || user->op.is<ops::Map, ops::Softmax>() ||
                  (producer.op.is<ops::Softmax>() && user->op.is<ops::MatMul>());
         });
}

/// The positions that a node picks, such as those of the best candidates. Null for a node that picks none.
Value* choice_of(Graph& graph, const Node& node) {
  constexpr int kCandidateField = 6;
  if (node.op.is<ops::Nms>()) return slice(graph, node.outputs[0], 2, kCandidateField, 1);
  return node.op.is<ops::TopK>() ? node.outputs[1] : node.op.is<ops::FindTrue>() ? node.outputs[0] : nullptr;
}

struct Tap {
  std::string first;
  std::string last;
  std::size_t output = 0;
  bool is_choice = false;
  bool follows_choice = false;
};

/// Makes each layer's result an output of the graph too. A head's decoding is left to the comparison of results.
std::vector<Tap> tap_layers(Graph& graph) {
  std::vector<Tap> taps;
  const auto add = [&](Tap tap, Value* value) {
    tap.output = graph.outputs().size();
    graph.add_output(fmt::format("layer {}", taps.size()), value);
    taps.push_back(std::move(tap));
  };
  std::map<const Value*, std::string> starts;  // For a value inside a layer, the node that starts the layer.
  std::set<const Value*> chosen;               // All that depends on a choice.
  for (const Node* node : graph.nodes()) {
    if (node->name == "postprocess") continue;
    const auto within = std::ranges::find_if(node->inputs, [&](const Value* input) { return starts.contains(input); });
    const std::string first = within != node->inputs.end() ? starts.at(*within) : node->name;
    Value* choice = choice_of(graph, *node);
    const bool follows_choice = choice != nullptr || std::ranges::any_of(node->inputs, [&](const Value* input) {
                                  return chosen.contains(input);
                                });
    if (follows_choice) chosen.insert(node->outputs.begin(), node->outputs.end());
    if (choice != nullptr) add({.first = node->name, .is_choice = true}, choice);
    for (Value* value : node->outputs) {
      if (value->type != DataType::Float32 || value->use_count() == 0) continue;
      if (only_moves(*node) && within == node->inputs.end()) continue;
      if (is_inside_a_layer(*value)) {
        starts[value] = first;
      } else {
        add({.first = first, .last = first == node->name ? "" : node->name, .follows_choice = follows_choice}, value);
      }
    }
  }
  return taps;
}

struct TappedRun {
  TappedRun(const Engine& engine, const PlanKey& key, const SetInputs& set_inputs) {
    Graph graph = engine.graph_for(key);
    taps = tap_layers(graph);
    CompileOptions options = engine.compile_options();
    options.tune = false;
    execution = in_context(engine.network().source, [&] {
                  return engine.backend().compile(std::move(graph), options);
                })->new_execution();
    set_inputs(*execution);
    execution->run();
  }

  std::vector<Tap> taps;
  std::unique_ptr<Execution> execution;
};

void compare_layers(const Engine& device, const Engine& reference, const PlanKey& key, const SetInputs& set_inputs,
                    Verification& report) {
  const TappedRun found(device, key, set_inputs);
  const TappedRun wanted(reference, key, set_inputs);
  for (std::size_t i = 0; i < wanted.taps.size(); ++i) {
    const Tap& tap = wanted.taps[i];
    if ((tap.follows_choice || tap.is_choice) && !report.other_choice.empty()) continue;
    Verification::Layer layer = compare_tensors(found.execution->output(found.taps.at(i).output),
                                                wanted.execution->output(tap.output), report.tolerances.layer);
    if (tap.is_choice) {
      if (layer.error > 0) report.other_choice = tap.first;
      continue;
    }
    layer.name = tap.first;
    layer.last = tap.last;
    if (layer.drifts && !report.first_drift) report.first_drift = report.layers.size();
    report.layers.push_back(std::move(layer));
  }
}

void verify_tensors(const Engine& device, const Engine& reference, const NamedTensors& given, Verification& report) {
  const Network& network = reference.network();
  const NamedTensors inputs = given.empty() ? random_inputs(network, reference.bare_plan_key(1)) : given;
  const NamedTensors found = device.run_network(inputs);
  const NamedTensors wanted = reference.run_network(inputs);
  for (const NetworkPort& port : network.outputs) {
    report.outputs.push_back(compare_tensors(found.at(port.name), wanted.at(port.name), report.tolerances.layer));
    report.outputs.back().name = port.name;
  }
  const auto set_tensors = [&](Execution& execution) { set_inputs(execution, network, inputs); };
  compare_layers(device, reference, plan_key_for(network, inputs), set_tensors, report);
}

void verify_pictures(const Engine& device, const Engine& reference, const VerifyOptions& options,
                     Verification& report) {
  const Description& description = reference.description();
  const Progress progress = device.compile_options().progress;
  const std::size_t total = options.pictures.size() + 1;
  // Together, so that batches are checked too.
  const std::vector<Result> found = device.run(options.pictures, options.run);
  const HeadInfo& head = description.head.value();
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Picture on_host(options.pictures[i], PixelFormat::Rgb);
    const pipeline::Slot slot(on_host, description);
    const double shrinking = std::max({1.0, 1.0 * slot.placement.across.length / slot.placement.across.resized,
                                       1.0 * slot.placement.down.length / slot.placement.down.resized});
    const Selection selection{options.run.conf.value_or(head.conf), options.run.iou.value_or(head.iou), shrinking};
    const Result wanted = reference.run({&slot.picture, 1}, options.run).at(0);
    report.pictures.push_back(compare_results(found[i], wanted, selection, report.tolerances));
    if (progress) progress("running the reference", i + 1, total);
  }

  const auto failed = std::ranges::find(report.pictures, false, &Verification::Agreement::agrees);
  report.layers_picture = failed == report.pictures.end() ? 0 : failed - report.pictures.begin();
  const Picture on_host(options.pictures[report.layers_picture], PixelFormat::Rgb);
  const pipeline::Slot slot(on_host, description);
  const PlanKey key{input_shapes_at(reference.network(), slot.placement.input), 1, true};
  const auto set_picture = [&](Execution& execution) {
    pipeline::set_slots(execution, reference.exported_batch(), {&slot, 1}, description, options.run);
  };
  compare_layers(device, reference, key, set_picture, report);
  if (progress) progress("running the reference", total, total);
}

}  // namespace

void validate(const VerifyOptions& options) {
  validate(options.run);
  if (!options.pictures.empty() && !options.tensors.empty()) fail<InputError>("give pictures or tensors, not both");
  if (const bool valid = options.tolerance.value_or(0) >= 0; !valid)
    fail<InputError>("the tolerance must be 0 or more, not {}", options.tolerance.value_or(0));
}

Verification verify(const Engine& device, const Engine& reference, const VerifyOptions& options) {
  Verification report{.device = device.device(), .tolerances = tolerances_for(device.device().precision)};
  report.tolerances.layer = options.tolerance.value_or(report.tolerances.layer);
  if (options.pictures.empty()) {
    verify_tensors(device, reference, options.tensors, report);
  } else {
    verify_pictures(device, reference, options, report);
  }
  report.passed = !report.first_drift && std::ranges::none_of(report.outputs, &Verification::Layer::drifts) &&
                  std::ranges::all_of(report.pictures, &Verification::Agreement::agrees);
  return report;
}

Verification verify(const std::string& source, const ModelOptions& model, const VerifyOptions& options) {
  validate(model);
  validate(options);
  Device device = open_device(model);
  const Engine tested(load_network(source, model), std::move(device), model);
  ModelOptions plain = model;
  plain.device = "reference";
  plain.precision = Precision::Fp32;
  plain.calibration = {};
  return verify(tested, Engine(tested.network(), open_device(plain), plain), options);
}

}  // namespace lobula
