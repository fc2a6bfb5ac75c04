#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "import/transformers/resnet.h"

namespace lobula::transformers {

struct TransformerStack {
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t hidden_width = 0;  ///< Of the feed-forward part.
};

struct DetrConfig {
  ResNet backbone;
  std::int64_t width = 0;  ///< A multiple of 4 and of each number of heads.
  TransformerStack encoder;
  TransformerStack decoder;
  std::int64_t queries = 0;
  std::vector<std::string> labels;  ///< The logits have one more class, the last, for "no object".
};

/// DetrForObjectDetection for pictures that fill the input, and so need no pixel mask. Any batch and size.
Network build_detr(const DetrConfig& config, std::map<std::string, Tensor> checkpoint);

}  // namespace lobula::transformers
