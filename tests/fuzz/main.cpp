// libFuzzer's entry point. LOBULA_FUZZ_TARGET names the target, and the folder that it runs in is its own to write in.
#include <cstdint>
#include <map>

#include "base/files.h"
#include "lobula/error.h"
#include "targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace lobula::fuzz;
  static const auto kTarget = std::map<std::string, void (*)(std::string_view)>{
      {"onnx", onnx},
      {"darknet", darknet},
      {"caffe", caffe},
      {"engine_file", engine_file},
      {"description", description},
      {"pipeline_config", pipeline_config},
      {"server_config", server_config},
      {"http", http},
      {"grpc", grpc}}.at(lobula::environment("LOBULA_FUZZ_TARGET"));
  try {
    kTarget({reinterpret_cast<const char*>(data), size});
  } catch (const lobula::Error&) {
    return 0;
  }
  return 0;
}
