#include <onnx.pb.h>

#include "backend/reference/backend.h"
#include "base/files.h"
#include "import/import.h"
#include "import/instantiate.h"
#include "support/files.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Reals = std::vector<float>;
using Words = std::initializer_list<std::string>;

const std::string kOneAndTwo = "\0\0\x80\x3f\0\0\0\x40"s;

/// y = Relu(x + w), for x of shape [batch, 2].
class OnnxReader : public testing::Test {
 protected:
  OnnxReader() {
    model.set_ir_version(8);
    model.add_opset_import()->set_version(17);
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name("x");
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT);
    type.mutable_shape()->add_dim()->set_dim_param("batch");
    type.mutable_shape()->add_dim()->set_dim_value(2);
    graph.add_output()->set_name("y");
    weight.set_name("w");
    weight.add_dims(2);
    weight.set_data_type(onnx::TensorProto::FLOAT);
    weight.set_raw_data(kOneAndTwo);
    add_node("Add", {"x", "w"}, "sum");
    add_node("Relu", {"sum"}, "y");
  }

  void add_node(const std::string& type, Words inputs, const std::string& output) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(type);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(output);
  }

  void keep_weight_in(const std::string& location, const std::string& offset = "0", const std::string& length = "8") {
    weight.clear_raw_data();
    weight.clear_external_data();
    weight.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}, {"length", length}}) {
      auto& entry = *weight.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  Network read() {
    write_file(path, model.SerializeAsString());
    return import_network(path);
  }

  static void expect_sums(const Network& network) {
    const Tensor y = reference::evaluate(instantiate(network, {{1, 2}}), {Tensor::from<float>({1, 2}, {10, 20})})[0];
    EXPECT_EQ(Reals(y.values<float>().begin(), y.values<float>().end()), (Reals{11, 22}));
  }

  void expect_refusal(const std::string& cause) {
    test::expect_error<ModelError>([&] { read(); }, {path, cause});
  }

  void expect_file_refused(const std::string& name, const std::string& bytes, const std::string& cause,
                           const std::string& fix) {
    write_file(folder / name, bytes);
    test::expect_error<ModelError>([&] { import_network(folder / name); }, {name, cause, fix});
  }

  test::ScratchFolder folder;
  fs::path path = folder / "models/net.onnx";
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::TensorProto& weight = *graph.add_initializer();
};

TEST_F(OnnxReader, ReadsPortsAndMetadataUnderAnyFileName) {
  path = folder / "net.engine";
  graph.add_input()->set_name("w");
  auto& entry = *model.add_metadata_props();
  entry.set_key("names");
  entry.set_value("{0: 'cat'}");
  auto& other_opset = *model.add_opset_import();
  other_opset.set_domain("ai.onnx.ml");
  other_opset.set_version(3);

  const Network network = read();
  ASSERT_EQ(network.inputs.size(), 1);
  EXPECT_EQ(network.inputs[0].shape, (Shape{-1, 2}));
  EXPECT_EQ(network.opset, 17);
  EXPECT_EQ(network.metadata.at("names"), "{0: 'cat'}");
  expect_sums(network);
}

TEST_F(OnnxReader, ReadsRealWeightsOfEveryWidth) {
  weight.set_data_type(onnx::TensorProto::FLOAT16);
  weight.set_raw_data("\0\x3c\0\x40"s);
  expect_sums(read());
  weight.set_data_type(onnx::TensorProto::BFLOAT16);
  weight.set_raw_data("\x80\x3f\0\x40"s);
  expect_sums(read());
  weight.clear_raw_data();
  for (const int bits : {0x3f80, 0x4000}) weight.add_int32_data(bits);
  expect_sums(read());
  weight.set_data_type(onnx::TensorProto::DOUBLE);
  for (const double value : {1, 2}) weight.add_double_data(value);
  expect_sums(read());
}

TEST_F(OnnxReader, RefusesWeightsThatDoNotFillTheirShape) {
  weight.set_dims(0, 1 << 30);
  expect_refusal("weight 'w': the shape 1073741824 needs 4294967296 bytes, not 8");
  weight.clear_raw_data();
  expect_refusal("values, not 0");
  weight.set_dims(0, -2);
  expect_refusal("negative");
  weight.set_data_type(onnx::TensorProto::STRING);
  expect_refusal("element type string");
}

TEST_F(OnnxReader, SortsNodesAndRefusesCycles) {
  graph.mutable_node()->SwapElements(0, 1);
  expect_sums(read());
  graph.mutable_node(1)->set_input(0, "y");
  expect_refusal("cycle");
  add_node("Relu", {"x"}, "y");
  expect_refusal("two nodes write 'y'");
}

TEST_F(OnnxReader, ReadsExternalData) {
  write_file(folder / "models/data/weights", "abc" + kOneAndTwo);
  keep_weight_in("data/weights", "3");
  expect_sums(read());
  keep_weight_in("data/weights", "4");
  expect_refusal("has only 11");
  keep_weight_in("data/weights", "18446744073709551615");
  expect_refusal("has only 11");
  keep_weight_in("data/weights", "-1");
  expect_refusal("not a count of bytes");
  keep_weight_in("data/weights", "0", "4");
  expect_refusal("needs 8 bytes, not 4");
  keep_weight_in("absent");
  expect_refusal("'absent', which is missing");
}

TEST_F(OnnxReader, ExternalDataStaysInTheModelsFolder) {
  write_file(folder / "private", kOneAndTwo);
  fs::create_directories(folder / "models/data");
  fs::create_symlink(folder / "private", folder / "models/link");
  fs::create_symlink(folder.path(), folder / "models/up");
  for (const std::string& location :
       Words{"../private", "data/../../private", folder / "private", "link", "up/private"}) {
    keep_weight_in(location);
    expect_refusal("outside the model's folder");
  }
}

TEST_F(OnnxReader, FollowsTheLinksOfADownloadCache) {
  keep_weight_in("net.data");
  write_file(folder / "blobs/1", model.SerializeAsString());
  write_file(folder / "blobs/2", kOneAndTwo);
  fs::create_directories(folder / "models");
  fs::create_symlink("../blobs/1", path);
  fs::create_symlink("../blobs/2", folder / "models/net.data");
  expect_sums(import_network(path));
}

TEST_F(OnnxReader, SaysThatAFileIsCutOffWhereverItEnds) {
  const std::string bytes = model.SerializeAsString();
  for (std::size_t size = 1; size < bytes.size(); ++size)
    expect_file_refused("cut.onnx", bytes.substr(0, size), "cut off", "again");
}

TEST_F(OnnxReader, NamesForeignFiles) {
  const std::string json = R"({"task": "pose", "names": {"0": "person"}})";
  const std::string engine = static_cast<char>(json.size()) + "\0\0\0"s + json + "ftrt";
  expect_file_refused("a.onnx", "", "empty", "download");
  expect_file_refused("a.onnx", "ftrt\0\0\0\0"s, "TensorRT plan", "ONNX");
  expect_file_refused("a.plan", "\xff\x01\x02\x03", "TensorRT plan", "ONNX");
  expect_file_refused("a.engine", engine, R"("task": "pose", "names": {"0": "person"},)", "yolo export");
  expect_file_refused("a.onnx", "PK\x03\x04....best/data.pkl", "PyTorch", "torch.onnx.export");
  expect_file_refused("a.pth", "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", "PyTorch", "export");
  expect_file_refused("a.pt", "\x80\x04\x95", "PyTorch", "export");
  expect_file_refused("a.zip", "PK\x03\x04....net.onnx", "archive", "unpack");
  expect_file_refused("a.bin", "\x05\0\0\0Input\x9c\x11"s, "TAO", "plain ONNX");
  expect_file_refused("a.bin", "\x08\x01\x10\x01\x1a\x00"s, "UFF", "ONNX");
  expect_file_refused("a.bin", "\x1c\0\0\0TFL3"s, "TensorFlow Lite", "tf2onnx");
  expect_file_refused("a.bin", "\x40\0\0\0\0\0\0\0{\"w\":"s, "safetensors", "ONNX");
  expect_file_refused("a.onnx", "version https://git-lfs.github.com/spec/v1\n", "Git LFS", "git lfs pull");
  expect_file_refused("a.onnx", "\n\n<!DOCTYPE html>", "web page", "raw file");
  expect_file_refused("a.jpg", "\xff\xd8\xff\xe0", "picture", "model first");
  expect_file_refused("a.bin", "\x12\0\0\0eighteen_long_name\x9c"s, "TAO", "plain ONNX");
  expect_file_refused("a.pb", "\x0a\x14\x0a\x05input\x12\x0bPlaceholder", "TensorFlow", "tf2onnx");
  expect_file_refused("a.cfg", "\xff\xfe[\0n\0e\0t\0]\0"s, "UTF-16", "UTF-8");
  expect_file_refused("a.txt", "[property]\nonnx-file=a.onnx\n", "DeepStream", "onnx-file");
  expect_file_refused("a.onnx", "hello\n", "not a model", "ONNX");
}

TEST_F(OnnxReader, RefusesAMissingFile) {
  test::expect_error<FileError>([&] { import_network(path); }, {path, "check the path"});
}

TEST(OnnxZoo, EveryModelGivesTheShapesThatItDeclares) {
  LOBULA_NEEDS_ZOO();
  for (const auto& file : fs::directory_iterator(test::zoo() / "onnx")) {
    if (file.path().extension() != ".onnx") continue;
    const Network network = import_network(file.path());
    const Shape& declared = network.inputs.at(0).shape;
    const Graph graph = instantiate(network, {std::ranges::count(declared, -1) > 0 ? Shape{2, 3, 96, 160} : declared});
    for (std::size_t i = 0; i < network.outputs.size(); ++i) {
      const auto agrees = [](std::int64_t stated, std::int64_t found) { return stated < 0 || stated == found; };
      EXPECT_TRUE(std::ranges::equal(network.outputs[i].shape, graph.outputs()[i].value->shape, agrees)) << file;
    }
  }
}

}  // namespace
}  // namespace lobula
