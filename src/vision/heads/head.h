// A head is what one family of models needs around its network for one task: pre-processing, and the meaning of the
// outputs. A family's file defines its heads, and catalogue.cpp lists the families.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/network.h"
#include "lobula/description.h"
#include "lobula/results.h"
#include "vision/description/metadata.h"
#include "vision/heads/placement.h"

namespace lobula {

/// What there is to tell a network's family by.
struct Evidence {
  std::span<const Port> outputs;
  std::int64_t batch = 1;
  Size size;  ///< Of the network's input.
  const Metadata& metadata;

  /// The first output whose name ends so, or null.
  Value* find(std::string_view ending) const;
  /// Whether the value is there and has this shape, where -1 stands for any size.
  static bool has_shape(const Value* value, const Shape& shape);
};

/// A network's outputs as one head reads them.
struct Layout {
  std::int64_t candidates = 0;  ///< 0 for a task without objects.
  std::int64_t classes = 0;     ///< As many as there are labels. 0 if the shapes do not tell.
  bool typical = false;         ///< Something more than the number of axes points to this family.
  bool certain = false;         ///< No other family or task has such outputs, so no labels are needed to be sure.
  std::int64_t keypoints = 0;
  std::vector<std::string> labels;  ///< For a model that has none.
  std::string needs;                ///< What a YAML description must add before the head can be used, and how.
};

/// What a head makes of the outputs, for n pictures. Positions are in pixels of the network's input. The pipeline
/// adds what follows, such as suppression and masks, and reads the results.
struct Decoded {
  // Objects.
  Value* candidates = nullptr;  ///< [n, candidates, 6], as ops::DecodeBoxes gives them.
  Value* keypoints = nullptr;   ///< [n, candidates, keypoints * (2 or 3)]: x, y and maybe a score, of each in turn.
  Value* angles = nullptr;      ///< [n, candidates, 1]: the radians by which each box is turned about its centre.
  /// [n, planes, h, w], spanning the network's input. An object's mask is where the sum of these by its `coefficients`
  /// [n, candidates, planes] is above 0, or without coefficients, where the candidate's own plane is above a half.
  Value* planes = nullptr;
  Value* coefficients = nullptr;

  // The whole picture.
  Value* class_scores = nullptr;  ///< [n, classes], or [n, best, 2] of the score and number of the best classes.
  Value* class_map = nullptr;     ///< Whole numbers [n, h, w], spanning the network's input.
  Value* matte = nullptr;         ///< [n, h, w], likewise.

  Values own;  ///< In place of all the above, for a head that has a `read`. The first axis of each is n.
};

/// What a head builds on.
struct Decoding {
  Graph& graph;
  const Evidence& evidence;
  const Layout& layout;
  Value* thresholds;  ///< [n, 2] of conf and iou. A blank slot has 1 for both.
  // For a cascade, which runs the network's later parts on crops.
  Value* pictures;  ///< [n, 3, h, w], pre-processed.
  const Network* network;

  Value* output(std::size_t index) const { return evidence.outputs[index].value; }
};

/// One picture's turn with the values of Decoded::own.
struct Reading {
  std::span<const Tensor> outputs;
  std::size_t slot = 0;  ///< The picture's place on their first axis.
  const Placement& placement;
  const Description& description;
  float conf = 0;
  float iou = 0;
};

struct Head {
  std::string_view name;
  std::string_view task;     ///< detect, segment, pose, obb, classify, semantic or matte.
  std::string_view outputs;  ///< What it reads, for messages.
  Preprocessing preprocessing;
  Size usual_size;  ///< For a model that states none.
  int stride = 0;   ///< Likewise.
  float conf = 0;
  float iou = 0;
  bool across_classes = false;  ///< A box suppresses those of other classes too.
  int first_class = 0;          ///< The class of a candidate's class 0: 1 where `decode` leaves out a background.
  /// Nothing if the outputs do not fit. They may be of any number, type and shape. Null for a registered head.
  std::optional<Layout> (*measure)(const Evidence& evidence) = nullptr;
  Decoded (*decode)(const Decoding& decoding) = nullptr;

  /// Optional: the network's size for a picture, where the model leaves it open and the user has not chosen one. Each
  /// size is a plan of its own, so there should be few.
  Size (*size_for)(Size picture) = nullptr;
  /// Optional: finds the objects in Decoded::own on the host, the best first, in pixels of the picture.
  void (*read)(const Reading& reading, Result& result) = nullptr;
  std::size_t own_outputs = 0;  ///< How many values Decoded::own has, or 0 for one for each output of the network.
};

/// Every head of every family.
std::span<const Head* const> all_heads();

/// Also by the name of a family with the same outputs, such as yolo11-pose for yolov8-pose. Or a registered head. Null
/// for any other name.
const Head* find_head(std::string_view name);

struct HeadChoice {
  const Head* head = nullptr;
  Layout layout;
  std::string problem;               ///< Without a head: the cause and the fix.
  std::vector<std::string> fitting;  ///< Without a head: the names of those that fit.
};

/// The given head, if the outputs fit it.
HeadChoice check_head(const Head& head, const Evidence& evidence);
/// Such as "--head ssd or --head boxes-scores", or "" if none fits.
std::string fitting_head_flags(const Evidence& evidence);
/// The head that the evidence leaves no doubt of.
HeadChoice recognise_head(const Evidence& evidence);

}  // namespace lobula
