// Each command returns the program's exit status, or throws.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lobula/build.h"
#include "lobula/evaluate.h"
#include "lobula/files.h"
#include "lobula/model.h"
#include "lobula/track.h"

namespace lobula::cli {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

/// What the command line asks for. Each command reads its own part.
struct Request {
  std::string model;
  ModelOptions options;
  bool json = false;
  bool yaml = false;

  std::vector<std::string> inputs;
  std::map<std::string, std::filesystem::path> tensors;
  std::filesystem::path out;
  std::filesystem::path openpose_json;
  RunOptions thresholds;
  int batch = 1;

  BenchmarkOptions benchmark;
  std::filesystem::path picture;
  std::filesystem::path trace;

  BuildOptions build;
  std::optional<double> tolerance;

  EvalOptions eval;
  std::filesystem::path results;
  bool per_class = false;
  bool multi_label = false;

  std::filesystem::path detections;
  TrackerOptions tracker;
  double frame_rate = 30;
};

/// The files, and the pictures in the folders. Throws at the first that is missing.
std::vector<std::filesystem::path> list_pictures(const std::vector<std::string>& inputs);

int run_pictures(const Request& request);
int run_tensors(const Request& request);
int build(const Request& request);
int bench(const Request& request);
int inspect(const Request& request);
int verify(const Request& request);
int eval(const Request& request);
int track(const Request& request);
int trtexec(std::span<const std::string> arguments);
int doctor();
/// Becomes lobula-COMMAND, a program of its own. `arguments` starts with the command's name, and ends with null.
[[noreturn]] void launch(char** arguments);

}  // namespace lobula::cli
