// The command's JSON, each value on one line. Fields may be added, but never changed or removed.
#pragma once

#include <filesystem>
#include <string>

#include "lobula/build.h"
#include "lobula/evaluate.h"
#include "lobula/model.h"
#include "lobula/verify.h"

namespace lobula::cli {

std::string to_json(const std::filesystem::path& picture, const Result& result);
/// The members of its "results", the detections first.
std::vector<std::string> each_to_json(const Result& result);
std::string to_json(const std::filesystem::path& engine, const BuildReport& report);
/// The content of a file that OpenPose's --write_json writes.
std::string to_openpose_json(const Result& result);
std::string to_json(const Model& model, const Benchmark& benchmark);
std::string to_json(const Verification& report, const std::vector<std::filesystem::path>& pictures);
std::string to_json(const Evaluation& evaluation);
std::string to_json(const Description& description);
/// An output of the bare network, and the file that holds it.
std::string to_json(const TensorInfo& output, const std::filesystem::path& file);

}  // namespace lobula::cli
