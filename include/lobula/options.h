// Option structs gain fields at their end, so name the fields that you set: {.device = "cpu", .threads = 2}.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lobula/progress.h"

namespace lobula {

/// In pixels.
struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

/// Such as "640x384", the width first.
std::string to_string(Size size);

/// How activations and weights are stored. Auto is Fp16 on a GPU that is fast at it, and Fp32 elsewhere.
/// Int8 is for convolutions and products with constant weights, and leaves the other layers as Auto has them.
enum class Precision : std::uint8_t { Auto, Fp32, Fp16, Int8 };

/// "auto", "fp32", "fp16" or "int8".
std::string_view to_string(Precision precision);

/// How a lower precision finds its scales, and measures its loss.
struct Calibration {
  /// A folder of typical pictures, or of .npy inputs for a bare network, or a TensorRT calibration cache. Int8 needs
  /// none for an engine file that was built with one, or for an ONNX file with Q/DQ nodes.
  std::filesystem::path source;
  /// From 0 to 1. The most sensitive layers keep a higher precision until the loss on the folder is at most this.
  std::optional<float> max_loss;
  bool timing_only = false;  ///< Where Int8 finds no scales, take them from noise. Results then mean nothing.
};

/// How far a resized picture is padded, for a model that leaves its size open.
enum class Padding : std::uint8_t {
  Full,     ///< To the network's whole size, such as the square 640x640.
  Minimal,  ///< To the next multiple of its stride. That is less work, but each new shape is compiled.
};

/// "full" or "minimal".
std::string_view to_string(Padding padding);

struct ModelOptions {
  /// "auto", "cpu", "cuda", "cuda:N" or "reference". Model::device() says what "auto" took, and why.
  std::string device = "auto";
  Precision precision = Precision::Auto;
  int threads = 0;                ///< On the CPU. 0 for one on each core that the process may use.
  std::optional<Size> size;       ///< Of the network's input, where the model leaves it open.
  std::string head;               ///< One of head_names(). By default the model must say which it needs.
  std::filesystem::path labels;   ///< A text file with one class on each line, in place of the model's own names.
  std::filesystem::path weights;  ///< For a Darknet cfg or a Caffe prototxt. By default, the file beside it.
  /// A Darknet cfg whose heads decode an ONNX model's raw outputs, or the cfg or prototxt of a file of weights.
  std::filesystem::path cfg;
  std::vector<std::string> outputs;  ///< Tensors, inner ones too, to give in place of the model's own outputs.
  bool tune = false;                 ///< Time each layer's best few GPU kernels, and keep the winners.
  int max_batch = 32;                ///< More pictures than this in one call run as several batches.
  Progress progress;                 ///< Kept for the model's life, since a new batch size is compiled on first use.
  Calibration calibration;
  Notice notice;                   ///< Kept for the model's life too.
  std::optional<Padding> padding;  ///< By default Full.
  /// Run the GPU kernels that an engine file holds, which then needs no NVRTC. They are code: set this only for a file
  /// that you would run as a program.
  bool trust_kernels = false;
};

/// Cuts a large picture into overlapping tiles, which run as a batch, and merges their results.
struct Tiling {
  std::optional<Size> size;  ///< Of a tile, in pixels of the picture. By default the network's.
  float overlap = 0.2F;      ///< The least part of a tile's side that its neighbour shares, from 0 to 0.9.
};

/// A threshold that is not set has the value in the model's Description.
struct RunOptions {
  std::optional<float> conf;  ///< Keep objects that score above this, from 0 to 1.
  std::optional<float> iou;   ///< Drop a box that overlaps a better one of its class by more than this, from 0 to 1.
  int top = 5;                ///< How many of a classifier's best classes to report.
  std::optional<Tiling> tile;
};

/// Throws InputError for options that no model and no machine could take.
void validate(const ModelOptions& options);
void validate(const RunOptions& options);

/// The heads that this release has. A head is a family's pre-processing with the meaning of its outputs.
std::vector<std::string> head_names();

}  // namespace lobula
