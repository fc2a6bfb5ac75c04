// A stand-in for libcuda.so.1, with only the functions that CUDA 10.2 had. It keeps memory and copies, checks that each
// object is used in the context that made it, and runs no kernel.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <span>
#include <string>

namespace lobula::test::mock {

struct Gpu {
  const char* name;
  int architecture;
  bool integrated = false;
  std::atomic<std::size_t> memory = 256 << 20;
  std::atomic<std::size_t> used = 0;
  std::atomic<std::size_t> uploaded = 0;  ///< Bytes.
  std::atomic<int> graphs_launched = 0;
  std::atomic<int> handles_open = 0;
};

enum Index { Orin, T4, Kepler, Future, Gtx1650 };

struct State {
  std::array<Gpu, 5> gpus{
      {{"Orin", 87, true}, {"Tesla T4", 75}, {"Tesla K80", 37}, {"Future", 990}, {"NVIDIA GeForce GTX 1650", 75}}};
  std::atomic<int> modules_to_reject = 0;
  std::atomic<int> nvjpeg_status = 0;
  std::span<const std::byte> page_locked;
};

State& state();
/// The calls that order work, copy or launch, since this was last called, such as "record 7, wait own, graph own".
/// A stream that the driver did not make is the caller's, and is named by its address.
std::string take_log();
/// How many contexts this thread has pushed and not popped.
std::size_t contexts_pushed();

}  // namespace lobula::test::mock
