// A stand-in for libnvidia-ml.so.1. It has one GPU, too old to count its energy.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;

template <class Value, std::size_t kCount>
int give(Value* to, const std::array<Value, kCount>& values) {
  std::ranges::copy(values, to);
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the library's names.
extern "C" {

int nvmlInit_v2() { return kSuccess; }
int nvmlDeviceGetCount_v2(unsigned* count) { return give(count, std::array{1U}); }
int nvmlDeviceGetHandleByIndex_v2(unsigned, void**) { return kSuccess; }
int nvmlDeviceGetUUID(void*, char* uuid, unsigned room) {
  std::strncpy(uuid, "GPU-mock", room - 1);
  return kSuccess;
}
int nvmlDeviceGetUtilizationRates(void*, unsigned* percents) { return give(percents, std::array{25U, 75U}); }
int nvmlDeviceGetMemoryInfo(void*, std::uint64_t* bytes) { return give(bytes, std::array<std::uint64_t, 3>{8, 5, 3}); }
int nvmlDeviceGetPowerUsage(void*, unsigned* milliwatts) { return give(milliwatts, std::array{70'500U}); }
int nvmlDeviceGetPowerManagementLimit(void*, unsigned* milliwatts) { return give(milliwatts, std::array{300'000U}); }
int nvmlDeviceGetTotalEnergyConsumption(void*, std::uint64_t*) { return kNotSupported; }
}
// NOLINTEND(readability-identifier-naming)
