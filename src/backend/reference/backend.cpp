#include "backend/reference/backend.h"

#include <chrono>
#include <unordered_map>

#include "base/fail.h"
#include "passes/precision/layers.h"

namespace lobula::reference {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  std::ranges::copy(tensor.bytes(), copy.bytes().begin());
  return copy;
}

void require_fit(const Port& port, const Tensor& tensor) {
  if (tensor.type() != port.value->type || tensor.shape() != port.value->shape)
    fail<InputError>("the input '{}' takes {} {}, not {} {}", port.name, to_string(port.value->type),
                     to_string(port.value->shape), to_string(tensor.type()), to_string(tensor.shape()));
}

/// The outputs may share their elements with inputs and constants.
std::vector<Tensor> run_nodes(const Graph& graph, const std::vector<Tensor>& inputs, std::vector<StepTime>& times) {
  const std::vector<Node*> nodes = graph.nodes();
  std::unordered_map<const Value*, const Node*> last_user;
  for (const Node* node : nodes)
    for (const Value* input : node->inputs) last_user[input] = node;

  std::unordered_map<const Value*, Tensor> live;
  for (std::size_t i = 0; i < inputs.size(); ++i) live[graph.inputs()[i].value] = inputs[i];
  const auto tensor_of = [&](const Value* value) { return value->constant ? *value->constant : live.at(value); };

  times.clear();
  for (const Node* node : nodes) {
    const auto start = Clock::now();
    std::vector<Tensor> operands(node->inputs.size());
    std::ranges::transform(node->inputs, operands.begin(), tensor_of);
    const std::vector<Tensor> results = node->op.evaluate(operands);
    for (std::size_t i = 0; i < results.size(); ++i)
      if (node->outputs[i]->use_count() > 0) live[node->outputs[i]] = results[i];
    for (const Value* input : node->inputs)
      if (last_user.at(input) == node && input->output_uses == 0) live.erase(input);
    times.push_back({node->name, fmt::format("{} {}", node->op.name(), to_string(node->outputs[0]->shape)),
                     milliseconds_since(start)});
  }

  std::vector<Tensor> outputs(graph.outputs().size());
  std::ranges::transform(graph.outputs(), outputs.begin(), tensor_of, &Port::value);
  return outputs;
}

class ReferenceExecution final : public Execution {
 public:
  explicit ReferenceExecution(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {
    for (const Port& input : graph_->inputs()) inputs_.emplace_back(input.value->type, input.value->shape);
  }

  void set_input(std::size_t index, const Tensor& tensor) override {
    require_fit(graph_->inputs().at(index), tensor);
    inputs_[index] = copy_of(tensor);
  }
  std::uint64_t stage(std::size_t /*slot*/, std::span<const std::byte> bytes) override {
    return reinterpret_cast<std::uintptr_t>(bytes.data());
  }
  void run() override { outputs_ = run_nodes(*graph_, inputs_, times_); }
  Tensor output(std::size_t index) override { return copy_of(outputs_.at(index)); }

  double timed_run() override {
    const auto start = Clock::now();
    run();
    return milliseconds_since(start);
  }
  std::vector<StepTime> profile() override {
    run();
    return times_;
  }

 private:
  std::shared_ptr<const Graph> graph_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<StepTime> times_;
};

class ReferencePlan final : public Plan {
 public:
  explicit ReferencePlan(Graph graph) : graph_(std::make_shared<const Graph>(std::move(graph))) {}
  std::unique_ptr<Execution> new_execution() const override { return std::make_unique<ReferenceExecution>(graph_); }

 private:
  std::shared_ptr<const Graph> graph_;
};

class ReferenceBackend final : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::shared_ptr<const Plan> compile(Graph graph, const CompileOptions& options) const override {
    if (options.precision != DataType::Float32)
      fail<InputError>("the reference device computes in fp32 only; choose that precision, or a GPU");
    if (options.layers && !options.layers->int8.empty()) {  // Layers are those of the optimised graph.
      optimise(graph, fusions_for(options.layers.get(), {}));
      quantise(graph, options.layers.get());
    }
    return std::make_shared<ReferencePlan>(std::move(graph));
  }
};

}  // namespace

std::unique_ptr<Backend> open_backend() { return std::make_unique<ReferenceBackend>(); }

std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs) {
  if (inputs.size() != graph.inputs().size())
    fail<InputError>("the graph takes {} inputs, not {}", graph.inputs().size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) require_fit(graph.inputs()[i], inputs[i]);
  std::vector<StepTime> times;
  std::vector<Tensor> outputs = run_nodes(graph, inputs, times);
  std::ranges::transform(outputs, outputs.begin(), copy_of);
  return outputs;
}

}  // namespace lobula::reference
