// The graph from pixels to results, and what the host does on either side of it.
#pragma once

#include "graph/graph.h"
#include "graph/ops/letterbox.h"
#include "lobula/description.h"
#include "lobula/picture.h"
#include "lobula/results.h"

namespace lobula::pipeline {

// The graph's inputs, which have one row for each picture,
constexpr std::size_t kFrames = 0;
constexpr std::size_t kThresholds = 1;
// and its outputs, which are those of ops::Nms.
constexpr std::size_t kDetections = 0;
constexpr std::size_t kCounts = 1;

/// Puts the description's head around a bare network. Here and below, the description must have a head.
void add_head(Graph& graph, const Description& description);

/// The picture's row of the frame table, but for the address of its pixels.
ops::Frame frame_for(const PictureView& picture, const Description& description);

/// The results of the picture in one slot of the batch, in the picture's own pixels.
Result read_result(const Tensor& detections, const Tensor& counts, std::size_t slot, const PictureView& picture,
                   const Description& description);

}  // namespace lobula::pipeline
