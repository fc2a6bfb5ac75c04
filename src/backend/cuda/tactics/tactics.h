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
  std::optional<SumOrder> order;  ///< Leaves out the tactics of other orders.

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

// Each adds the tactics that it has for the step, if any.
void add_wgmma_tactics(const Job& job, std::vector<Tactic>& tactics);
void add_wgmma_stem_tactics(const Job& job, std::vector<Tactic>& tactics);
void add_stem_tactics(const Job& job, std::vector<Tactic>& tactics);
void add_depthwise_tactics(const Job& job, std::vector<Tactic>& tactics);
void add_pyramid_tactics(const Job& job, std::vector<Tactic>& tactics);
void add_attention_tactics(const Job& job, std::vector<Tactic>& tactics);
/// These take any convolution on any GPU, and are added only where there is no other.
void add_tiled_tactics(const Job& job, std::vector<Tactic>& tactics);

// The only kernel of an operator, or its most general one.
Kernel pool_kernel(const Job& job);
Kernel matmul_kernel(const Job& job);
Kernel map_kernel(const Job& job);
Kernel reduce_kernel(const Job& job);
Kernel softmax_kernel(const Job& job);
Kernel softmax_mean_kernel(const Job& job);
Kernel normalize_kernel(const Job& job);
Kernel gather_kernel(const Job& job);
Kernel resample_kernel(const Job& job);
Kernel letterbox_kernel(const Job& job);
Kernel masks_kernel(const Job& job);
Kernel decode_boxes_kernel(const Job& job);
Kernel nms_kernel(const Job& job);
Kernel top_k_kernel(const Job& job);
Kernel find_true_kernel(const Job& job);
Kernel invert_indices_kernel(const Job& job);
Kernel sample_kernel(const Job& job);
Kernel roi_align_kernel(const Job& job);
Kernel peaks_kernel(const Job& job);
Kernel limbs_kernel(const Job& job);
Kernel crops_kernel(const Job& job);

}  // namespace lobula::cuda
