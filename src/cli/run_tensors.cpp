#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "commands.h"
#include "console.h"
#include "json.h"
#include "lobula/npy.h"
#include "output_folder.h"

namespace lobula::cli {
namespace {

/// A tensor's name may be anything, such as "/model.22/Concat:0" or "../x".
std::string file_name_for(const std::string& tensor) {
  constexpr std::size_t kLongest = 200;
  std::string name = tensor.empty() ? "_" : tensor.substr(0, kLongest);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  if (name[0] == '.' || name[0] == '-') name[0] = '_';
  return name + ".npy";
}

}  // namespace

int run_tensors(const Request& request) {
  NamedTensors inputs;
  std::vector<std::filesystem::path> files;
  for (const auto& [name, file] : request.tensors) {
    inputs[name] = read_npy(file);
    files.push_back(file);
  }

  const Stopwatch loading;
  const Model model(request.model, request.options);
  const double load_seconds = loading.seconds();
  note_device(model.device());

  const Stopwatch running;
  const NamedTensors outputs = model.run_network(inputs);
  const double run_seconds = running.seconds();

  OutputFolder folder(request.out, files);
  for (const TensorInfo& declared : model.description().outputs) {
    const Tensor& tensor = outputs.at(declared.name);
    const std::filesystem::path file = folder.claim(file_name_for(declared.name));
    write_npy(file, tensor);
    print(request.json ? to_json({declared.name, tensor.type(), tensor.shape()}, file)
                       : fmt::format("{}: {} {} in {}", declared.name, to_string(tensor.type()),
                                     to_string(tensor.shape()), file.string()));
  }
  note(fmt::format("Loading took {}, and the run {} (with compiling).", duration_text(load_seconds),
                   duration_text(run_seconds)));
  return kSuccess;
}

}  // namespace lobula::cli
