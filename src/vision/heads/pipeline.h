// The graph from pixels to results, and what the host does on either side of it. Descriptions here must have a head.
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"
#include "graph/network.h"
#include "graph/ops/letterbox.h"
#include "lobula/description.h"
#include "lobula/picture.h"
#include "lobula/results.h"
#include "vision/heads/placement.h"

namespace lobula::pipeline {

// The graph's inputs, which have one row for each picture,
constexpr std::size_t kFrames = 0;
constexpr std::size_t kThresholds = 1;
constexpr std::size_t kMaskTable = 2;  ///< Only where there are masks.
// and its outputs. For objects, the first two are those of ops::Nms, and the third is the kept ones' keypoints or
// masks.
constexpr std::size_t kDetections = 0;
constexpr std::size_t kCounts = 1;
constexpr std::size_t kDetails = 2;

/// Replaces the inputs of a bare network, of any size, by the table of frames alone.
void add_preprocessing(Graph& graph, const Description& description);

/// Puts the description's whole head around a bare network. A cascade also needs what the graph was made from.
void add_head(Graph& graph, const Description& description, const Network* network = nullptr);

/// One place in a batch: a picture, or a tile of one.
struct Slot {
  Slot(const PictureView& whole, const Region& region, const Description& description)
      : picture(whole), placement(place(region, description)) {}
  Slot(const PictureView& whole, const Description& description)
      : Slot(whole, {0, 0, whole.width, whole.height}, description) {}

  PictureView picture;
  Placement placement;
};

/// The slot's row of the frame table, with the addresses that its picture has.
ops::Frame frame_for(const Slot& slot);
ops::Frame frame_for(const PictureView& picture, const Description& description);

/// Sets the inputs of a plan that has `room` slots. Those left over are blank.
void set_slots(Execution& execution, std::int64_t room, std::span<const Slot> slots, const Description& description,
               const RunOptions& options);

/// The input kMaskTable, which asks for a page of each slot's masks.
Tensor mask_table(std::int64_t room, std::span<const Slot> slots, int page);

/// Fetches what a run found in each slot, in pixels of the slot's whole picture. Per-pixel maps cover the slot's
/// region. Masks that outgrow their page make it run again.
std::vector<Result> read_results(Execution& execution, std::int64_t room, std::span<const Slot> slots,
                                 const Description& description, const RunOptions& options);

/// The classes of a map, the largest first, each with its share of the pixels.
std::vector<ClassScore> class_shares(std::span<const std::int32_t> class_map, const Description& description);

}  // namespace lobula::pipeline
