// Checks a request against a signature, and shapes its answer.
#include "serve/models/served_model.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "serve/shared.h"

namespace lobula::serve {
namespace {

/// An output that a request asks for.
struct Wanted {
  std::size_t port = 0;
  std::int64_t classes = 0;
  std::optional<Place> place;
  Parameters parameters;
};

std::optional<Place> place_of(const std::string& tensor, const Parameters& parameters, const Regions& regions) {
  const auto region = parameters.find("shared_memory_region");
  if (region == parameters.end()) return std::nullopt;
  const auto size = count_parameter(parameters, "shared_memory_byte_size");
  if (!size) reject("'{}' is in shared memory, so it needs shared_memory_byte_size", tensor);
  return regions.place(region->second, count_parameter(parameters, "shared_memory_offset").value_or(0), *size);
}

void check_input(const Payload& input, const Port& port, const Signature& signature) {
  if (input.type != port.type)
    reject("the input '{}' takes {}, not {}; convert it", port.name, name_of(port.type), name_of(input.type));
  const std::size_t count = count_elements(input);
  const bool listed_pictures = signature.pictures && input.shape.size() == 1;
  if (!listed_pictures && !agree(input.shape, signature.full_shape(port)))
    reject("the input '{}' takes the shape {}, not {}", port.name, list_text(signature.full_shape(port)),
           list_text(input.shape));
  if (signature.max_batch > 0 && (input.shape[0] < 1 || input.shape[0] > signature.max_batch))
    reject("the input '{}' has a batch of {}, but the model takes 1 to {}; send it in parts, or raise max_batch_size",
           port.name, input.shape[0], signature.max_batch);
  if (input.type && input.byte_size() != count * size_of(*input.type))
    reject("the input '{}' of {} {} needs {} bytes, not {}", port.name, name_of(input.type), list_text(input.shape),
           count * size_of(*input.type), input.byte_size());
}

void take_inputs(Request& request, const Resources& resources, Work& work) {
  const Signature& signature = *work.signature;
  work.inputs.resize(signature.inputs.size());
  for (Payload& input : request.inputs) {
    const Port* port = find_port(signature.inputs, input.name);
    if (port == nullptr)
      reject("there is no input '{:.200}'; the model takes {}", input.name, names_of(signature.inputs));
    Payload& slot = work.inputs[port - signature.inputs.data()];
    if (!slot.name.empty()) reject("the input '{}' is given twice", input.name);
    if (auto place = place_of(input.name, input.parameters, resources.regions)) {
      if (!input.bytes.empty()) reject("the input '{}' has both data and shared memory; give one", input.name);
      input.place = std::move(place);
    }
    check_input(input, *port, signature);
    if (signature.max_batch > 0) {
      if (&input != request.inputs.data() && input.shape[0] != work.rows)
        reject("the input '{}' has a batch of {}, but another has {}", input.name, input.shape[0], work.rows);
      work.rows = input.shape[0];
    }
    slot = std::move(input);
    slot.shape = signature.to_network(*port, slot.shape);
  }
  for (std::size_t i = 0; i < work.inputs.size(); ++i)
    if (work.inputs[i].name.empty())
      reject("the input '{}' is missing; the model takes {}", signature.inputs[i].name, names_of(signature.inputs));
}

std::vector<Wanted> take_outputs(Request& request, const Resources& resources, Work& work) {
  const std::vector<Port>& ports = work.signature->outputs;
  if (request.outputs.empty())
    for (const Port& port : ports) request.outputs.push_back({port.name});
  work.outputs.resize(ports.size());
  std::vector<Wanted> all;
  for (auto& [name, parameters] : request.outputs) {
    const Port* port = find_port(ports, name);
    if (port == nullptr) reject("there is no output '{:.200}'; the model gives {}", name, names_of(ports));
    Wanted wanted{static_cast<std::size_t>(port - ports.data()),
                  count_parameter(parameters, "classification").value_or(0),
                  place_of(name, parameters, resources.regions), std::move(parameters)};
    Payload& slot = work.outputs[wanted.port];
    if (!slot.name.empty()) reject("the output '{}' is asked for twice", name);
    if (wanted.classes > 0 && !port->type) reject("the output '{}' is text, which has no classification", name);
    slot = {.name = name, .type = port->type, .place = wanted.classes > 0 ? std::nullopt : wanted.place};
    if (slot.place && port->type && std::ranges::count(port->dims, -1) == 0)  // Found later, it would spoil a batch.
      slot.place->first(work.rows * element_count(port->dims) * size_of(*port->type), name);
    all.push_back(std::move(wanted));
  }
  return all;
}

/// Replaces scores with the best of each row, as "score:index" or "score:index:label".
void classify(Payload& output, const Port& port, bool batched, std::int64_t classes) {
  Tensor copy(*output.type, output.shape);
  std::ranges::copy(output.bytes, copy.bytes().begin());
  const Tensor scores = copy.cast(DataType::Float64);
  const bool real =
      copy.type() == DataType::Float32 || copy.type() == DataType::Float16 || copy.type() == scores.type();
  const std::int64_t rows = batched ? output.shape[0] : 1;
  std::vector<std::size_t> order(scores.size() / rows);
  classes = std::min(classes, std::ssize(order));

  std::string elements;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::span values = scores.values<double>().subspan(row * order.size());
    const auto rank = [&](std::size_t i) { return std::pair(std::isnan(values[i]) ? HUGE_VAL : -values[i], i); };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + classes, {}, rank);
    for (const std::size_t i : std::span(order).first(classes)) {
      const std::string label = i < port.labels.size() ? ':' + port.labels[i] : "";
      append_string(elements, fmt::format("{:.{}f}:{}{}", values[i], real ? 6 : 0, i, label));
    }
  }
  output.type = kBytes;
  output.shape = batched ? Shape{rows, classes} : Shape{classes};
  output.hold(std::move(elements));
}

Payload deliver(Payload output, Wanted& wanted, const Signature& signature) {
  const Port& port = signature.outputs[wanted.port];
  output.shape = signature.to_client(port, output.shape);
  if (wanted.classes > 0) classify(output, port, signature.max_batch > 0, wanted.classes);
  if (wanted.place && !output.place) {
    output.place = wanted.place->first(output.bytes.size(), output.name);
    output.place->write(std::exchange(output.bytes, {}));
  }
  output.parameters = std::move(wanted.parameters);
  return output;
}

}  // namespace

const Signature* ServedModel::find_signature(bool pictures) const {
  const auto found = std::ranges::find(signatures_, pictures, &Signature::pictures);
  return found == signatures_.end() ? nullptr : &*found;
}

const Signature& ServedModel::choose_signature(const Request& request) const {
  const bool pictures = request.inputs.size() == 1 && request.inputs[0].type == kBytes;
  if (const Signature* found = find_signature(pictures)) return *found;
  if (pictures && description() != nullptr && !description()->head)
    reject("'{}' cannot run on pictures: {}. Here, name the head in a YAML description, or send tensors", name(),
           description()->why_no_head);
  return signature();
}

void ServedModel::infer(Request request, Done done) {
  const auto answer = [self = shared_from_this(), done = std::move(done), id = std::move(request.id),
                       arrival = request.arrival](Work& work, std::span<Wanted> all) {
    Response response{self->name(), std::to_string(self->version()), id, {}, work.failure, work.phases};
    try {
      for (Wanted& wanted : work.failure ? std::span<Wanted>() : all)
        response.outputs.push_back(deliver(std::move(work.outputs[wanted.port]), wanted, *work.signature));
    } catch (const std::exception&) {
      response.failure = current_failure();
    }
    if (response.failure) {
      self->statistics().add_failure(response.failure->code, Clock::now() - arrival);
    } else {
      self->statistics().add_success(work.rows, Clock::now() - arrival, work.phases);
    }
    done(std::move(response));
  };
  try {
    if (const std::string why = problem(); !why.empty())
      refuse(Code::Unavailable, "'{}' is unavailable: {}", name(), why);
    if (const auto sequence = request.parameters.find("sequence_id");
        sequence != request.parameters.end() && !sequence->second.empty() && sequence->second != "0")
      refuse(Code::Unsupported, "sequences are not supported, since models keep no state; leave out sequence_id");
    Work work{.signature = &choose_signature(request),
              .parameters = std::move(request.parameters),
              .cancelled = request.cancelled};
    take_inputs(request, resources_, work);
    std::vector<Wanted> wanted = take_outputs(request, resources_, work);
    start(std::move(work), [answer, wanted = std::move(wanted)](Work& result) mutable { answer(result, wanted); });
  } catch (const std::exception&) {
    Work failed{.failure = current_failure()};
    answer(failed, {});
  }
}

}  // namespace lobula::serve
