// The engine's side of lobula/bindings.h.
#include <algorithm>

#include "backend/cuda/memory.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "engine/engine.h"
#include "engine/tensor_inputs.h"
#include "import/instantiate.h"

namespace lobula {
namespace {

/// One request's place in a run, in copies of the network.
struct Share {
  const Bindings& bindings;
  NetworkResult& result;
  std::int64_t first = 0;
  std::int64_t copies = 1;
};

const NetworkPort& find_output(const Network& network, const std::string& name) {
  const auto port = std::ranges::find(network.outputs, name, &NetworkPort::name);
  if (port == network.outputs.end())
    fail<InputError>("{} has no output '{}'; it gives {}", network.source, name, list_ports(network.outputs));
  return *port;
}

void check_outputs(const Network& network, const Bindings& bindings) {
  for (const auto& [name, view] : bindings.outputs)
    if (const DataType type = find_output(network, name).type; !stands_for(view.type, type))
      fail<InputError>("{}: the output '{}' is {}, not {}; give it a tensor of that type", network.source, name,
                       to_string(type), to_string(view.type));
  if (bindings.fetch)
    for (const std::string& name : *bindings.fetch) find_output(network, name);
}

bool is_fetched(const Bindings& bindings, const std::string& name) {
  return bindings.fetch ? std::ranges::count(*bindings.fetch, name) > 0 : !bindings.outputs.contains(name);
}

bool stays_on_gpus(const Network& network, const Bindings& bindings) {
  const auto is_on_gpu = [](const auto& named) { return named.second.memory == Memory::Gpu; };
  return std::ranges::all_of(bindings.inputs, is_on_gpu) && std::ranges::all_of(bindings.outputs, is_on_gpu) &&
         std::ranges::none_of(network.outputs, [&](const auto& port) { return is_fetched(bindings, port.name); });
}

/// The part of an output that belongs to `copies` of a plan's `room`.
Shape shape_of_share(Shape whole, std::int64_t room, std::int64_t copies, const NetworkPort& port) {
  if (room == 1) return whole;
  whole[0] = whole[0] / room * copies;
  return port.shape.empty() && whole == Shape{1} ? Shape{} : whole;
}

/// The start of an output's view, under the shape that is written.
TensorView fitted(const std::string& name, TensorView view, const Shape& shape) {
  if (element_count(view.shape) < element_count(shape))
    fail<InputError>("the output '{}' has the shape {}, but its tensor has room for only {} elements", name,
                     to_string(shape), element_count(view.shape));
  view.shape = shape;
  return view;
}

/// For an output that has passed through the host.
void deliver(const Share& share, const NetworkPort& port, const Tensor& tensor) {
  if (is_fetched(share.bindings, port.name)) share.result.tensors[port.name] = tensor.cast(port.type);
  if (!share.bindings.outputs.contains(port.name)) return;
  const TensorView view = fitted(port.name, share.bindings.outputs.at(port.name), tensor.shape());
  share.result.shapes[port.name] = view.shape;
  const Tensor converted = tensor.cast(view.type);
  const std::span<std::byte> to = bytes_of(view);
  if (view.memory == Memory::Host) {
    std::ranges::copy(converted.bytes(), to.begin());
  } else if (!to.empty()) {
    cuda::upload(cuda::gpu_holding(to), view.stream, converted.bytes(), to.data());
  }
}

void deliver_output(Execution& execution, std::size_t index, const NetworkPort& port, const ValueType& whole,
                    std::int64_t room, const Share& share) {
  const Shape shape = shape_of_share(whole.shape, room, share.copies, port);
  const std::int64_t first = element_count(whole.shape) / room * share.first;
  const auto view = share.bindings.outputs.find(port.name);
  const bool has_view = view != share.bindings.outputs.end();
  if (is_fetched(share.bindings, port.name) || (has_view && !stands_for(view->second.type, whole.type))) {
    const Tensor tensor(whole.type, shape);
    execution.copy_output(index, whole.type, {first, view_of(tensor)});
    deliver(share, port, tensor);
  } else if (has_view) {
    execution.copy_output(index, whole.type, {first, fitted(port.name, view->second, shape)});
    share.result.shapes[port.name] = shape;
  }
}

void deliver_varying_outputs(Execution& execution, const Network& network, const Share& share) {
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i <= network.outputs.size(); ++i) outputs.push_back(execution.output(i));
  outputs = cut_to_sizes(std::move(outputs));
  for (std::size_t i = 0; i < outputs.size(); ++i) deliver(share, network.outputs[i], outputs[i]);
}

void set_inputs(Execution& execution, const Network& network, const ExecutionPool& pool,
                std::span<const Share> shares) {
  for (std::size_t i = 0; i < network.inputs.size(); ++i) {
    const ValueType& whole = pool.ports().inputs[i];
    std::vector<Piece> pieces;
    for (const Share& share : shares)
      pieces.push_back({element_count(whole.shape) / pool.ports().copies * share.first,
                        share.bindings.inputs.at(network.inputs[i].name)});
    execution.gather_input(i, whole, pieces);
  }
}

}  // namespace

TensorView view_of(const Tensor& tensor) {
  return {const_cast<std::byte*>(tensor.bytes().data()), tensor.type(), tensor.shape()};
}

PlanKey Engine::request_key(const NamedShapes& inputs, const NetworkOptions& options) const {
  return plan_key_for(network_, inputs, options.open_axis_is_batch && !varying_sizes_);
}

PlanKey Engine::padded_for_requests(const PlanKey& key) const {
  return varying_sizes_ || key.copies > most_copies(key) ? key : padded(key);
}

std::vector<NetworkResult> Engine::run_bindings(std::span<const Bindings> requests,
                                                const NetworkOptions& options) const {
  CallersMemory memory(device());
  std::vector<PlanKey> keys;
  bool waits = options.wait;
  for (const Bindings& request : requests) {
    keys.push_back(request_key(checked_shapes(network_, request.inputs), options));
    check_outputs(network_, request);
    for (const NamedViews* views : {&request.inputs, &request.outputs})
      for (const auto& [name, view] : *views) memory.add(view);
    waits |= !stays_on_gpus(network_, request);
  }

  std::vector<NetworkResult> results(requests.size());
  for (std::size_t next = 0; next < requests.size();) {
    PlanKey key{keys[next].input_shapes, 0};
    std::vector<Share> shares;
    do {
      shares.push_back({requests[next], results[next], key.copies, keys[next].copies});
      key.copies += keys[next++].copies;
    } while (next < requests.size() && !varying_sizes_ && keys[next].input_shapes == key.input_shapes &&
             key.copies + keys[next].copies <= most_copies(key));

    const std::shared_ptr<ExecutionPool> pool = plan(padded_for_requests(key));
    pool->lend([&](Execution& execution) {
      memory.come_before(execution);
      set_inputs(execution, network_, *pool, shares);
      execution.run();
      if (varying_sizes_) deliver_varying_outputs(execution, network_, shares[0]);
      for (std::size_t i = 0; !varying_sizes_ && i < network_.outputs.size(); ++i)
        for (const Share& share : shares)
          deliver_output(execution, i, network_.outputs[i], pool->ports().outputs[i], pool->ports().copies, share);
      waits ? execution.wait() : memory.come_after(execution);
    });
  }
  return results;
}

std::vector<TensorInfo> Engine::outputs_for(const NamedShapes& inputs, const NetworkOptions& options) const {
  const PlanKey key = request_key(inputs, options);
  const std::shared_ptr<ExecutionPool> pool = plan(padded_for_requests(key));
  const Ports& ports = pool->ports();
  std::vector<TensorInfo> outputs;
  for (const NetworkPort& port : network_.outputs)
    outputs.push_back(
        {port.name, port.type, shape_of_share(ports.outputs[outputs.size()].shape, ports.copies, key.copies, port)});
  return outputs;
}

void Engine::prepare_network(const NamedShapes& inputs, const NetworkOptions& options) const {
  keep(request_key(inputs, options));
}

bool Engine::is_compiled(const NamedShapes& inputs, const NetworkOptions& options) const {
  return plans_.holds(padded_for_requests(request_key(inputs, options)));
}

}  // namespace lobula
