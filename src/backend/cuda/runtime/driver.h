// The part of the CUDA driver's interface that Lobula uses. It is declared here and loaded with dlopen(), so that
// building needs no CUDA and running needs no GPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backend/cuda/runtime/library.h"

namespace lobula::cuda {

using Address = std::uint64_t;
using Handle = void*;  ///< A context, module, function, stream, event, graph or node.
using IpcHandle = std::array<std::byte, 64>;

struct KernelNodeParameters {
  Handle function = nullptr;
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
};

struct EdgeData {
  std::uint8_t from_port = 0;
  std::uint8_t to_port = 0;
  std::uint8_t type = 0;
  std::array<std::uint8_t, 5> reserved{};
};

constexpr int kOutOfMemory = 2;  ///< A call's status.

[[noreturn]] void fail_call(const char* name, int status);

/// A driver function. Calling it throws DeviceError unless it succeeds.
template <class... Parameters>
struct Call {
  Call(void* library, const char* symbol)
      : name(symbol), unchecked(find_function<int(Parameters...)>(library, symbol)) {}

  void operator()(Parameters... arguments) const {
    constexpr int kNotFound = 500;
    if (const int status = unchecked != nullptr ? unchecked(arguments...) : kNotFound) fail_call(name, status);
  }

  const char* name;
  int (*unchecked)(Parameters...);  ///< Null if the driver is too old to have it.
};

struct Driver {
  void* library;

  Call<unsigned> init{library, "cuInit"};
  Call<int*> version{library, "cuDriverGetVersion"};
  Call<int, const char**> error_string{library, "cuGetErrorString"};

  Call<int*> device_count{library, "cuDeviceGetCount"};
  Call<int*, int> device{library, "cuDeviceGet"};
  Call<char*, int, int> device_name{library, "cuDeviceGetName"};
  Call<int*, int, int> device_attribute{library, "cuDeviceGetAttribute"};
  Call<std::size_t*, int> device_memory{library, "cuDeviceTotalMem_v2"};
  Call<Handle*, int> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Call<Handle> push_context{library, "cuCtxPushCurrent_v2"};
  Call<Handle*> pop_context{library, "cuCtxPopCurrent_v2"};

  Call<Address*, std::size_t> allocate{library, "cuMemAlloc_v2"};
  Call<std::size_t*, std::size_t*> memory_left{library, "cuMemGetInfo_v2"};
  Call<Address> free{library, "cuMemFree_v2"};
  Call<const void*, std::size_t, unsigned> lock_host_memory{library, "cuMemHostRegister_v2"};
  Call<Handle> unlock_host_memory{library, "cuMemHostUnregister"};
  Call<Address*, const void*, unsigned> mapped_address{library, "cuMemHostGetDevicePointer_v2"};
  Call<Address, unsigned char, std::size_t, Handle> fill{library, "cuMemsetD8Async"};
  Call<Address, const void*, std::size_t, Handle> upload{library, "cuMemcpyHtoDAsync_v2"};
  Call<void*, Address, std::size_t, Handle> download{library, "cuMemcpyDtoHAsync_v2"};
  Call<Address, Address, std::size_t, Handle> copy{library, "cuMemcpyAsync"};
  Call<void*, int, const void*> pointer_attribute{library, "cuPointerGetAttribute"};
  Call<Address*, std::size_t*, Address> address_range{library, "cuMemGetAddressRange_v2"};

  Call<IpcHandle*, Address> ipc_handle{library, "cuIpcGetMemHandle"};
  Call<Handle*, IpcHandle, unsigned> open_ipc{library, "cuIpcOpenMemHandle_v2"};
  Call<Handle*, IpcHandle, unsigned> open_ipc_once{library, "cuIpcOpenMemHandle"};  ///< For drivers without the above.
  Call<Handle> close_ipc{library, "cuIpcCloseMemHandle"};

  Call<Handle*, unsigned> create_stream{library, "cuStreamCreate"};
  Call<Handle> await_stream{library, "cuStreamSynchronize"};
  Call<Handle> destroy_stream{library, "cuStreamDestroy_v2"};
  Call<Handle*, unsigned> create_event{library, "cuEventCreate"};
  Call<Handle, Handle> record_event{library, "cuEventRecord"};
  Call<Handle, Handle, unsigned> await_event{library, "cuStreamWaitEvent"};
  Call<float*, Handle, Handle> time_between{library, "cuEventElapsedTime"};
  Call<Handle> destroy_event{library, "cuEventDestroy_v2"};

  Call<Handle*, const void*> load_module{library, "cuModuleLoadData"};
  Call<Handle> unload_module{library, "cuModuleUnload"};
  Call<Handle*, Handle, const char*> module_function{library, "cuModuleGetFunction"};
  Call<Handle, int, int> set_function_attribute{library, "cuFuncSetAttribute"};
  Call<int*, Handle, int, std::size_t> resident_blocks{library, "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  /// function, grid (x, y, z), block (x, y, z), shared bytes, stream, arguments, extra
  Call<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**>
      launch_kernel{library, "cuLaunchKernel"};

  Call<Handle*, unsigned> create_graph{library, "cuGraphCreate"};
  Call<Handle> destroy_graph{library, "cuGraphDestroy"};
  Call<Handle*, Handle, const Handle*, std::size_t, const KernelNodeParameters*> add_kernel_node{
      library, "cuGraphAddKernelNode"};
  Call<Handle, const Handle*, const Handle*, const EdgeData*, std::size_t> add_edges{library,
                                                                                     "cuGraphAddDependencies_v2"};
  Call<Handle*, Handle, Handle*, char*, std::size_t> instantiate_plain_graph{library, "cuGraphInstantiate"};
  Call<Handle*, Handle, unsigned long long> instantiate_flagged_graph{library, "cuGraphInstantiateWithFlags"};
  /// Flags only ask for speed, and drivers before CUDA 11.4 take none.
  void instantiate_graph(Handle* executable, Handle graph, unsigned long long flags) const {
    if (flags != 0 && instantiate_flagged_graph.unchecked != nullptr) {
      instantiate_flagged_graph(executable, graph, flags);
    } else {
      instantiate_plain_graph(executable, graph, nullptr, nullptr, 0);
    }
  }
  Call<Handle, Handle> launch_graph{library, "cuGraphLaunch"};
  Call<Handle> destroy_executable_graph{library, "cuGraphExecDestroy"};

  /// map, type, rank, address, sizes, strides, box, steps, interleave, swizzle, promotion, fill
  Call<void*, int, unsigned, Address, const std::int64_t*, const std::int64_t*, const int*, const int*, int, int, int,
       int>
      encode_tiled{library, "cuTensorMapEncodeTiled"};
  /// map, type, rank, address, sizes, strides, lower and upper corners, channels, pixels, steps, then as above
  Call<void*, int, unsigned, Address, const std::int64_t*, const std::int64_t*, const int*, const int*, int, int,
       const int*, int, int, int, int>
      encode_im2col{library, "cuTensorMapEncodeIm2col"};
};

/// The loaded and initialised driver. Throws DeviceError, with the fix, if there is none or it finds no GPU.
const Driver& driver();

/// Such as 13000 for CUDA 13.0, or 0 with no driver. Quick, since it starts no GPU.
int driver_version();

}  // namespace lobula::cuda
