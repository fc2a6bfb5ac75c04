// MTCNN's three networks as one model. Its input and outputs are P-Net's, so it runs on tensors as P-Net does. The
// other two lie beside that one, fed by constants, until vision/heads/mtcnn.cpp gives them crops.
#pragma once

#include "graph/network.h"

namespace lobula::caffe {

/// The metadata's key for whether P-Net takes its picture "transposed", as the other two do, or "upright".
constexpr const char* kMtcnnKey = "mtcnn.pnet";

/// A stage's tensors are its prefix and "crops", "scores", "offsets" or, in the last, "landmarks".
struct MtcnnStage {
  std::string_view prefix;
  std::int64_t side = 0;  ///< Of a crop, in pixels.
  std::size_t outputs = 0;
};

constexpr MtcnnStage kRefining{"rnet:", 24, 2};
constexpr MtcnnStage kFinishing{"onet:", 48, 3};

/// Whether it gives, at any size, a map of two scores and one of four offsets.
bool is_proposal_network(const Network& network);

/// Throws ModelError if the later two are not R-Net and O-Net.
void join_cascade(Network& proposing, Network refining, Network finishing);

/// One of the later stages of a joined cascade as a network of its own, with its outputs in the order above.
Network mtcnn_stage(const Network& cascade, const MtcnnStage& stage);

}  // namespace lobula::caffe
