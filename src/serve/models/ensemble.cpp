#include "serve/models/ensemble.h"

#include <algorithm>
#include <set>

#include "serve/limits.h"
#include "serve/models/ports.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

/// Each step after those whose outputs it takes.
std::vector<Step> in_order(std::vector<Step> steps) {
  std::set<std::string> awaited;
  for (const Step& step : steps)
    for (const auto& [port, tensor] : step.outputs)
      if (!awaited.insert(tensor).second) reject("two steps give the tensor '{}'; rename one", tensor);
  std::vector<Step> ordered;
  while (!steps.empty()) {
    const auto next = std::ranges::find_if(steps, [&](const Step& step) {
      return std::ranges::none_of(step.inputs, [&](const auto& entry) { return awaited.contains(entry.second); });
    });
    if (next == steps.end()) reject("the steps form a loop, in which '{}' waits for itself", steps[0].model);
    for (const auto& [port, tensor] : next->outputs) awaited.erase(tensor);
    ordered.push_back(std::move(*next));
    steps.erase(next);
  }
  return ordered;
}

const Signature& signature_for(const Step& step, const ServedModel& model) {
  if (model.description() == nullptr)
    reject("the step '{}' is an ensemble itself; list its steps in its place", step.model);
  const Signature* signature = model.find_signature(step.inputs.contains(std::string(kPictureInput)) &&
                                                    step.outputs.contains(std::string(kPictureOutput)));
  return signature != nullptr ? *signature : model.signature();
}

/// A step's port under the ensemble's name for it, with its whole shape.
Port renamed(const Step& step, const Signature& signature, const std::vector<Port>& ports,
             const std::pair<const std::string, std::string>& names) {
  const Port* port = find_port(ports, names.first);
  if (port == nullptr)
    reject("the step '{}' maps '{}', but the model has {}", step.model, names.first, names_of(ports));
  return {names.second, port->type, signature.full_shape(*port), {}, port->format, {}, port->labels};
}

/// Follows tensors through the steps. The inputs are those that no step gives, and the outputs are all others.
Signature trace(const std::vector<Step>& steps, const FindStep& find) {
  Signature whole{.max_batch = limits::kBatch};
  for (const Step& step : steps) {
    const std::shared_ptr<ServedModel> model = find(step);
    const Signature& signature = signature_for(step, *model);
    whole.max_batch = std::min(whole.max_batch, signature.max_batch);
    for (const auto& names : step.inputs) {
      const Port taken = renamed(step, signature, signature.inputs, names);
      const Port* given = find_port(whole.outputs, taken.name);
      if (given == nullptr) given = find_port(whole.inputs, taken.name);
      if (given == nullptr) {
        whole.inputs.push_back(taken);
      } else if (given->type != taken.type || !agree(given->dims, taken.dims)) {
        reject("the tensor '{}' is {} {}, but the step '{}' takes {} {}", taken.name, name_of(given->type),
               list_text(given->dims), step.model, name_of(taken.type), list_text(taken.dims));
      }
    }
    for (const Port& port : signature.inputs)
      if (!step.inputs.contains(port.name)) reject("the step '{}' needs '{}' in its input_map", step.model, port.name);
    if (step.outputs.empty()) reject("the step '{}' has no output_map, so it would run for nothing", step.model);
    for (const auto& names : step.outputs) whole.outputs.push_back(renamed(step, signature, signature.outputs, names));
  }
  return whole;
}

class Ensemble : public ServedModel {
 public:
  Ensemble(Blueprint blueprint, Resources& resources, FindStep find)
      : ServedModel(std::move(blueprint), resources), find_(std::move(find)) {
    Settings& settings = blueprint_.settings;
    settings.steps = in_order(std::move(settings.steps));
    Signature whole = trace(settings.steps, find_);
    if (settings.outputs.empty())
      for (const Step& step : settings.steps)
        for (const auto& names : step.inputs)
          std::erase_if(whole.outputs, [&](const Port& port) { return port.name == names.second; });
    const bool batched = dims_omit_batch(whole, settings).value_or(true);
    const int max_batch = settings.max_batch.value_or(batched ? whole.max_batch : 0);
    if (max_batch > whole.max_batch)
      reject("its max_batch_size is {}, but a step takes only {}; lower it, or leave it out", max_batch,
             whole.max_batch);
    signatures_.push_back(reconcile(whole, settings, max_batch, blueprint_.folder));
  }

  std::string device() const override { return "the devices of its steps"; }

  std::string problem() const override {
    try {
      for (const Step& step : settings().steps)
        if (std::string why = find_(step)->problem(); !why.empty()) return why;
    } catch (const Refusal& refusal) {
      return fmt::format("a step is missing: {}", refusal.what());
    }
    return "";
  }

 private:
  struct Passage {
    Work work;
    Finished finished;
    std::vector<std::shared_ptr<ServedModel>> models;  ///< Held from the start, so that none goes midway.
    std::map<std::string, Payload> tensors;
  };

  void start(Work work, Finished finished) override {
    const auto passage = std::make_shared<Passage>(Passage{std::move(work), std::move(finished)});
    for (const Step& step : settings().steps) passage->models.push_back(find_(step));
    for (Payload& input : passage->work.inputs) {
      input.parameters.clear();
      passage->tensors[input.name] = input;
    }
    advance(passage, 0);
  }

  void advance(const std::shared_ptr<Passage>& passage, std::size_t number) {
    Work& work = passage->work;
    if (work.failure || number == passage->models.size()) {
      for (Payload& output : work.outputs)
        if (!output.name.empty()) output = passage->tensors[output.name];
      if (!work.failure) statistics().add_batch(work.rows, work.phases);
      return passage->finished(work);
    }
    const Step& step = settings().steps[number];
    Request request{.parameters = work.parameters, .cancelled = work.cancelled};
    for (const auto& [port, tensor] : step.inputs) request.inputs.emplace_back(passage->tensors[tensor]).name = port;
    for (const auto& [port, tensor] : step.outputs) request.outputs.push_back({port});
    passage->models[number]->infer(std::move(request), [this, passage, number, &step](Response response) {
      passage->work.phases += response.phases;
      if (const std::optional<Failure>& failure = response.failure)
        passage->work.failure = {failure->code, fmt::format("in the step '{}': {}", step.model, failure->message)};
      for (Payload& output : response.outputs) {
        output.name = step.outputs.at(output.name);
        passage->tensors[output.name] = output;
      }
      advance(passage, number + 1);
    });
  }

  FindStep find_;
};

}  // namespace

std::unique_ptr<ServedModel> load_ensemble(Blueprint blueprint, Resources& resources, FindStep find) {
  return std::make_unique<Ensemble>(std::move(blueprint), resources, std::move(find));
}

}  // namespace lobula::serve
