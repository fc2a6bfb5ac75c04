// What models find. Positions are in pixels of the upright picture, whose top left corner is (0, 0), with y down.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lobula {

/// A joint or a landmark. It may lie outside the picture.
struct Keypoint {
  float x = 0;
  float y = 0;
  std::optional<float> score;  ///< How sure the model is that the point is visible, if it says.

  bool operator==(const Keypoint&) const = default;
};

/// A rectangle at any angle. Its width runs along (cos angle, sin angle), so the angle turns it clockwise on a screen.
struct OrientedBox {
  float x = 0;  ///< Of the centre.
  float y = 0;
  float width = 0;
  float height = 0;
  float angle = 0;  ///< In radians. In a result it is from 0 up to, but not including, pi / 2.

  /// The x and y of each, clockwise on a screen, from the one that is the top left at an angle of 0.
  std::array<std::array<float, 2>, 4> corners() const;

  bool operator==(const OrientedBox&) const = default;
};

/// The pixels that belong to one object. All of them lie in a rectangle within the picture.
struct Mask {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> pixels;  ///< The rectangle's rows: 1 on the object, and 0 off it.

  /// For any pixel of the picture.
  bool contains(int x, int y) const;
  std::int64_t area() const;
  /// The "counts" of COCO's compressed run-length encoding, in a picture of this size.
  std::string coco_rle(int picture_width, int picture_height) const;

  bool operator==(const Mask&) const = default;
};

/// One object.
struct Detection {
  int class_id = 0;
  std::string name;  ///< The class's label, or its number where the model has no labels.
  float score = 0;
  /// Left, top, right and bottom, within the picture. For an oriented box, the upright one around it.
  std::array<float, 4> box{};
  std::vector<Keypoint> keypoints;
  std::optional<OrientedBox> xywhr;
  std::optional<Mask> mask;

  bool operator==(const Detection&) const = default;
};

/// How well a class describes the whole picture.
struct ClassScore {
  int class_id = 0;
  std::string name;
  float score = 0;

  bool operator==(const ClassScore&) const = default;
};

/// What a model found in one picture. Its task decides which members are filled.
struct Result {
  int width = 0;  ///< Of the picture.
  int height = 0;
  std::vector<Detection> detections;  ///< The best first.
  bool truncated = false;             ///< More objects passed the thresholds than the model has room to report.
  std::vector<ClassScore> classes;  ///< The best first. For a class map, its classes with their shares of the picture.
  std::vector<std::int32_t> class_map;  ///< The picture's rows, with each pixel's class.
  std::vector<float> matte;             ///< The picture's rows, with each pixel's opacity from 0 to 1.

  bool operator==(const Result&) const = default;
};

}  // namespace lobula
