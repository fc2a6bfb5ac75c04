#include "backend/cpu/kernel.h"

#include "backend/cpu/kernels/kernels.h"

namespace lobula::cpu {

Address Preparation::address(const View& view) {
  const Buffer& buffer = program_.buffers[view.buffer];
  const std::size_t offset = view.offset * size_of(view.type);
  if (!buffer.constant) return {nullptr, buffer.arena_offset + offset};
  std::byte*& copy = copies_[view.buffer];
  if (copy == nullptr) {
    copy = store_.allocate(buffer.constant->bytes().size()).data();
    std::ranges::copy(buffer.constant->bytes(), copy);
  }
  return {copy, offset};
}

float* Preparation::allocate(Index floats) {
  return reinterpret_cast<float*>(store_.allocate(floats * sizeof(float)).data());
}

std::unique_ptr<Kernel> prepare(const Step& step, Preparation& preparation) {
  if (!step.links.empty()) return make_chain(step, preparation);
  const auto has_elements = [](const View& view) { return element_count(view.shape) > 0; };
  if (step.outputs.size() == 1 && step.outputs[0].type == DataType::Float32 &&
      std::ranges::all_of(step.inputs, has_elements)) {
    for (const auto make : {make_winograd, make_depthwise, make_conv, make_pool, make_matmul, make_attention, make_map,
                            make_along_axis, make_resample, make_letterbox, make_decode_boxes})
      if (auto kernel = make(step, preparation)) return kernel;
  }
  for (const auto make : {make_mixed_map, make_arg_max, make_gather, make_nms, make_masks})
    if (auto kernel = make(step, preparation)) return kernel;
  return make_by_definition(step, preparation);
}

}  // namespace lobula::cpu
