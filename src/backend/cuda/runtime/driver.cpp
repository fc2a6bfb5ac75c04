#include "backend/cuda/runtime/driver.h"

#include "base/fail.h"

namespace lobula::cuda {
namespace {

constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kNotFound = 500;

const Driver* loaded_driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return nullptr;
  static const Driver functions{library};
  return &functions;
}

const Driver& started_driver() {
  const Driver* functions = loaded_driver();
  const int status = functions != nullptr ? functions->init.unchecked(0) : kStubLibrary;
  if (status == kStubLibrary)
    fail<DeviceError>(
        "no NVIDIA driver was found (libcuda.so.1). Install it (Debian: apt install nvidia-driver; Ubuntu: "
        "ubuntu-drivers install), start a container with --gpus all, or use --device cpu");
  if (status == kNoDevice)
    fail<DeviceError>("the NVIDIA driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu");
  if (status != 0) fail_call("cuInit", status);
  return *functions;
}

}  // namespace

void fail_call(const char* name, int status) {
  if (status == kOutOfMemory)
    fail<DeviceError>("the GPU is out of memory; use a smaller batch or size, or stop other programs on it");
  if (status == kNotFound) fail<DeviceError>("the NVIDIA driver is too old: it has no {}. Update the driver", name);
  const char* text = nullptr;
  loaded_driver()->error_string.unchecked(status, &text);
  fail<DeviceError>("the NVIDIA driver failed in {}: {} (error {}); `lobula doctor` checks the installation", name,
                    text != nullptr ? text : "unknown error", status);
}

const Driver& driver() {
  static const Driver& started = started_driver();
  return started;
}

int driver_version() {
  int version = 0;
  if (const Driver* functions = loaded_driver()) functions->version.unchecked(&version);
  return version;
}

}  // namespace lobula::cuda
