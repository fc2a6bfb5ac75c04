#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lobula/options.h"
#include "lobula/tensor.h"

namespace lobula {

/// An input or output of the bare network, as the model declares it.
struct TensorInfo {
  std::string name;
  DataType type = DataType::Float32;
  Shape shape;  ///< -1 for a size that the model leaves open.
};

/// How a picture becomes the network's input: it is resized, and each byte becomes (byte - mean) * scale.
struct Preprocessing {
  enum class Resize : std::uint8_t {
    Letterbox,  ///< Keeps the aspect ratio, and pads the picture with `fill`.
    Stretch,
    Crop,    ///< Keeps the aspect ratio, and fills the input with the middle of the picture.
    Shrink,  ///< As Letterbox, but never enlarges.
  };

  Resize resize = Resize::Letterbox;
  bool bgr = false;  ///< The order of the network's channels, and of mean and scale.
  std::uint8_t fill = 0;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> scale{1, 1, 1};
  bool grey = false;         ///< The network takes one channel: 0.299 red + 0.587 green + 0.114 blue.
  bool centred = true;       ///< A padded picture lies in the middle, not at the top left.
  bool rounds_down = false;  ///< Its resized sides are truncated, not rounded.
  float crop_fraction = 1;   ///< The part of the picture's tighter side that Crop keeps.
  Padding padding = Padding::Full;
};

/// "letterbox", "stretch", "crop" or "shrink".
std::string_view to_string(Preprocessing::Resize resize);

/// How pictures go in and results come out.
struct HeadInfo {
  std::string name;
  Preprocessing preprocessing;
  float conf = 0;  ///< The default thresholds; see RunOptions.
  float iou = 0;
  std::int64_t classes = 0;           ///< 0 where neither the outputs' shapes nor labels tell.
  std::int64_t candidates = 0;        ///< Boxes that the network proposes for each picture.
  std::int64_t max_detections = 0;    ///< For each picture; see Result::truncated.
  std::int64_t keypoints = 0;         ///< Of each object.
  int stride = 1;                     ///< The sides of an open size are multiples of this.
  bool size_follows_picture = false;  ///< Each picture runs at a size that suits it; Description::size is a usual one.
};

/// All that is known of a model.
struct Description {
  std::string source;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::int64_t parameters = 0;                    ///< Elements in all the weights.
  std::map<std::string, std::int64_t> operators;  ///< How many nodes there are of each type.
  std::map<std::string, std::string> metadata;    ///< As the file has it, with what a description and options add.

  std::string task;                        ///< detect, segment, pose, obb, classify, semantic or matte; "" if unknown.
  std::vector<std::string> labels;         ///< By class number. Empty if the model names no classes.
  std::optional<Size> size;                ///< Of the network's input, if that is a picture of a known size.
  std::optional<HeadInfo> head;            ///< Without one, the model runs on tensors only.
  std::string why_no_head;                 ///< The cause and the fix.
  std::vector<std::string> fitting_heads;  ///< Without a head: those that the outputs fit, for the user to choose from.
};

/// Reads a model as Model's constructor does, but opens no device.
Description describe(const std::string& source, const ModelOptions& options = {});

/// The text of a YAML description, to save and edit, of a model that was read with these options. For a model with no
/// head, it offers the heads that fit.
std::string to_yaml(const Description& description, const ModelOptions& options = {});

}  // namespace lobula
