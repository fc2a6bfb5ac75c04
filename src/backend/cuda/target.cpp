#include "backend/cuda/target.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fail.h"

namespace lobula::cuda {
namespace {

constexpr int kKibi = 1024;

// The count of multiprocessors is that of the GPU named. It only steers the choice of tilings.
constexpr std::array<Target, 19> kTargets{{
    {50, 5, 48 * kKibi, 64 * kKibi, 2048, 64 * kKibi, false, false},      // GTX 750 Ti
    {52, 13, 48 * kKibi, 96 * kKibi, 2048, 64 * kKibi, false, false},     // GTX 970
    {53, 1, 48 * kKibi, 64 * kKibi, 2048, 32 * kKibi, false, true},       // Jetson Nano
    {60, 56, 48 * kKibi, 64 * kKibi, 2048, 64 * kKibi, false, false},     // P100
    {61, 10, 48 * kKibi, 96 * kKibi, 2048, 64 * kKibi, false, false},     // GTX 1060
    {62, 2, 48 * kKibi, 64 * kKibi, 2048, 32 * kKibi, false, true},       // Jetson TX2
    {70, 80, 96 * kKibi, 96 * kKibi, 2048, 64 * kKibi, true, false},      // V100
    {72, 6, 96 * kKibi, 96 * kKibi, 2048, 64 * kKibi, true, true},        // Jetson Xavier NX
    {75, 40, 64 * kKibi, 64 * kKibi, 1024, 64 * kKibi, true, false},      // T4
    {80, 108, 163 * kKibi, 164 * kKibi, 2048, 64 * kKibi, true, false},   // A100
    {86, 28, 99 * kKibi, 100 * kKibi, 1536, 64 * kKibi, true, false},     // RTX 3060
    {87, 8, 163 * kKibi, 164 * kKibi, 1536, 64 * kKibi, true, true},      // Jetson Orin Nano
    {89, 58, 99 * kKibi, 100 * kKibi, 1536, 64 * kKibi, true, false},     // L4
    {90, 132, 227 * kKibi, 228 * kKibi, 2048, 64 * kKibi, true, false},   // H100 SXM
    {100, 148, 227 * kKibi, 228 * kKibi, 2048, 64 * kKibi, true, false},  // B200
    {103, 148, 227 * kKibi, 228 * kKibi, 2048, 64 * kKibi, true, false},  // B300
    {110, 20, 227 * kKibi, 228 * kKibi, 1536, 64 * kKibi, true, true},    // Jetson Thor
    {120, 48, 99 * kKibi, 100 * kKibi, 1536, 64 * kKibi, true, false},    // RTX 5070
    {121, 48, 99 * kKibi, 100 * kKibi, 1536, 64 * kKibi, true, true},     // DGX Spark
}};

}  // namespace

Target Target::limited_to(int older) const {
  const Target limits = target_for(older);
  return {older,
          multiprocessors,
          std::min(shared_bytes_per_block, limits.shared_bytes_per_block),
          std::min(shared_bytes_per_multiprocessor, limits.shared_bytes_per_multiprocessor),
          std::min(threads_per_multiprocessor, limits.threads_per_multiprocessor),
          std::min(registers_per_block, limits.registers_per_block),
          tensor_cores && limits.tensor_cores,
          integrated || limits.integrated};
}

std::vector<int> known_architectures() {
  std::vector<int> architectures;
  for (const Target& target : kTargets) architectures.push_back(target.architecture);
  return architectures;
}

Target target_for(int architecture) {
  const auto* found = std::ranges::find(kTargets, architecture, &Target::architecture);
  if (found != kTargets.end()) return *found;
  if (architecture > kTargets.back().architecture) return {architecture, 48, 99 * kKibi, 100 * kKibi, 1536};
  std::string names;
  for (const Target& target : kTargets) names += fmt::format("sm_{}, ", target.architecture);
  fail<InputError>("there are no kernels for sm_{}; use {}or a newer architecture", architecture, names);
}

std::optional<int> parse_architecture(std::string_view name) {
  constexpr std::string_view kPrefix = "sm_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int architecture = 0;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + kPrefix.size(), end, architecture).ptr != end || architecture <= 0)
    return std::nullopt;
  return architecture;
}

}  // namespace lobula::cuda
