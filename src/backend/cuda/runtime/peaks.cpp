#include "backend/cuda/runtime/peaks.h"

#include <fmt/core.h>

#include "backend/cuda/runtime/device.h"

namespace lobula::cuda {
namespace {

/// Dense multiply-adds of one multiprocessor in one clock. FP16 on tensor cores sums in FP32.
struct Rates {
  int architecture;
  int fp32;
  int fp16;
  int int8;
};

/// An architecture that is not listed takes the row before it.
constexpr std::array kRates{Rates{50, 128, 128, 128},    Rates{53, 128, 256, 128},  Rates{60, 64, 128, 64},
                            Rates{61, 128, 128, 512},    Rates{62, 128, 256, 512},  Rates{70, 64, 512, 256},
                            Rates{72, 64, 512, 1024},    Rates{80, 64, 1024, 2048}, Rates{86, 128, 512, 1024},
                            Rates{87, 128, 1024, 2048},  Rates{89, 128, 512, 1024}, Rates{90, 128, 2048, 4096},
                            Rates{100, 128, 4096, 8192}, Rates{120, 128, 512, 1024}};
constexpr Rates kTuringWithoutTensorCores{75, 64, 128, 256};

}  // namespace

Peaks peaks_of(const Ratings& ratings) {
  Rates rates = kRates[0];
  for (const Rates& row : kRates)
    if (row.architecture <= ratings.architecture) rates = row;
  if (ratings.geforce && ratings.architecture >= 75) rates.fp16 /= 2;
  if (ratings.architecture == 75 && !ratings.tensor_cores) rates = kTuringWithoutTensorCores;
  const double operations = 2e3 * ratings.multiprocessors * ratings.clock_khz;
  constexpr double kTransfersPerClock = 2;
  return {operations * rates.fp32, operations * rates.fp16, operations * rates.int8,
          1e3 * ratings.memory_clock_khz * kTransfersPerClock * ratings.memory_bus_bits / 8,
          fmt::format("derived from {} multiprocessors of sm_{} at up to {} MHz, and {}-bit memory at {} MHz",
                      ratings.multiprocessors, ratings.architecture, ratings.clock_khz / 1000, ratings.memory_bus_bits,
                      ratings.memory_clock_khz / 1000)};
}

Peaks peaks_of(int gpu) {
  enum Attribute : std::uint8_t {
    Clock = 13,
    Multiprocessors = 16,
    MemoryClock = 36,
    BusBits = 37,
    Major = 75,
    Minor = 76
  };
  int device = 0;
  driver().device(&device, gpu);
  const auto read = [&](Attribute attribute) {
    int value = 0;
    driver().device_attribute(&value, attribute, device);
    return value;
  };
  const std::string name = facts_of(gpu).name;
  const auto named = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  return peaks_of({read(Major) * 10 + read(Minor), named("GeForce"), !named("GTX"), read(Multiprocessors), read(Clock),
                   read(MemoryClock), read(BusBits)});
}

}  // namespace lobula::cuda
