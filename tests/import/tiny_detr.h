// A DETR of a few thousand made-up weights, saved as transformers saves it.
#pragma once

#include <string>

#include "lobula/tensor.h"

namespace lobula::test {

/// Numbers from -1 to 1 that depend only on the name.
Tensor named_noise(const std::string& name, const Shape& shape);

/// The content of config.json, with `changes` ("\"dilation\": true") overriding its settings.
std::string tiny_detr_config(const std::string& changes = "\"dilation\": false");

/// The content of model.safetensors. The third stage has 6 blocks in ResNet-50 and 23 in ResNet-101.
std::string tiny_detr_weights(int third_stage_blocks = 6);

std::string safetensors_file(const std::string& header, const std::string& data);

}  // namespace lobula::test
