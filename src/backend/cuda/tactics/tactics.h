// The ways to run each step. They are plain functions of shapes and of the GPU's limits.
#pragma once

#include "backend/cuda/kernel.h"

namespace lobula::cuda {

/// Tactics that add a layer's products in one order give the same bits. The default is the plain order of the weights.
struct SumOrder {
  std::int64_t depth = 0;  ///< Of the pieces into which the sum is cut, where that matters.
  std::int64_t split = 1;  ///< Partial sums, which are added at the end.
  bool taps_within_pieces = false;

  bool operator==(const SumOrder&) const = default;
};

struct Job {
  const Step& step;
  const Program& program;
  const Target& target;
  std::optional<SumOrder> order;  ///< Leaves out the tactics of other orders, where a layer has several.

  bool allows(const SumOrder& other) const { return order.value_or(other) == other; }
};

/// What a dependent kernel costs on an H100, whatever it does.
constexpr double kLaunchMicroseconds = 1.35;

/// For a kernel's traffic to an H100's memory. Little enough stays in its cache.
inline double memory_microseconds(double bytes) { return bytes > 32e6 ? bytes / 2.88e6 : 0; }

struct Tactic {
  std::string name;
  double cost = 0;                ///< Estimated microseconds.
  std::function<Kernel()> build;  ///< Refers to the job's step and program.
  SumOrder order;                 ///< Told only for sums of halves: nothing else makes much of a last bit.

  Kernel make() const {
    Kernel kernel = build();
    kernel.tactic = name;
    return kernel;
  }
};

/// The cheapest first. A chain or a given order may have none; any other step with no kernel throws ModelError.
std::vector<Tactic> tactics_for(const Job& job);

/// The operator and its shapes, for profiles.
std::string describe(const Step& step);

bool attention_fits(std::int64_t depth, std::int64_t width);

}  // namespace lobula::cuda
