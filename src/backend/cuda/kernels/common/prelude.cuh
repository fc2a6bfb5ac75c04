// Every kernel's source is this file, then generated constants and aliases, then the kernel's own file, whose first
// comment lists the names that it expects. No CUDA header is used, since only NVRTC itself need be installed.
#pragma once

#include "common/functions.cuh"
#include "common/launch.cuh"
#include "common/numbers.cuh"
#include "common/rows.cuh"
