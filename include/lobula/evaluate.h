// COCO's measures of accuracy, as pycocotools computes them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lobula/model.h"

namespace lobula {

struct EvalOptions {
  std::filesystem::path images;  ///< The folder of pictures.
  std::filesystem::path coco;    ///< The labels, as COCO's JSON,
  std::filesystem::path yolo;    ///< or as a folder with a YOLO text file for each picture.
  RunOptions run;                ///< By default conf is 0.001 and iou 0.7.
  /// For each keypoint, how far labellers differ. By default COCO's for 17 keypoints, and otherwise 1 / their number.
  std::vector<double> sigmas;
  std::filesystem::path save;  ///< If given, the results are written here in COCO's results format.
  Progress progress;
};

/// Throws InputError for options that no model could take.
void validate(const EvalOptions& options);

/// Precision and recall by one measure of overlap. Each is from 0 to 1, and missing where no label counts towards it.
struct Accuracy {
  struct Figure {
    std::string name;  ///< Such as "AP50" or "ARs".
    std::optional<double> value;
  };
  struct Class {
    std::string name;
    std::size_t objects = 0;  ///< The labels that count: crowds do not.
    double map50_95 = 0;
    double map50 = 0;
  };

  std::string measure;  ///< "bbox", "segm" or "keypoints".
  double map50_95 = 0;  ///< The first two figures.
  double map50 = 0;
  std::vector<Figure> figures;  ///< COCO's 12, or 10 for keypoints, in its order.
  std::vector<Class> classes;   ///< Those with labels.
};

struct Evaluation {
  std::size_t pictures = 0;
  std::size_t objects = 0;  ///< In the labels.
  std::size_t results = 0;  ///< That were scored.
  /// Boxes, then masks or keypoints if both the results and the labels have them. The last is the task's own.
  std::vector<Accuracy> accuracies;
  std::vector<std::string> notes;  ///< The thresholds, how classes were paired, and what was left out.
  std::string model;               ///< Its source, and its device. Both are missing for a file of results.
  std::optional<DeviceInfo> device;
};

/// Runs a model that finds objects on every labelled picture. Throws InputError for labels that are malformed or
/// whose classes are not the model's, and FileError for a missing picture.
Evaluation evaluate(const Model& model, const EvalOptions& options);

/// Likewise, but a box is a result for each class that scores above conf, not only for its best, as in most published
/// figures. That takes other kernels, so this loads the model itself. Throws ModelError if the network picks classes.
Evaluation evaluate_multi_label(const std::string& source, const ModelOptions& model, const EvalOptions& options);

/// Scores a file in COCO's results format, from any program, against EvalOptions::coco. No picture is read.
Evaluation evaluate_results(const std::filesystem::path& results, const EvalOptions& options);

}  // namespace lobula
