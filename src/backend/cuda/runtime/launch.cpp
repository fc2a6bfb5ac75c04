#include "backend/cuda/runtime/launch.h"

#include <algorithm>

#include "base/fail.h"
#include "base/parallel.h"

namespace lobula::cuda {
namespace {

struct alignas(64) EncodedMap {
  std::array<std::uint64_t, 16> bits;
};

EncodedMap encode(const TensorMap& map, Address address) {
  const auto element_bytes = static_cast<int>(size_of(map.view.type));
  const int type = element_bytes - 1;                                // 0 and 1 stand for 8 and 16 bits.
  const int swizzle = std::min(map.box[0] * element_bytes / 32, 3);  // 1, 2 and 3 stand for 32, 64 and 128 bytes.
  // Fetching 128 bytes at a time would bring in the other channels of a narrow slice.
  const std::int64_t pixel_bytes = map.sizes[0] * element_bytes;
  const int fetch = pixel_bytes >= 128 || pixel_bytes + 16 >= map.strides[0] ? 2 : 0;
  const auto rank = static_cast<unsigned>(map.sizes.size());
  EncodedMap encoded{};
  if (map.corners) {
    driver().encode_im2col(&encoded, type, rank, address, map.sizes.data(), map.strides.data(), map.corners->data(),
                           map.corners->data() + 2, map.box[0], map.box[1], map.steps.data(), 0, swizzle, fetch, 0);
  } else {
    driver().encode_tiled(&encoded, type, rank, address, map.sizes.data(), map.strides.data(), map.box.data(),
                          map.steps.data(), 0, swizzle, fetch, 0);
  }
  return encoded;
}

unsigned blocks_to_start(const Device& device, const Kernel& kernel, const Owned& function) {
  if (kernel.persistent_unit == 0) return kernel.blocks;
  int resident = 0;
  driver().resident_blocks(&resident, function.get(), kernel.threads, kernel.shared_bytes);
  const std::int64_t units = resident * device.facts().target.multiprocessors / kernel.persistent_unit;
  return std::min(kernel.blocks, std::max<std::int64_t>(units, 1) * kernel.persistent_unit);
}

}  // namespace

std::vector<Launch> load(Device& device, const Program& program, std::span<const Kernel> kernels,
                         const Progress& progress) {
  const std::vector<Owned> functions = device.functions_for(kernels, progress);
  const Owned stream = device.new_stream();
  const auto upload = [&](const Tensor& tensor) {
    Owned memory = device.allocate(tensor.bytes().size());
    driver().upload(address_of(memory), tensor.bytes().data(), tensor.bytes().size(), stream.get());
    driver().await_stream(stream.get());
    return memory;
  };
  std::mutex sharing;
  std::map<int, Owned> shared_constants;

  std::vector<Launch> launches(kernels.size());
  in_parallel(kernels.size(), [&](std::size_t i) {
    const Device::Scope scope(device);
    const Kernel& kernel = kernels[i];
    Launch& launch = launches[i];
    launch = {functions[i], kernel.tactic, blocks_to_start(device, kernel, functions[i]),
              static_cast<unsigned>(kernel.threads), static_cast<unsigned>(kernel.shared_bytes)};
    for (const Argument& argument : kernel.arguments) {
      auto& bound = launch.arguments.emplace_back();
      if (const auto* pack = std::get_if<Packer>(&argument)) bound = Launch::Constant{upload((*pack)())};
      if (const auto* map = std::get_if<TensorMap>(&argument)) bound = *map;
      const auto* view = std::get_if<View>(&argument);
      if (view == nullptr) continue;
      bound = *view;
      if (const std::optional<Tensor>& constant = program.buffers[view->buffer].constant) {
        const std::scoped_lock lock(sharing);
        Owned& memory = shared_constants[view->buffer];
        if (!memory) memory = upload(*constant);
        bound = Launch::Constant{memory, view->offset * size_of(view->type)};
      }
    }
  });
  return launches;
}

Workspace::Workspace(const Device& device, const Program& program)
    : device_(device), program_(program), arena_(device.allocate(program.arena_bytes)), stream_(device.new_stream()) {
  const Device::Scope scope(device_);
  for (Owned& event : events_) {
    Handle handle = nullptr;
    driver().create_event(&handle, 0);
    event = device.own(handle, driver().destroy_event);
  }
  driver().fill(arena(), 0, program.arena_bytes, stream());
}

Workspace::~Workspace() { driver().await_stream.unchecked(stream()); }

Address Workspace::address(const View& view) const {
  return arena() + program_.buffers[view.buffer].arena_offset + view.offset * size_of(view.type);
}

void Workspace::upload(Address to, std::span<const std::byte> bytes) const {
  const Device::Scope scope(device_);
  driver().upload(to, bytes.data(), bytes.size(), stream());
}

void Workspace::download(std::span<std::byte> to, Address from) const {
  const Device::Scope scope(device_);
  driver().download(to.data(), from, to.size(), stream());
  driver().await_stream(stream());
}

Handle Workspace::add_node(Handle graph, const Launch& launch, const std::vector<Handle>& parents) const {
  EncodedMap map{};
  std::vector<Address> addresses(launch.arguments.size());
  std::vector<void*> arguments;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const auto& argument = launch.arguments[i];
    arguments.push_back(&addresses[i]);
    if (const auto* view = std::get_if<View>(&argument)) {
      addresses[i] = address(*view);
    } else if (const auto* constant = std::get_if<Launch::Constant>(&argument)) {
      addresses[i] = address_of(constant->memory) + constant->offset;
    } else {
      map = encode(std::get<TensorMap>(argument), address(std::get<TensorMap>(argument).view));
      arguments.back() = &map;
    }
  }
  const KernelNodeParameters parameters{
      launch.function.get(), {launch.blocks, 1, 1}, {launch.threads, 1, 1}, launch.shared_bytes, arguments.data()};
  const bool overlaps =
      launch.overlaps && device_.facts().target.architecture >= 90 && driver().add_edges.unchecked != nullptr;
  Handle node = nullptr;
  driver().add_kernel_node(&node, graph, parents.data(), overlaps ? 0 : parents.size(), &parameters);
  constexpr EdgeData kProgrammatic{.from_port = 1, .type = 1};
  if (overlaps)
    for (const Handle& parent : parents) driver().add_edges(graph, &parent, &node, &kProgrammatic, 1);
  return node;
}

Owned Workspace::instantiate(std::span<const Launch> launches, const Dependencies& dependencies) const {
  const Device::Scope scope(device_);
  Handle graph = nullptr;
  driver().create_graph(&graph, 0);
  const Owned owner = device_.own(graph, driver().destroy_graph);
  std::vector<Handle> nodes;
  for (std::size_t i = 0; i < dependencies.size(); ++i) {
    std::vector<Handle> parents;
    for (const int parent : dependencies[i]) parents.push_back(nodes[parent]);
    nodes.push_back(add_node(graph, launches[i % launches.size()], parents));
  }
  Handle executable = nullptr;
  driver().instantiate_graph(&executable, graph, 0);
  return device_.own(executable, driver().destroy_executable_graph);
}

Owned Workspace::instantiate_chain(std::span<const Launch> launches, int repeats) const {
  return instantiate(launches, in_sequence(launches.size() * repeats));
}

void Workspace::run(const Owned& graph) const {
  const Device::Scope scope(device_);
  driver().launch_graph(graph.get(), stream());
}

double Workspace::time(const Owned& graph, int repeats) const {
  const Device::Scope scope(device_);
  driver().record_event(events_[0].get(), stream());
  for (int i = 0; i < repeats; ++i) driver().launch_graph(graph.get(), stream());
  driver().record_event(events_[1].get(), stream());
  driver().await_stream(stream());
  float milliseconds = 0;
  driver().time_between(&milliseconds, events_[0].get(), events_[1].get());
  return milliseconds / static_cast<double>(repeats);
}

}  // namespace lobula::cuda
