#include "backend/cuda/tactics/tactics.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "graph/ops/conv.h"

namespace lobula::cuda {

// Each adds the tactics that it has for the step, if any.
void add_wgmma_tactics(const Job& job, std::vector<Tactic>& tactics);
void add_wgmma_stem_tactics(const Job& job, std::vector<Tactic>& tactics);
void add_wgmma_band_tactics(const Job& job, std::vector<Tactic>& tactics);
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

std::vector<Tactic> tactics_for(const Job& job) {
  std::vector<Tactic> tactics;
  const bool is_chain = !job.step.links.empty();
  if (is_chain) {
    add_wgmma_band_tactics(job, tactics);  // They add in an order of their own, so they take every batch or none.
    if (tactics.empty())
      for (const auto add : {add_wgmma_tactics, add_wgmma_stem_tactics, add_pyramid_tactics}) add(job, tactics);
  } else {
    for (const auto add :
         {add_wgmma_tactics, add_wgmma_stem_tactics, add_stem_tactics, add_depthwise_tactics, add_attention_tactics})
      add(job, tactics);
    if (tactics.empty()) add_tiled_tactics(job, tactics);
  }
  std::ranges::stable_sort(tactics, {}, &Tactic::cost);
  if (!tactics.empty() || is_chain || job.order) return tactics;

  static const std::map<std::string_view, Kernel (*)(const Job&)> kGeneral{
      {"Crops", crops_kernel},
      {"DecodeBoxes", decode_boxes_kernel},
      {"FindTrue", find_true_kernel},
      {"Gather", gather_kernel},
      {"InvertIndices", invert_indices_kernel},
      {"Letterbox", letterbox_kernel},
      {"Limbs", limbs_kernel},
      {"Map", map_kernel},
      {"Masks", masks_kernel},
      {"MatMul", matmul_kernel},
      {"Nms", nms_kernel},
      {"Normalize", normalize_kernel},
      {"Peaks", peaks_kernel},
      {"Pool", pool_kernel},
      {"Reduce", reduce_kernel},
      {"Resample", resample_kernel},
      {"RoiAlign", roi_align_kernel},
      {"Sample", sample_kernel},
      {"Softmax", softmax_kernel},
      {"SoftmaxMean", softmax_mean_kernel},
      {"TopK", top_k_kernel},
  };
  const auto found = kGeneral.find(job.step.op.name());
  if (found == kGeneral.end())
    fail<ModelError>("node '{}' needs {}, which has no GPU kernel; use --device cpu", job.step.name,
                     job.step.op.name());
  return {{"simt", 0, [job, build = found->second] { return build(job); }}};
}

std::string describe(const Step& step) {
  std::string chain;
  for (const Step& link : step.links) chain += (chain.empty() ? "" : " > ") + describe(link);
  if (!chain.empty()) return chain;
  const auto* conv = step.op.as<ops::Conv>();
  if (conv == nullptr) return fmt::format("{} {}", step.op.name(), to_string(step.outputs[0].shape));
  return fmt::format("Conv {} * {} /{}", to_string(step.inputs[0].shape), to_string(step.inputs[1].shape),
                     conv->window.stride[0]);
}

}  // namespace lobula::cuda
