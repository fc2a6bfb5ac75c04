#include "backend/cuda/runtime/nvjpeg.h"

#include "base/fail.h"
#include "base/files.h"

namespace lobula::cuda {
namespace {

struct Planes {
  std::array<Address, 4> addresses{};
  std::array<std::size_t, 4> pitches{};
};

void require_success(int status, const char* name) {
  if (status != 0) fail<DeviceError>("nvJPEG failed in {} (status {}); decode on the CPU instead", name, status);
}

/// A driver runs any nvJPEG of its own major version, or an older one.
void* open_library() {
  constexpr std::pair kOldest{12, 1};  // The first that can interpolate chroma.
  const std::string given = environment("LOBULA_NVJPEG");
  for (const std::string& place : given.empty() ? library_places("libnvjpeg", {"13", "12"}) : std::vector{given}) {
    void* library = dlopen(place.c_str(), RTLD_NOW);
    const auto property = library != nullptr ? find_function<int(int, int*)>(library, "nvjpegGetProperty") : nullptr;
    int major = 0;
    int minor = 0;
    if (property == nullptr || property(0, &major) != 0 || property(1, &minor) != 0) continue;
    if (std::pair(major, minor) >= kOldest && major <= driver_version() / 1000) return library;
  }
  fail<DeviceError>(
      "no nvJPEG {}.{} or later that this driver can serve was found. Install it (`pip install nvidia-nvjpeg-cu12`) "
      "or the CUDA toolkit, set LOBULA_NVJPEG to a libnvjpeg.so, or decode on the CPU",
      kOldest.first, kOldest.second);
}

}  // namespace

/// Each returns nvJPEG's status, not the driver's, so only `unchecked` is called.
struct Nvjpeg::Functions {
  void* library;

  /// back end, device allocator, host allocator, flags, handle
  Call<int, void*, void*, unsigned, Handle*> create{library, "nvjpegCreateEx"};
  Call<Handle> destroy{library, "nvjpegDestroy"};
  Call<Handle, Handle*> create_state{library, "nvjpegJpegStateCreate"};
  Call<Handle> destroy_state{library, "nvjpegJpegStateDestroy"};
  /// handle, file, bytes, components, subsampling, widths, heights
  Call<Handle, const void*, std::size_t, int*, int*, int*, int*> measure{library, "nvjpegGetImageInfo"};
  /// handle, state, file, bytes, format, planes, stream
  Call<Handle, Handle, const void*, std::size_t, int, Planes*, Handle> decode{library, "nvjpegDecode"};
};

const Nvjpeg::Functions& Nvjpeg::functions() {
  static const Functions loaded{open_library()};
  return loaded;
}

Nvjpeg::Nvjpeg(const Device& device) : device_(device) {
  constexpr unsigned kStrict = 1 << 2;
  constexpr unsigned kInterpolatesChroma = 1 << 5;  // As libjpeg does.
  const Device::Scope scope(device_);
  Handle handle = nullptr;
  require_success(functions().create.unchecked(0, nullptr, nullptr, kStrict | kInterpolatesChroma, &handle),
                  functions().create.name);
  library_ = device_.own(handle, functions().destroy);
}

Nvjpeg::Worker Nvjpeg::take_worker() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    Worker worker = std::move(idle_.back());
    idle_.pop_back();
    return worker;
  }
  const Owned stream = device_.new_stream();
  Handle state = nullptr;
  require_success(functions().create_state.unchecked(library_.get(), &state), functions().create_state.name);
  return {stream, device_.own(state, functions().destroy_state)};
}

bool Nvjpeg::decode(std::span<const std::byte> file, int width, int height, Address pixels) {
  constexpr int kInterleavedRgb = 5;
  const Device::Scope scope(device_);
  int components = 0;
  int subsampling = 0;
  std::array<int, 4> widths{};
  std::array<int, 4> heights{};
  if (functions().measure.unchecked(library_.get(), file.data(), file.size(), &components, &subsampling, widths.data(),
                                    heights.data()) != 0 ||
      widths[0] != width || heights[0] != height)
    return false;

  Worker worker = take_worker();
  Planes planes{{pixels}, {std::size_t{3} * width}};
  const int status = functions().decode.unchecked(library_.get(), worker.state.get(), file.data(), file.size(),
                                                  kInterleavedRgb, &planes, worker.stream.get());
  driver().await_stream(worker.stream.get());
  enum Refusal { InvalidParameter = 2, Bad = 3, NotSupported = 4, NotImplemented = 9, Incomplete = 10 };
  for (const int refusal : {InvalidParameter, Bad, NotSupported, NotImplemented, Incomplete})
    if (status == refusal) return false;  // The worker's state is unknown, so it is dropped.
  require_success(status, functions().decode.name);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(worker));
  return true;
}

}  // namespace lobula::cuda
