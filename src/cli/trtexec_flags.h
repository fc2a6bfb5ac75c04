#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lobula/benchmark.h"
#include "lobula/options.h"

namespace lobula::cli {

/// What one of trtexec's command lines asks for.
struct TrtexecRequest {
  std::string model;
  bool loads_engine = false;
  std::string save_engine;
  ModelOptions options;
  /// Shapes by the name of an input, in which one * stands for any text.
  std::map<std::string, Shape> shapes;
  std::map<std::string, std::string> input_files;

  bool help = false;
  bool skip_inference = false;
  BenchmarkOptions benchmark;
  int streams = 1;
  std::vector<double> percentiles{90, 95, 99};

  bool dump_output = false;
  bool dump_profile = false;
  bool dump_layers = false;
  std::string export_times;
  std::string export_output;
  std::string export_profile;
  std::string export_layers;

  std::vector<std::string> notes;  ///< On the flags that have no effect, or another one.
};

/// Throws InputError for an unknown flag or a bad value.
TrtexecRequest parse_trtexec_flags(std::span<const std::string> arguments);

extern const char* const kTrtexecHelp;

}  // namespace lobula::cli
