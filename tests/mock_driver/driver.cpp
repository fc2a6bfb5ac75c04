#include "driver.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace lobula::test::mock {
namespace {

enum Status {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidImage = 200,
  InvalidContext = 201,
  InvalidHandle = 400,
  IllegalAddress = 700
};

// Every handle, be it of a context, a stream or a graph, is the address of its GPU.
thread_local std::vector<Gpu*> contexts;

struct Allocation {
  Gpu* gpu;
  std::size_t bytes;
};

std::mutex mutex;
std::map<char*, Allocation, std::greater<>> allocations;
std::string log;

/// The address of the memory, and zeros. One from another process is a zero, and then a size.
using IpcHandle = std::array<char*, 8>;

/// A test in another process steers the driver with files in the folder that LOBULA_MOCK_SIGNALS names.
bool is_signalled(const char* name) {
  const char* folder = std::getenv("LOBULA_MOCK_SIGNALS");
  return folder != nullptr && exists(std::filesystem::path(folder) / name);
}

int use(const Gpu* handle) { return !contexts.empty() && contexts.back() == handle ? Success : InvalidContext; }

int create(Gpu** handle) {
  if (contexts.empty()) return InvalidContext;
  *handle = contexts.back();
  return Success;
}

bool is_own(const Gpu* stream) {
  return std::ranges::any_of(state().gpus, [&](const Gpu& gpu) { return &gpu == stream; });
}

/// Any stream of the caller's belongs to the current context.
int queue(const char* work, const Gpu* stream) {
  constexpr std::size_t kLongestLog = 1 << 16;
  if (is_signalled("fault")) return IllegalAddress;
  const std::scoped_lock lock(mutex);
  if (log.size() < kLongestLog)
    log += (log.empty() ? "" : ", ") + std::string(work) + " " +
           (is_own(stream) ? "own" : std::to_string(reinterpret_cast<std::uintptr_t>(stream)));
  return is_own(stream) ? use(stream) : contexts.empty() ? InvalidContext : Success;
}

/// The allocation that holds all of these bytes, and its address. Its GPU is null if there is none.
std::pair<char*, Allocation> find(char* address, std::size_t bytes) {
  const std::scoped_lock lock(mutex);
  const auto found = allocations.lower_bound(address);
  if (found == allocations.end() || address + bytes > found->first + found->second.bytes) return {};
  return *found;
}

int reach(const char* work, char* address, std::size_t bytes, const Gpu* stream) {
  if (const int status = queue(work, stream)) return status;
  return find(address, bytes).second.gpu == contexts.back() ? Success : InvalidValue;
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

std::string take_log() {
  const std::scoped_lock lock(mutex);
  return std::exchange(log, "");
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
  if (const int status = reach("fill", to, bytes, stream)) return status;
  std::memset(to, value, bytes);
  return Success;
}
int cuMemcpyHtoDAsync_v2(char* to, const void* from, std::size_t bytes, Gpu* stream) {
  if (const int status = reach("upload", to, bytes, stream)) return status;
  std::memcpy(to, from, bytes);
  contexts.back()->uploaded += bytes;
  return Success;
}
int cuMemcpyDtoHAsync_v2(void* to, char* from, std::size_t bytes, Gpu* stream) {
  if (const int status = reach("download", from, bytes, stream)) return status;
  std::memcpy(to, from, bytes);
  return Success;
}
int cuMemcpyAsync(char* to, char* from, std::size_t bytes, Gpu* stream) {
  if (find(to, bytes).second.gpu == nullptr || find(from, bytes).second.gpu == nullptr) return InvalidValue;
  std::memcpy(to, from, bytes);
  return queue("copy", stream);
}
int cuPointerGetAttribute(int* ordinal, int attribute, char* address) {
  const Gpu* gpu = find(address, 1).second.gpu;
  return attribute == 9 && gpu != nullptr ? give<int>(ordinal, gpu - state().gpus.data()) : InvalidValue;
}
int cuMemGetAddressRange_v2(char** base, std::size_t* bytes, char* address) {
  const auto [start, allocation] = find(address, 1);
  *base = start;
  *bytes = allocation.bytes;
  return use(allocation.gpu);
}

// Unlike the real driver's, these handles open in the process that made them.
int cuIpcGetMemHandle(IpcHandle* handle, char* address) {
  *handle = {address};
  return use(find(address, 1).second.gpu);
}
int cuIpcOpenMemHandle(char** address, IpcHandle handle, unsigned) {
  if (handle[0] == nullptr && handle[1] != nullptr)
    cuMemAlloc_v2(handle.data(), reinterpret_cast<std::size_t>(handle[1]));
  if (use(find(handle[0], 1).second.gpu) != Success) return InvalidHandle;
  ++contexts.back()->handles_open;
  return give(address, handle[0]);
}
int cuIpcCloseMemHandle(char*) {
  --contexts.back()->handles_open;
  return Success;
}

int cuStreamCreate(Gpu** stream, unsigned) { return create(stream); }
int cuStreamSynchronize(Gpu* stream) { return queue("sync", stream); }
int cuStreamWaitEvent(Gpu* stream, Gpu* event, unsigned) {
  return is_own(event) ? queue("wait", stream) : InvalidHandle;
}
int cuStreamDestroy_v2(Gpu* stream) { return use(stream); }
int cuEventCreate(Gpu** event, unsigned) { return create(event); }
int cuEventRecord(Gpu* event, Gpu* stream) { return use(event) == Success ? queue("record", stream) : InvalidValue; }
int cuEventElapsedTime(float* milliseconds, Gpu*, Gpu*) { return give(milliseconds, 1.0F); }
int cuEventDestroy_v2(Gpu* event) { return use(event); }

int cuModuleLoadData(Gpu** module, const void*) {
  if (is_signalled("hold-modules"))
    std::filesystem::create_directory(std::filesystem::path(std::getenv("LOBULA_MOCK_SIGNALS")) / "modules-held");
  while (is_signalled("hold-modules")) std::this_thread::sleep_for(std::chrono::milliseconds(5));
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
  return executable == stream ? queue("graph", stream) : InvalidValue;
}
int cuLaunchKernel(Gpu* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Gpu* stream,
                   void**, void**) {
  return function == stream ? queue("kernel", stream) : InvalidValue;
}

/// take_log(), for tests in Python.
const char* mock_take_log() {
  static std::string taken;
  return (taken = take_log()).c_str();
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace lobula::test::mock
