// Whether two boxes overlap by too much. Expects OVERLAP as in ops::Nms::Overlap, ACROSS_CLASSES, INCLUSIVE_OVERLAP,
// beta(), box_margin() and intersection_margin().
#pragma once

#include "common/numbers.cuh"

enum Overlap { NO_OVERLAP, IOU, OVER_SMALLER, DISTANCE_IOU, PROB_IOU };
constexpr bool TURNED = OVERLAP == PROB_IOU;
constexpr float PROB_IOU_EPSILON = 1e-7f;

// An upright box has its left, top, right and bottom in `shape`. A turned one is a normal distribution, with its
// centre and its variances along x and y there.
struct Box {
  float4 shape;
  float covariance;
  float label;

  INLINE float determinant() const { return fmaxf(shape.z * shape.w - covariance * covariance, 0); }
  // Products round on their own, so that the host's answer is the same at the threshold too.
  INLINE float area() const { return __fmul_rn(shape.z - shape.x + box_margin(), shape.w - shape.y + box_margin()); }
};

template <class Fields>
INLINE Box box_of(const Fields& row, float label, int angle_field) {
  const float x1 = row[0], y1 = row[1], x2 = row[2], y2 = row[3];
  if (!TURNED) return {make_float4(fminf(x1, x2), fminf(y1, y2), fmaxf(x1, x2), fmaxf(y1, y2)), 0, label};
  const float along = (x2 - x1) * (x2 - x1) / 12, across = (y2 - y1) * (y2 - y1) / 12;
  float sin, cos;
  sincosf(row[angle_field], &sin, &cos);
  return {make_float4((x1 + x2) / 2, (y1 + y2) / 2, along * cos * cos + across * sin * sin,
                      along * sin * sin + across * cos * cos),
          (along - across) * cos * sin, label};
}

INLINE float prob_iou(const Box& a, const Box& b) {
  const float xx = a.shape.z + b.shape.z, yy = a.shape.w + b.shape.w, xy = a.covariance + b.covariance;
  const float dx = a.shape.x - b.shape.x, dy = a.shape.y - b.shape.y;
  const float determinant = xx * yy - xy * xy;
  const float of_centres = ((xx * dy * dy + yy * dx * dx) / 4 - xy * dx * dy / 2) / (determinant + PROB_IOU_EPSILON);
  const float of_shapes =
      logf(determinant / (4 * sqrtf(a.determinant() * b.determinant()) + PROB_IOU_EPSILON) + PROB_IOU_EPSILON) / 2;
  const float distance = of_centres + of_shapes;
  if (distance != distance) return distance;
  return 1 - sqrtf(1 - expf(-fminf(fmaxf(distance, PROB_IOU_EPSILON), 100)) + PROB_IOU_EPSILON);
}

INLINE float distance_penalty(float4 a, float4 b) {
  const auto squared = [](float x, float y) { return __fmul_rn(x, x) + __fmul_rn(y, y); };
  const float diagonal = squared(fmaxf(a.z, b.z) - fminf(a.x, b.x), fmaxf(a.w, b.w) - fminf(a.y, b.y));
  return diagonal > 0 ? powf(squared(a.x + a.z - (b.x + b.z), a.y + a.w - (b.y + b.w)) / 4 / diagonal, beta()) : 0;
}

INLINE float overlap_of(const Box& a, const Box& b) {
  if (TURNED) return prob_iou(a, b);
  const float width = fminf(a.shape.z, b.shape.z) - fmaxf(a.shape.x, b.shape.x) + intersection_margin();
  const float height = fminf(a.shape.w, b.shape.w) - fmaxf(a.shape.y, b.shape.y) + intersection_margin();
  const float shared = __fmul_rn(width, height);
  const float whole = OVERLAP == OVER_SMALLER ? fminf(a.area(), b.area()) : a.area() + b.area() - shared;
  const float share = width > 0 && height > 0 ? shared / whole : 0;
  return OVERLAP == DISTANCE_IOU ? share - distance_penalty(a.shape, b.shape) : share;
}

// A box that is to be compared with many, most of which a few instructions rule out.
struct Probe {
  Box box;
  float threshold;
  float4 reach;  // Upright: what another box must touch. Turned: x is the limit of distance squared over variance.

  INLINE Probe(const Box& own, float max_overlap) : box(own), threshold(max_overlap) {
    if (TURNED) {
      // The Bhattacharyya distance is at least a quarter of that ratio, unless a box is so small that epsilon counts.
      const float limit = -4.1f * logf(threshold * (2 - threshold)) + 0.01f;
      reach =
          make_float4(threshold > 1e-3f && threshold <= 1 && box.determinant() > 1e-3f ? limit : infinity(), 0, 0, 0);
    } else {
      const float margin = is_too_much(0) ? infinity() : intersection_margin();
      reach = make_float4(box.shape.x - margin, box.shape.y - margin, box.shape.z + margin, box.shape.w + margin);
    }
  }

  INLINE bool is_too_much(float overlap) const {
    return INCLUSIVE_OVERLAP ? overlap >= threshold : overlap > threshold;
  }

  INLINE bool is_near(float4 other, float label) const {
    const bool rivals = ACROSS_CLASSES || label == box.label;
    if (!TURNED)
      return rivals & (other.z >= reach.x) & (other.w >= reach.y) & (other.x <= reach.z) & (other.y <= reach.w);
    const float dx = other.x - box.shape.x, dy = other.y - box.shape.y;
    return rivals & !(dx * dx > reach.x * (other.z + box.shape.z)) & !(dy * dy > reach.x * (other.w + box.shape.w));
  }

  INLINE bool overlaps(const Box& other) const { return is_too_much(overlap_of(box, other)); }
};
