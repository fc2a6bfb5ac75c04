#pragma once

#include "backend/backend.h"

namespace lobula::cuda {

/// What a GPU's peaks follow from, as its driver reports them.
struct Ratings {
  int architecture = 0;
  bool geforce = false;  ///< Its tensor cores sum in FP32 at half the rate of its professional twin's.
  bool tensor_cores = true;
  int multiprocessors = 0;
  int clock_khz = 0;
  int memory_clock_khz = 0;
  int memory_bus_bits = 0;
};

Peaks peaks_of(const Ratings& ratings);
Peaks peaks_of(int gpu);

}  // namespace lobula::cuda
