// Caffe's two files: the prototxt has the layers, and the caffemodel their weights by name.
#include "import/caffe/caffe.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "import/caffe/schema.pb.h"
#include "import/caffe/wiring.h"
#include "import/context.h"

namespace lobula::caffe {
namespace {

namespace fs = std::filesystem;
namespace protobuf = google::protobuf;

using StoredBlobs = protobuf::RepeatedPtrField<schema::Blob>;

/// Keeps the first fault. An unknown field is one only where it could change what a known layer computes.
class FirstFault final : public protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {  // NOLINT: protobuf's name.
    if (text.empty()) text = fmt::format("line {}: {:.200}", line + 1, message);
    if (const std::size_t at = text.find(kPackage); at != std::string::npos) text.erase(at, kPackage.size());
    if (text.ends_with('.')) text.pop_back();
  }

  void AddWarning(int line, int column, const std::string& message) override {  // NOLINT: protobuf's name.
    const auto mentions = [&](std::string_view word) { return message.find(word) != std::string::npos; };
    constexpr std::array kHarmless{".Net\"", "Layer\"", ".Unread\"", "filler\"", "\"engine\"", "\"force_nd_im2col\""};
    if (std::ranges::none_of(kHarmless, mentions)) AddError(line, column, message);
  }

  std::string text;

 private:
  static constexpr std::string_view kPackage = "lobula.caffe.schema.";
};

schema::Net parse_prototxt(std::string text) {
  text = without_byte_order_mark(text);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  FirstFault fault;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&fault);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(limits::kMetadataNesting);
  schema::Net net;
  if (!parser.ParseFromString(text, &net) || !fault.text.empty())
    fail<ModelError>("{}; correct the prototxt (docs/caffe.md lists what it may hold)", fault.text);
  for (const schema::OldLayer& old : net.layers()) {
    schema::Layer& layer = *net.add_layer();
    layer.ParseFromString(old.SerializeAsString());
    layer.set_type(schema::OldLayer::Type_Name(old.type()));
  }
  return net;
}

Shape shape_of(const schema::Blob& blob) {
  if (blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width())
    return {blob.num(), blob.channels(), blob.height(), blob.width()};
  return {blob.shape().dim().begin(), blob.shape().dim().end()};
}

/// Old files give every blob four axes, and a dense layer may have been trained as a convolution of one pixel.
bool same_but_for_ones(Shape a, Shape b) {
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

class Caffemodel {
 public:
  explicit Caffemodel(const fs::path& path) : path_(path.string()) {
    const std::string bytes = read_file(path, limits::kModelFileBytes);
    if (bytes.empty()) fail<ModelError>("{}: is empty; download it again", path_);
    if (!model_.ParseFromString(bytes) || model_.layer_size() + model_.layers_size() == 0)
      fail<ModelError>("{}: is not a caffemodel, or is cut short (it has {} bytes); download it again", path_,
                       bytes.size());
    for (const schema::StoredLayer& layer : model_.layer()) note(layer.name(), layer.blobs());
    for (const schema::OldStoredLayer& layer : model_.layers()) {
      note(layer.name(), layer.blobs());
      note(layer.layer().name(), layer.layer().blobs());
    }
  }

  std::vector<Tensor> blobs(const std::string& layer, const std::vector<Shape>& shapes) const {
    const int count = layers_.contains(layer) ? layers_.at(layer)->size() : 0;
    if (count != std::ssize(shapes))
      fail<ModelError>("it calls for {} blobs of weights, but {} has {} under its name; {}", shapes.size(), path_,
                       count, kAdvice);
    std::vector<Tensor> tensors;
    for (const schema::Blob& blob : *layers_.at(layer)) {
      const Shape& shape = shapes[tensors.size()];
      const std::int64_t stored = blob.double_data_size() > 0 ? blob.double_data_size() : blob.data_size();
      if (!same_but_for_ones(shape_of(blob), shape) || stored != element_count(shape))
        fail<ModelError>("it calls for weights of {} ({} numbers), but {} has {} ({} numbers); {}", to_string(shape),
                         element_count(shape), path_, to_string(shape_of(blob)), stored, kAdvice);
      float* values = tensors.emplace_back(DataType::Float32, shape).values<float>().data();
      if (blob.double_data_size() > 0) {
        std::copy_n(blob.double_data().data(), stored, values);
      } else {
        std::copy_n(blob.data().data(), stored, values);
      }
    }
    return tensors;
  }

 private:
  static constexpr std::string_view kAdvice = "give --weights the caffemodel of this prototxt, at its own size";

  void note(const std::string& name, const StoredBlobs& blobs) {
    if (!blobs.empty()) layers_[name] = &blobs;
  }

  std::string path_;
  schema::Model model_;
  std::map<std::string, const StoredBlobs*> layers_;
};

}  // namespace

Network read_model(const fs::path& prototxt, const std::optional<fs::path>& caffemodel, std::optional<Size> size) {
  const std::string text = read_file(prototxt, limits::kJsonBytes);
  const schema::Net net = in_context(prototxt.string(), [&] { return parse_prototxt(text); });
  std::optional<Caffemodel> stored;
  if (caffemodel) stored.emplace(*caffemodel);
  std::int64_t bytes = 0;
  const Blobs blobs = [&](const std::string& layer, const std::vector<Shape>& shapes) {
    if (stored) return stored->blobs(layer, shapes);
    std::vector<Tensor> zeros;
    for (const Shape& shape : shapes) {
      bytes += element_count(shape) * 4;
      if (bytes > limits::kModelFileBytes)
        fail<ModelError>("its weights are over the limit of {} bytes", limits::kModelFileBytes);
      zeros.emplace_back(DataType::Float32, shape);
    }
    return zeros;
  };
  Network network = in_context(prototxt.string(), [&] { return build_layers(net, blobs, size); });
  network.source = prototxt.string();
  return network;
}

}  // namespace lobula::caffe
