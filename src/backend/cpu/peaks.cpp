#include "backend/cpu/peaks.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>

#include "backend/cpu/pages.h"

namespace lobula::cpu {
namespace {

/// The least over some rounds in which each thread does the work once.
template <class Work>
double least_seconds(ThreadPool& pool, int rounds, const Work& work) {
  double least = std::numeric_limits<double>::infinity();
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    pool.for_each(pool.threads(), [&](Index task, int /*thread*/) { work(task, round); });
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

double operations_per_second(const Routines& routines, ThreadPool& pool) {
  constexpr Index kPixels = 24;
  constexpr Index kDepth = 96;
  constexpr int kRepeats = 200;
  const Index filters = routines.lanes * routines.panel_vectors;
  const Pages weights(kDepth * filters * sizeof(float));
  const Pages results(pool.threads() * kPixels * filters * sizeof(float));
  const std::span numbers(reinterpret_cast<float*>(weights.bytes().data()), kDepth * filters);
  std::ranges::fill(numbers, 0.1F);
  const Patches patches{
      .data = numbers.data(), .count = kPixels, .columns = kPixels, .runs = kOneRun, .run_length = kDepth};
  const double seconds = least_seconds(pool, 50, [&](Index task, int /*round*/) {
    float* result = reinterpret_cast<float*>(results.bytes().data()) + task * kPixels * filters;
    Lookahead nothing;
    for (int i = 0; i < kRepeats; ++i)
      routines.multiply(patches, {numbers.data(), nullptr, filters}, {{.data = result, .pixel_step = filters}}, {},
                        nothing);
  });
  return 2.0 * kPixels * kDepth * kRepeats * static_cast<double>(filters * pool.threads()) / seconds;
}

double bytes_per_second(ThreadPool& pool) {
  constexpr std::size_t kBytes = 128 << 20;  // More than most caches hold.
  const Pages memory(kBytes);
  std::memset(memory.bytes().data(), 1, kBytes);
  // A short round may well go uninterrupted on a busy machine. Each takes the part that was touched longest ago.
  constexpr int kParts = 16;
  constexpr std::size_t kPartBytes = kBytes / kParts;
  const std::size_t half_share = kPartBytes / pool.threads() / 2;
  return kPartBytes / least_seconds(pool, 3 * kParts, [&](Index task, int round) {
           std::byte* share = memory.bytes().data() + round % kParts * kPartBytes + 2 * task * half_share;
           std::memcpy(share, share + half_share, half_share);
         });
}

}  // namespace

Peaks measure_peaks(const Routines& routines, ThreadPool& pool) {
  const double operations = operations_per_second(routines, pool);
  return {operations, operations, operations, bytes_per_second(pool),
          "measured now, with a matrix product in the first cache and a copy through 128 MiB"};
}

}  // namespace lobula::cpu
