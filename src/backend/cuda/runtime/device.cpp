#include "backend/cuda/runtime/device.h"

#include <atomic>

#include "backend/cuda/backend.h"
#include "backend/cuda/runtime/cache.h"
#include "base/fail.h"
#include "base/hash.h"

namespace lobula::cuda {
namespace {

std::atomic<std::size_t> loaded_count = 0;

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

}  // namespace

std::size_t kernels_loaded() { return loaded_count; }

int gpu_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

GpuFacts facts_of(int gpu) {
  enum Attribute { Multiprocessors = 16, Major = 75, Minor = 76, SharedBytesPerBlock = 97 };
  const int device = device_handle(gpu);
  const auto read = [&](Attribute attribute) {
    int value = 0;
    driver().device_attribute(&value, attribute, device);
    return value;
  };
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size(), device);
  GpuFacts facts{name.data(), 0, {read(Major) * 10 + read(Minor), read(Multiprocessors), read(SharedBytesPerBlock)}};
  driver().device_memory(&facts.memory_bytes, device);
  return facts;
}

Device& Device::get(int gpu) {
  static std::mutex mutex;
  static std::map<int, std::unique_ptr<Device>> devices;
  const std::scoped_lock lock(mutex);
  if (!devices.contains(gpu)) devices.emplace(gpu, std::unique_ptr<Device>(new Device(gpu)));
  return *devices.at(gpu);
}

Device::Device(int gpu) : facts_(facts_of(gpu)) { driver().retain_context(&context_, device_handle(gpu)); }

Device::Scope::~Scope() { driver().pop_context.unchecked(nullptr); }

Owned Device::own(Handle handle, const Call<Handle>& destroy) const {
  return owned_in(context_, handle, destroy.unchecked);
}

Owned Device::allocate(std::size_t bytes) const {
  const Scope scope(*this);
  Address address = 0;
  driver().allocate(&address, std::max<std::size_t>(bytes, 1));
  return owned_in(context_, reinterpret_cast<Handle>(address),  // NOLINT(performance-no-int-to-ptr)
                  [](Handle memory) { driver().free.unchecked(reinterpret_cast<Address>(memory)); });
}

Owned Device::new_stream() const {
  constexpr unsigned kIndependentOfDefaultStream = 1;
  const Scope scope(*this);
  Handle stream = nullptr;
  driver().create_stream(&stream, kIndependentOfDefaultStream);
  return own(stream, driver().destroy_stream);
}

std::vector<Owned> Device::functions_for(std::span<const Kernel> kernels, const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(functions_, [](const auto& entry) { return entry.second.expired(); });
  std::map<std::string, Owned> held;
  std::vector<const Kernel*> missing;
  std::vector<std::string> sources;
  for (const Kernel& kernel : kernels) {
    const auto [entry, is_new] = held.emplace(kernel.source, functions_[content_hash(kernel.source)].lock());
    if (!is_new || entry->second) continue;
    missing.push_back(&kernel);
    sources.push_back(kernel.source);
  }
  const std::vector<std::string> cubins = compile_kernels(sources, facts_.target.architecture, progress);
  for (std::size_t i = 0; i < missing.size(); ++i)
    functions_[content_hash(sources[i])] = held[sources[i]] = load_function(*missing[i], cubins[i]);

  std::vector<Owned> functions;
  for (const Kernel& kernel : kernels) functions.push_back(held.at(kernel.source));
  return functions;
}

Owned Device::load_function(const Kernel& kernel, const std::string& cubin) const {
  enum Attribute { DynamicSharedBytes = 8, SharedCarveout = 9 };
  const Scope scope(*this);
  Handle module = nullptr;
  driver().load_module(&module, cubin.data());
  const Owned owner = own(module, driver().unload_module);
  Handle function = nullptr;
  driver().module_function(&function, module, kernel.entry.c_str());
  driver().set_function_attribute(function, DynamicSharedBytes, static_cast<int>(kernel.shared_bytes));
  // With all that can be shared memory set aside, the next kernel's blocks have room to start beside this one's.
  if (kernel.shared_bytes > 0) driver().set_function_attribute(function, SharedCarveout, 100);
  ++loaded_count;
  return {owner, function};
}

}  // namespace lobula::cuda
