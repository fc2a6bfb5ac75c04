#include "driver.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace lobula::test::mock {
namespace {

enum Status { Success = 0, InvalidValue = 1, OutOfMemory = 2, InvalidImage = 200, InvalidContext = 201 };

// Every handle, be it of a context, a stream or a graph, is the address of its GPU.
thread_local std::vector<Gpu*> contexts;

struct Allocation {
  Gpu* gpu;
  std::size_t bytes;
};

std::mutex mutex;
std::map<char*, Allocation, std::greater<>> allocations;

int use(const Gpu* handle) { return !contexts.empty() && contexts.back() == handle ? Success : InvalidContext; }

int create(Gpu** handle) {
  if (contexts.empty()) return InvalidContext;
  *handle = contexts.back();
  return Success;
}

int reach(char* address, std::size_t bytes, const Gpu* stream) {
  const std::scoped_lock lock(mutex);
  const auto found = allocations.lower_bound(address);
  const bool inside = found != allocations.end() && address + bytes <= found->first + found->second.bytes;
  return inside && found->second.gpu == stream ? use(stream) : InvalidValue;
}

template <class Value>
int give(Value* to, Value value) {
  *to = value;
  return Success;
}

}  // namespace

State& state() {
  static State only;
  return only;
}

std::size_t contexts_pushed() { return contexts.size(); }

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names.
extern "C" {

int cuInit(unsigned) { return Success; }
int cuDriverGetVersion(int* version) { return give(version, 99000); }     // It serves whichever NVRTC is installed.
int cuGetExportTable(const void**, const void*) { return InvalidValue; }  // NVRTC asks for it.
int cuGetErrorString(int, const char** text) { return give(text, "refused by the mock"); }

int cuDeviceGetCount(int* count) { return give<int>(count, state().gpus.size()); }
int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDeviceTotalMem_v2(std::size_t* bytes, int gpu) { return give<std::size_t>(bytes, state().gpus.at(gpu).memory); }
int cuDeviceGetName(char* name, int room, int gpu) {
  std::strncpy(name, state().gpus.at(gpu).name, room - 1);
  return Success;
}
int cuDeviceGetAttribute(int* value, int attribute, int index) {
  const Gpu& gpu = state().gpus.at(index);
  const std::map<int, int> attributes{{8, 48 << 10},
                                      {12, 64 << 10},
                                      {16, 8},
                                      {18, gpu.integrated},
                                      {39, 1024},
                                      {75, gpu.architecture / 10},
                                      {76, gpu.architecture % 10},
                                      {81, 64 << 10},
                                      {88, 0},
                                      {97, 64 << 10}};
  return attributes.contains(attribute) ? give(value, attributes.at(attribute)) : InvalidValue;
}

int cuDevicePrimaryCtxRetain(Gpu** context, int gpu) { return give(context, &state().gpus.at(gpu)); }
int cuCtxPushCurrent_v2(Gpu* context) {
  contexts.push_back(context);
  return Success;
}
int cuCtxPopCurrent_v2(Gpu**) {
  if (contexts.empty()) return InvalidContext;
  contexts.pop_back();
  return Success;
}

int cuMemGetInfo_v2(std::size_t* left, std::size_t* total) {
  if (contexts.empty()) return InvalidContext;
  *total = contexts.back()->memory;
  return give(left, *total - contexts.back()->used);
}
int cuMemAlloc_v2(char** address, std::size_t bytes) {
  if (contexts.empty()) return InvalidContext;
  const std::scoped_lock lock(mutex);
  Gpu* gpu = contexts.back();
  if (gpu->used + bytes > gpu->memory) return OutOfMemory;
  gpu->used += bytes;
  *address = static_cast<char*>(std::calloc(bytes, 1));
  allocations[*address] = {gpu, bytes};
  return Success;
}
int cuMemFree_v2(char* address) {
  const std::scoped_lock lock(mutex);
  const Allocation allocation = allocations.at(address);
  if (const int status = use(allocation.gpu)) return status;
  allocation.gpu->used -= allocation.bytes;
  allocations.erase(address);
  std::free(address);
  return Success;
}
int cuMemHostRegister_v2(const std::byte* host, std::size_t bytes, unsigned) {
  return contexts.empty() ? InvalidContext : give(&state().page_locked, {host, bytes});
}
int cuMemHostUnregister(const std::byte*) { return give(&state().page_locked, {}); }
int cuMemHostGetDevicePointer_v2(const std::byte** address, const std::byte* host, unsigned) {
  const std::span locked = state().page_locked;
  return host >= locked.data() && host < locked.data() + locked.size() ? give(address, host) : InvalidValue;
}
int cuMemsetD8Async(char* to, unsigned char value, std::size_t bytes, Gpu* stream) {
  if (const int status = reach(to, bytes, stream)) return status;
  std::memset(to, value, bytes);
  return Success;
}
int cuMemcpyHtoDAsync_v2(char* to, const void* from, std::size_t bytes, Gpu* stream) {
  if (const int status = reach(to, bytes, stream)) return status;
  std::memcpy(to, from, bytes);
  stream->uploaded += bytes;
  return Success;
}
int cuMemcpyDtoHAsync_v2(void* to, char* from, std::size_t bytes, Gpu* stream) {
  if (const int status = reach(from, bytes, stream)) return status;
  std::memcpy(to, from, bytes);
  return Success;
}

int cuStreamCreate(Gpu** stream, unsigned) { return create(stream); }
int cuStreamSynchronize(Gpu*) { return Success; }
int cuStreamDestroy_v2(Gpu* stream) { return use(stream); }
int cuEventCreate(Gpu** event, unsigned) { return create(event); }
int cuEventRecord(Gpu* event, Gpu* stream) { return event == stream ? use(event) : InvalidValue; }
int cuEventElapsedTime(float* milliseconds, Gpu*, Gpu*) { return give(milliseconds, 1.0F); }
int cuEventDestroy_v2(Gpu* event) { return use(event); }

int cuModuleLoadData(Gpu** module, const void*) {
  if (state().modules_to_reject == 0) return create(module);
  --state().modules_to_reject;
  return InvalidImage;
}
int cuModuleUnload(Gpu* module) { return use(module); }
int cuModuleGetFunction(Gpu** function, Gpu* module, const char*) { return give(function, module); }
int cuFuncSetAttribute(Gpu* function, int attribute, int value) {
  constexpr int kDynamicSharedBytes = 8;
  return attribute == kDynamicSharedBytes && value > 64 << 10 ? InvalidValue : use(function);
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Gpu*, int, std::size_t) { return give(blocks, 1); }

int cuGraphCreate(Gpu** graph, unsigned) { return create(graph); }
int cuGraphDestroy(Gpu* graph) { return use(graph); }
// A node's parameters start with its function.
int cuGraphAddKernelNode(Gpu** node, Gpu* graph, Gpu**, std::size_t, Gpu** function) {
  return *function == graph ? create(node) : InvalidValue;
}
int cuGraphInstantiate(Gpu** executable, Gpu* graph, Gpu**, char*, std::size_t) { return give(executable, graph); }
int cuGraphExecDestroy(Gpu* executable) { return use(executable); }
int cuGraphLaunch(Gpu* executable, Gpu* stream) {
  ++executable->graphs_launched;
  return executable == stream ? use(stream) : InvalidValue;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace lobula::test::mock
