// A head is what one family of models needs around its network: pre-processing, and the meaning of the outputs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "lobula/description.h"
#include "vision/description/metadata.h"

namespace lobula {

/// What there is to tell a network's family by.
struct Evidence {
  std::span<const Port> outputs;
  std::int64_t batch = 1;
  Size size;
  const Metadata& metadata;
};

/// A network's outputs as one head reads them.
struct Layout {
  std::int64_t candidates = 0;
  std::int64_t classes = 0;
  bool typical = false;  ///< Something more than the number of axes points to this family.
};

struct Head {
  std::string_view name;
  std::string_view task;
  std::string_view outputs;  ///< What it reads, for messages.
  Preprocessing preprocessing;
  Size usual_size;  ///< For a model that states none.
  float conf = 0;
  float iou = 0;
  /// Nothing if the outputs' shapes do not fit.
  std::optional<Layout> (*measure)(const Evidence& evidence) = nullptr;
  /// Adds an ops::DecodeBoxes that gives boxes in pixels of the network's input.
  Value* (*decode)(Graph& graph, std::span<const Port> outputs, Size size) = nullptr;
};

extern const Head kYolov5Head;
extern const Head kYolov8Head;
extern const Head kDetrHead;

/// Null for a name that no head has.
const Head* find_head(std::string_view name);

struct HeadChoice {
  const Head* head = nullptr;
  Layout layout;
  std::string problem;  ///< Without a head: the cause and the fix.
};

/// The given head, if the outputs fit it.
HeadChoice check_head(const Head& head, const Evidence& evidence);
/// The head that the evidence leaves no doubt of.
HeadChoice recognise_head(const Evidence& evidence);

}  // namespace lobula
