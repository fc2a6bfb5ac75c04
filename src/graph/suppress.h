// Arrangements of ops::Nms for boxes that are scored for every class. All take boxes as corners, scores
// [n, candidates, classes] and thresholds [n, 2], and give Nms' two outputs. To leave a class out, give it scores of
// minus infinity, as without_class() does.
#pragma once

#include "graph/graph.h"
#include "graph/ops/detection.h"

namespace lobula {

/// Every (candidate, class) pair competes, as in Darknet and TensorRT's EfficientNMS. Boxes are
/// [n, candidates, 4 or more], or [n, candidates, classes, 4 or more] if each class has its own. What follows the
/// corners becomes the further fields.
Values suppress_pairs(Graph& graph, const ops::Nms& nms, Value* boxes, Value* scores, Value* thresholds);

/// Each class is suppressed as if it were a picture, so that `entrants` and `capacity` count within a class. The
/// outputs' first axis is n * classes.
Values suppress_classes_apart(Graph& graph, const ops::Nms& nms, Value* boxes, Value* scores, Value* thresholds);

/// The best `entrants` of each class enter, and the best `capacity` survivors of all classes come out, as in Caffe's
/// DetectionOutput and TensorRT's BatchedNMS.
Values suppress_each_class(Graph& graph, const ops::Nms& nms, Value* boxes, Value* scores, Value* thresholds);

/// A label that is no class, such as -1, leaves the scores as they are.
Value* without_class(Graph& graph, Value* scores, std::int64_t label);

}  // namespace lobula
