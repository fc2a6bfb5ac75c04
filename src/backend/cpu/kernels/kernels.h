#pragma once

#include "backend/cpu/kernel.h"

namespace lobula::cpu {

// Chains (see passes/chains.h) of pointwise and depthwise convolutions, which may follow a stem.

constexpr std::size_t kLongestChain = 16;
bool can_chain(const Step& chain, const Program& program);
/// Whether it is faster than its links. Their results are the same to the bit.
bool chain_pays(const Step& chain, int threads);
std::unique_ptr<Kernel> make_chain(const Step& chain, Preparation& preparation);

// Each is offered steps that have one Float32 output and no empty input, and returns null for those it does not take.

std::unique_ptr<Kernel> make_winograd(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_depthwise(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_conv(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_pool(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_matmul(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_attention(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_map(const Step& step, Preparation& preparation);
/// Softmax, SoftmaxMean, Normalize and Reduce.
std::unique_ptr<Kernel> make_along_axis(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_resample(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_letterbox(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_decode_boxes(const Step& step, Preparation& preparation);

// These are offered steps of any types.

std::unique_ptr<Kernel> make_mixed_map(const Step& step, Preparation& preparation);
/// ArgMax of real numbers.
std::unique_ptr<Kernel> make_arg_max(const Step& step, Preparation& preparation);
/// Gather and Sample.
std::unique_ptr<Kernel> make_gather(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_nms(const Step& step, Preparation& preparation);
std::unique_ptr<Kernel> make_masks(const Step& step, Preparation& preparation);

/// Takes any step: it gathers the inputs into dense tensors, evaluates the operator, and scatters the results.
std::unique_ptr<Kernel> make_by_definition(const Step& step, Preparation& preparation);

}  // namespace lobula::cpu
