#include "import/foreign.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "base/fail.h"
#include "base/text.h"

namespace lobula {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kHeadBytes = 1 << 16;
constexpr std::string_view kExportFromUltralytics = "`yolo export model=FILE.pt format=onnx`";

bool has_at(std::string_view head, std::size_t offset, std::string_view sign) {
  return head.size() >= offset && head.substr(offset).starts_with(sign);
}

bool is_printable(char letter) { return letter >= ' ' && letter <= '~'; }

/// The text at the start of the file that a 32-bit length announces, or "".
std::string_view counted_text(std::string_view head) {
  std::uint32_t length = 0;
  if (head.size() < sizeof length) return {};
  std::memcpy(&length, head.data(), sizeof length);
  const std::string_view text = head.substr(sizeof length, length);
  return length < (1U << 24) && std::ranges::all_of(text, is_printable) ? text : "";
}

/// A member of a JSON object as it is written there, after a comma.
std::string quote_member(std::string_view json, std::string_view key, char last) {
  constexpr std::size_t kLongest = 80;
  const std::size_t start = json.find(key);
  if (start == std::string_view::npos) return "";
  const std::string_view member = json.substr(start, json.find(last, start + key.size()) + 1 - start);
  return fmt::format(", {}{}", member.substr(0, kLongest), member.size() > kLongest ? "..." : "");
}

/// What the file is and what to do, or "" if it may be a model.
std::string diagnose(std::string_view head, std::string_view extension) {
  const bool like_onnx = head.starts_with('\x08') && !has_at(head, 2, "\x10");
  const std::string_view text = counted_text(head);
  if (head.empty()) return "is empty; download or export the model again";
  if (text.starts_with("{\""))
    return fmt::format("is a TensorRT engine from Ultralytics{}{}, which only TensorRT can run; export to ONNX with {}",
                       quote_member(text, R"("task": ")", '"'), quote_member(text, R"("names": {)", '}'),
                       kExportFromUltralytics);
  if (head.starts_with("ptrt") || head.starts_with("ftrt") ||
      (!like_onnx && (extension == ".engine" || extension == ".plan" || extension == ".trt")))
    return "is a TensorRT plan, which only TensorRT can run; give the ONNX, Darknet or Caffe model that it was built "
           "from";
  std::string checkpoint = fmt::format(
      "is a PyTorch checkpoint, which needs its Python code; export it to ONNX with torch.onnx.export or {}",
      kExportFromUltralytics);
  const bool zip = head.starts_with("PK\x03\x04");
  if ((zip && head.find("data.pkl") != std::string_view::npos) ||
      (head.starts_with('\x80') && has_at(head, 2, "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19")))
    return checkpoint;
  if (zip || head.starts_with("\x1f\x8b")) return "is a compressed archive; unpack it and give the ONNX file inside";
  if (has_at(head, 4, "TFL3")) return "is a TensorFlow Lite model; convert it to ONNX with tf2onnx";
  if (has_at(head, 5, "\0\0\0{\""sv)) return "holds safetensors weights, with no graph; export the model to ONNX";
  if ((!like_onnx && extension == ".etlt") || (text.size() > 2 && text.size() < 256))
    return "is an encrypted TAO model (.etlt), which only NVIDIA's tools can open; export a plain ONNX file with "
           "`tao model NAME export` of TAO 5 or later";
  if (!like_onnx && (head.starts_with('\x08') || extension == ".uff"))
    return "is a UFF model, a format that only TensorRT before version 10 reads; convert the TensorFlow model that it "
           "was made from to ONNX with tf2onnx";
  if (head.starts_with("\x89HDF") || (head.starts_with('\x0a') && head.find("\x12\x0bPlaceholder") < head.size()))
    return "is a Keras or TensorFlow model; convert it to ONNX with tf2onnx";
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) return "is UTF-16 text; save it as UTF-8";
  if (head.find("[property]") < head.find('\0'))
    return "is a DeepStream configuration; give the model that it names as onnx-file, custom-network-config or "
           "proto-file";
  if (head.find("[convolutional]") < head.find('\0'))
    return "has Darknet's layers, but does not start with [net]; put that section first";
  if (head.starts_with("version https://git-lfs"))
    return "is a Git LFS pointer, not the model; fetch the real file with `git lfs pull`";
  if (const std::size_t start = head.find_first_not_of(" \t\r\n\xef\xbb\xbf"); has_at(head, start, "<"))
    return "is a web page, not the model; download the raw file";
  if (head.starts_with("\xff\xd8\xff") || head.starts_with("\x89PNG") || has_at(head, 8, "WEBP"))
    return "is a picture, not a model; name the model first, then the pictures";
  if (!like_onnx && (extension == ".pt" || extension == ".pth")) return checkpoint;
  return "";
}

}  // namespace

std::string read_head(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) fail<FileError>("{}: {}; check the path", path.string(), error.message());
  if (!is_regular_file(status)) fail<FileError>("{}: is not a file; name the model's own file", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail<FileError>("{}: cannot be read: {}", path.string(), std::generic_category().message(errno));
  std::string head(kHeadBytes, '\0');
  head.resize(file.read(head.data(), kHeadBytes).gcount());
  return head;
}

void refuse_foreign_file(const std::filesystem::path& path) {
  const std::string diagnosis = diagnose(read_head(path), lower_case(path.extension().native()));
  if (!diagnosis.empty()) fail<ModelError>("{}: {}", path.string(), diagnosis);
}

}  // namespace lobula
