#include "backend/cuda/runtime/device.h"

#include <algorithm>
#include <atomic>

#include "backend/cuda/backend.h"
#include "backend/cuda/runtime/cache.h"
#include "backend/cuda/runtime/nvrtc.h"
#include "base/fail.h"
#include "base/hash.h"

namespace lobula::cuda {
namespace {

std::atomic<std::size_t> loaded_count = 0;
std::atomic<std::size_t> held_bytes = 0;

int device_handle(int gpu) {
  if (gpu < 0 || gpu >= gpu_count())
    fail<DeviceError>("there is no GPU {}: this machine has {}, numbered from 0; `lobula doctor` lists them", gpu,
                      gpu_count());
  int device = 0;
  driver().device(&device, gpu);
  return device;
}

/// Failures are ignored: a destructor can do nothing about them, and at exit the driver may be gone already.
template <class Destroy>
Owned owned_in(Handle context, Handle object, Destroy destroy) {
  return {object, [context, destroy](Handle handle) {
            if (driver().push_context.unchecked(context) != 0) return;
            destroy(handle);
            driver().pop_context.unchecked(nullptr);
          }};
}

/// The small Turing chips run tensor-core instructions on their other units, slowly, and only their names tell.
bool lacks_tensor_cores(std::string_view name) {
  constexpr std::array kModels{"GTX 16", "MX450", "MX550",  " T400",  " T500",
                               " T550",  " T600", " T1000", " T1200", " T2000"};
  return std::ranges::any_of(kModels, [&](const char* model) { return name.find(model) != std::string_view::npos; });
}

}  // namespace

std::size_t kernels_loaded() { return loaded_count; }

int gpu_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

GpuFacts facts_of(int gpu, int limit) {
  enum Attribute {
    PlainSharedBytesPerBlock = 8,
    RegistersPerBlock = 12,
    Multiprocessors = 16,
    Integrated = 18,
    ThreadsPerMultiprocessor = 39,
    Major = 75,
    Minor = 76,
    SharedBytesPerMultiprocessor = 81,
    PageableMemoryAccess = 88,
    SharedBytesPerBlock = 97
  };
  const int device = device_handle(gpu);
  const auto read = [&](Attribute attribute) {
    int value = 0;
    driver().device_attribute(&value, attribute, device);
    return value;
  };
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size(), device);
  GpuFacts facts{.name = name.data(), .architecture = read(Major) * 10 + read(Minor)};
  driver().device_memory(&facts.memory_bytes, device);
  facts.target = {facts.architecture,
                  read(Multiprocessors),
                  std::max(read(SharedBytesPerBlock), read(PlainSharedBytesPerBlock)),
                  read(SharedBytesPerMultiprocessor),
                  read(ThreadsPerMultiprocessor),
                  read(RegistersPerBlock),
                  facts.architecture >= 70 && !(facts.architecture == 75 && lacks_tensor_cores(facts.name)),
                  read(Integrated) != 0};
  facts.reads_pageable_memory = read(Integrated) != 0 && read(PageableMemoryAccess) != 0;
  if (limit == 0 || limit == facts.architecture) return facts;
  if (limit > facts.architecture || limit == 90)
    fail<DeviceError>("GPU {} ({}, sm_{}) cannot run the kernels of sm_{}; name an older architecture", gpu, facts.name,
                      facts.architecture, limit);
  facts.target = facts.target.limited_to(limit);
  return facts;
}

Device& Device::get(int gpu, int limit) {
  static std::mutex mutex;
  static std::map<std::pair<int, int>, std::unique_ptr<Device>> devices;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Device>& device = devices[{gpu, limit}];
  if (!device) device = std::unique_ptr<Device>(new Device(gpu, limit));
  return *device;
}

Device::Device(int gpu, int limit) : facts_(facts_of(gpu, limit)) {
  driver().retain_context(&context_, device_handle(gpu));
}

Device::Scope::~Scope() { driver().pop_context.unchecked(nullptr); }

Owned Device::own(Handle handle, const Call<Handle>& destroy) const {
  return owned_in(context_, handle, destroy.unchecked);
}

Owned Device::allocate(std::size_t bytes) const {
  const Scope scope(*this);
  Address address = 0;
  const int status = driver().allocate.unchecked(&address, std::max<std::size_t>(bytes, 1));
  if (status == kOutOfMemory) {
    std::size_t left = 0;
    std::size_t total = 0;
    driver().memory_left(&left, &total);
    fail<DeviceError>(
        "the GPU ({}) is out of memory: another {} MiB are needed, and {} of its {} are free; use a smaller batch or "
        "size, or stop other programs on it",
        facts_.name, (bytes + (1 << 20) - 1) >> 20, left >> 20, total >> 20);
  }
  if (status != 0) fail_call(driver().allocate.name, status);
  held_bytes += bytes;
  return owned_in(context_, reinterpret_cast<Handle>(address), [bytes](Handle memory) {
    driver().free.unchecked(reinterpret_cast<Address>(memory));
    held_bytes -= bytes;
  });
}

Owned Device::lock(std::span<const std::byte> host_bytes) const {
  constexpr unsigned kForEveryGpuAndMapped = 3;
  const Scope scope(*this);
  if (driver().lock_host_memory.unchecked(host_bytes.data(), host_bytes.size(), kForEveryGpuAndMapped) != 0)
    return nullptr;
  return own(const_cast<std::byte*>(host_bytes.data()), driver().unlock_host_memory);
}

std::size_t Device::bytes_held() { return held_bytes; }

std::optional<Address> Device::address_in_place(std::span<const std::byte> bytes) const {
  if (!facts_.target.integrated || bytes.empty()) return std::nullopt;
  if (facts_.reads_pageable_memory) return reinterpret_cast<Address>(bytes.data());
  const Scope scope(*this);
  Address first = 0;
  Address last = 0;
  const bool is_mapped = driver().mapped_address.unchecked(&first, &bytes.front(), 0) == 0 &&
                         driver().mapped_address.unchecked(&last, &bytes.back(), 0) == 0;
  return is_mapped && last - first == bytes.size() - 1 ? std::optional(first) : std::nullopt;
}

Owned Device::new_stream() const {
  constexpr unsigned kIndependentOfDefaultStream = 1;
  const Scope scope(*this);
  Handle stream = nullptr;
  driver().create_stream(&stream, kIndependentOfDefaultStream);
  return own(stream, driver().destroy_stream);
}

Owned Device::mark(Handle stream) const {
  constexpr unsigned kWithoutTiming = 2;
  const Scope scope(*this);
  Handle handle = nullptr;
  driver().create_event(&handle, kWithoutTiming);
  Owned event = own(handle, driver().destroy_event);
  driver().record_event(handle, stream);
  return event;
}

std::vector<Owned> Device::functions_for(std::span<const Kernel> kernels, const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(functions_, [](const auto& entry) { return entry.second.expired(); });
  std::map<std::string, Owned> held;
  std::vector<const Kernel*> missing;
  std::vector<std::string> sources;
  const int limit = facts_.target.architecture;
  const std::string prefix = limit != facts_.architecture ? fmt::format("#define ARCHITECTURE {}\n", limit) : "";
  for (const Kernel& kernel : kernels) {
    const auto [entry, is_new] = held.emplace(kernel.source, functions_[content_hash(kernel.source)].lock());
    if (is_new && !entry->second) entry->second = load_stored(kernel);
    if (!is_new || entry->second) continue;
    missing.push_back(&kernel);
    sources.push_back(prefix + kernel.source);
  }
  const std::vector<std::string> cubins = compile_kernels(sources, facts_.architecture, progress);
  for (std::size_t i = 0; i < missing.size(); ++i) {
    Owned& function = held[missing[i]->source];
    try {
      function = load_function(*missing[i], cubins[i]);
    } catch (const DeviceError&) {
      // A stored kernel may have been made for another driver. Any other failure comes again.
      const Nvrtc& nvrtc = Nvrtc::get(facts_.architecture);
      const std::string fresh = nvrtc.compile(sources[i], facts_.architecture);
      function = load_function(*missing[i], fresh);
      write_cache("kernels/" + nvrtc.key(sources[i], facts_.architecture), fresh);
    }
    functions_[content_hash(missing[i]->source)] = function;
  }

  std::vector<Owned> functions;
  for (const Kernel& kernel : kernels) functions.push_back(held.at(kernel.source));
  return functions;
}

Owned Device::load_stored(const Kernel& kernel) const {
  if (kernel.stored_code.empty()) return nullptr;
  try {
    return load_function(kernel, std::string(kernel.stored_code));
  } catch (const DeviceError&) {
    return nullptr;
  }
}

Owned Device::load_function(const Kernel& kernel, const std::string& cubin) const {
  enum Attribute { DynamicSharedBytes = 8, SharedCarveout = 9 };
  const Scope scope(*this);
  Handle module = nullptr;
  driver().load_module(&module, cubin.data());
  const Owned owner = own(module, driver().unload_module);
  Handle function = nullptr;
  driver().module_function(&function, module, kernel.entry.c_str());
  ++loaded_count;
  if (facts_.architecture < 70) return {owner, function};  // Its shared memory is of a fixed size.
  driver().set_function_attribute(function, DynamicSharedBytes, static_cast<int>(kernel.shared_bytes));
  // With all that can be shared memory set aside, the next kernel's blocks have room to start beside this one's.
  if (kernel.shared_bytes > 0) driver().set_function_attribute(function, SharedCarveout, 100);
  return {owner, function};
}

}  // namespace lobula::cuda
