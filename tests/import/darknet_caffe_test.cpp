// Small cfgs and prototxts whose results can be worked out by hand. tests/peers/darknet_caffe.py has the large ones.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "base/files.h"
#include "import/caffe/schema.pb.h"
#include "import/import.h"
#include "lobula/lobula.h"
#include "support/detectors.h"
#include "support/files.h"
#include "support/onnx_writer.h"

namespace lobula::test {
namespace {

using namespace std::string_literals;
using Floats = std::vector<float>;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

Tensor counting(const Shape& shape) {
  Tensor tensor(DataType::Float32, shape);
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), 0.0F);
  return tensor;
}

Floats floats_of(const Tensor& tensor) { return {tensor.values<float>().begin(), tensor.values<float>().end()}; }

void expect_near(std::span<const float> found, const Floats& expected, float tolerance) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) EXPECT_NEAR(found[i], expected[i], tolerance) << "element " << i;
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

/// Black, but white in one rectangle.
Picture white_patch(Size size, int left, int top, Size patch) {
  Picture picture(size.width, size.height);
  paint(picture, 0, 0, size, {0, 0, 0});
  paint(picture, left, top, patch, {255, 255, 255});
  return picture;
}

std::string darknet_weights(const Floats& values, int minor = 2) {
  std::string header(minor >= 2 ? 20 : 16, '\0');
  header[4] = static_cast<char>(minor);
  return header + std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
}

/// A 64x32 detector with two cells. Where one has a white pixel, its second anchor, of 20x10, finds the last class,
/// from the logits 1, -1 for its place and 0.5, 0 for its size.
struct TinyYolo {
  int classes = 1;
  int channels = 3;
  std::string net;
  std::string activation = "linear";
  std::string head = "[yolo]\nmask = 1,2,3\nanchors = 1,1, 8,8, 20,10, 30,30\nnum=4\n";

  int filters() const { return 3 * (5 + classes); }

  std::string cfg() const {
    return fmt::format(
        "[net]\nwidth=64\nheight=32\nchannels={}\n{}\n[maxpool]\nsize=32\nstride=32\npadding=0\n\n[convolutional]\n"
        "filters={}\nactivation={}\n\n{}classes={}\n",
        channels, net, filters(), activation, head, classes);
  }

  Floats bias() const {
    Floats values(filters(), -8);
    std::ranges::copy(Floats{1, -1, 0.5F, 0}, values.begin() + 5 + classes);
    return values;
  }

  Floats weights() const {
    Floats values(filters() * channels);
    values[(5 + classes + 4) * channels] = values[(2 * (5 + classes) - 1) * channels] = 10;
    return values;
  }

  std::string stored(int minor = 2) const {
    Floats values = bias();
    std::ranges::copy(weights(), std::back_inserter(values));
    return darknet_weights(values, minor);
  }
};

const float kTinyScore = sigmoid(2) * sigmoid(2);

Floats corners(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

/// What TinyYolo finds in its second cell, in its own pixels.
Floats tiny_box() { return corners(32 * (1 + sigmoid(1)), 32 * sigmoid(-1), 20 * std::exp(0.5F), 10); }

Picture second_cell() { return white_patch({64, 32}, 40, 8, {8, 8}); }

class Files {
 protected:
  std::string save(const std::string& name, const std::string& bytes) const {
    write_file(folder / name, bytes);
    return folder / name;
  }
  std::string save(const TinyYolo& yolo, const std::string& stem = "net") const {
    save(stem + ".weights", yolo.stored());
    return save(stem + ".cfg", yolo.cfg());
  }

  ScratchFolder folder;
};

class OnFiles : public OnTarget, protected Files {
 protected:
  void expect_one(const Result& result, int class_id, float score, Floats box) const {
    ASSERT_EQ(result.detections.size(), 1);
    EXPECT_EQ(result.detections[0].class_id, class_id);
    EXPECT_NEAR(result.detections[0].score, score, is_fp16() ? 2e-3 : 1e-5);
    for (int i = 0; i < 4; ++i) box[i] = std::clamp<float>(box[i], 0, i % 2 == 0 ? result.width : result.height);
    expect_near(result.detections[0].box, box, is_fp16() ? 0.1F : 1e-3F);
  }
};

using DarknetHeads = OnFiles;
INSTANTIATE_TEST_SUITE_P(On, DarknetHeads, testing::ValuesIn(fast_targets()), testing::PrintToStringParamName());

TEST_P(DarknetHeads, ClassesAndSizeComeFromTheCfgUnderAnyName) {
  for (const int classes : {1, 19}) {
    const Model model(save({.classes = classes}, "yolov3-tiny-288-80classes"), options());
    EXPECT_EQ(model.description().size, (Size{64, 32}));
    EXPECT_EQ(model.description().head->classes, classes);
    EXPECT_EQ(model.description().head->conf, 0.25F);
    EXPECT_EQ(model.description().head->iou, 0.45F);
    expect_one(model.run(second_cell()), classes - 1, kTinyScore, tiny_box());
  }
}

TEST_P(DarknetHeads, NewCoordsSquareTheSizeAndTakeOneSigmoid) {
  const Floats box =
      corners(32 * (1 + 2 * sigmoid(1) - 0.5F), 32 * (2 * sigmoid(-1) - 0.5F), 20 * std::pow(2 * sigmoid(0.5F), 2), 10);
  for (const char* activation : {"logistic", "linear"}) {
    TinyYolo yolo{.activation = activation};
    yolo.head += "new_coords=1\nscale_x_y=2.0\n";
    expect_one(Model(save(yolo), options()).run(second_cell()), 0, kTinyScore, box);
  }
}

TEST_P(DarknetHeads, RegionAnchorsCountCellsAndClassesShareASoftmax) {
  const TinyYolo yolo{.classes = 2, .head = "[region]\nanchors = 1,1, 0.625,0.3125, 2,2\nnum=3\nsoftmax=1\n"};
  expect_one(Model(save(yolo), options()).run(second_cell()), 1, sigmoid(2) * sigmoid(10), tiny_box());
}

TEST_P(DarknetHeads, OneChannelTakesGreyAndColourPictures) {
  const Model model(save({.channels = 1}), options());
  for (const Picture& picture : {second_cell(), Picture(second_cell(), PixelFormat::Grey)}) {
    const Result result = model.run(picture);
    expect_one(result, 0, kTinyScore, tiny_box());
    const Picture drawn = draw(picture, result);
    const std::uint8_t* edge = drawn.row(9) + 3 * std::lround(tiny_box()[0]);
    EXPECT_NE(std::ranges::min(std::span(edge, 3)), std::ranges::max(std::span(edge, 3)));
  }
}

TEST_P(DarknetHeads, LetterBoxPadsAndItsAbsenceStretches) {
  const Floats box = tiny_box();
  expect_one(Model(save({}), options()).run(white_patch({32, 32}, 20, 8, {8, 8})), 0, kTinyScore,
             {box[0] / 2, box[1], box[2] / 2, box[3]});
  expect_one(Model(save({.net = "letter_box=1"}), options()).run(white_patch({32, 32}, 20, 8, {8, 8})), 0, kTinyScore,
             {box[0] - 16, box[1], box[2] - 16, box[3]});
}

TEST_P(DarknetHeads, AnotherSizeKeepsTheAnchors) {
  ModelOptions larger = options();
  larger.size = {96, 64};
  Floats box = tiny_box();
  for (float& side : box) side += 32;
  expect_one(Model(save({}), larger).run(white_patch({96, 64}, 70, 40, {8, 8})), 0, kTinyScore, box);
}

TEST_P(DarknetHeads, ACfgDecodesTheRawHeadsOfAnOnnxFile) {
  const TinyYolo yolo{.classes = 2};
  Network network = import_network(save(yolo));
  std::filesystem::remove(folder / "net.weights");
  network.metadata.clear();
  network.inputs[0].shape = {1, 3, 32, 64};
  network.outputs[0].shape = {1, 21, 1, 2};
  const std::string onnx = save("raw.onnx", to_onnx(network));
  EXPECT_NE(describe(onnx).why_no_head.find("--cfg"), std::string::npos);

  ModelOptions with_cfg = options();
  with_cfg.cfg = folder / "net.cfg";
  expect_one(Model(onnx, with_cfg).run(second_cell()), 1, kTinyScore, tiny_box());

  network.nodes.push_back({"Transpose", "t", {network.outputs[0].name}, {"nhwc"}, {{"perm", Shape{0, 2, 3, 1}}}});
  network.outputs = {{"nhwc", DataType::Float32, {1, 1, 2, 21}}};
  expect_one(Model(save("nhwc.onnx", to_onnx(network)), with_cfg).run(second_cell()), 1, kTinyScore, tiny_box());

  with_cfg.cfg = save({.classes = 3}, "other");
  expect_error<ModelError>([&] { describe(onnx, with_cfg); }, {"1x21x1x2", "--cfg"});
}

class Darknet : public testing::Test, protected Files {
 protected:
  static Result run(const std::string& model, ModelOptions options = {}) {
    options.device = "cpu";
    return Model(model, options).run(second_cell());
  }

  Tensor run_layers(const std::string& layers, const Tensor& input, const Floats& weights = {}) const {
    const Shape& shape = input.shape();
    save("layers.weights", darknet_weights(weights));
    const std::string cfg = save(
        "layers.cfg", fmt::format("[net]\nchannels={}\nheight={}\nwidth={}\n{}", shape[1], shape[2], shape[3], layers));
    return Model(cfg, {.device = "cpu"}).run_network({{"input", input}}).begin()->second;
  }
};

TEST_F(Darknet, ACfgAsPeopleSaveItIsTheSameNetwork) {
  const std::string clean = TinyYolo{}.cfg();
  const Result expected = run(save({}));
  ASSERT_EQ(expected.detections.size(), 1);
  const std::string dense = replaced(clean, "\n\n", "\n");
  for (const std::string& text :
       {dense.substr(0, dense.size() - 1), replaced(clean, "\n", "\r\n"), replaced(clean, "\n", "\r"),
        "\xef\xbb\xbf# mine\n; too\n" + clean, replaced(clean, "\n", " # note\n"), replaced(clean, "=", "\t= "),
        replaced(replaced(clean, "[yolo]", "[YOLO]"), "filters", "Filters"), clean + "classes=7\n",
        replaced(clean, "30,30", "30,30,")})
    EXPECT_EQ(run(save("net.cfg", text)), expected) << text;
}

TEST_F(Darknet, EitherFileIsRecognisedByContentAndFindsTheOther) {
  const Result expected = run(save({}));
  EXPECT_EQ(run(folder / "net.weights"), expected);
  const std::string layers = save("layers.engine", TinyYolo{}.cfg());
  const std::string numbers = save("numbers.onnx", TinyYolo{}.stored(1));
  EXPECT_EQ(run(layers, {.weights = numbers}), expected);
  EXPECT_EQ(run(numbers, {.cfg = layers}), expected);
  expect_error<FileError>([&] { run(layers); }, {"layers.weights", "--weights", "net.weights"});
  expect_error<FileError>([&] { run(save("other.cfg", TinyYolo{}.cfg())); }, {"other.weights", "--weights FILE"});
  expect_error<FileError>([&] { run(numbers); }, {"numbers.cfg", "--cfg"});
  EXPECT_EQ(describe(layers).head->classes, 1);
}

TEST_F(Darknet, FilesFindEachOtherInAnyLetterCase) {
  const std::string cfg = save("YOLO.CFG", TinyYolo{}.cfg());
  const std::string weights = save("Yolo.WEIGHTS", TinyYolo{}.stored());
  save("YOLO.NAMES", "# One class\ncat\n");
  EXPECT_EQ(describe(cfg).labels, std::vector{"cat"s});
  EXPECT_EQ(run(cfg), run(weights));
}

TEST_F(Darknet, RefusesWeightsOfAnotherSizeGivingBoth) {
  const std::string cfg = save({});
  const std::string whole = TinyYolo{}.stored();
  for (const std::string& bytes : {""s, whole.substr(0, 6), whole.substr(0, 100), TinyYolo{.classes = 19}.stored()}) {
    save("net.weights", bytes);
    expect_error<ModelError>([&] { run(cfg); }, {"net.weights", fmt::format("has {} bytes", bytes.size()), "for 308"});
  }
  save("net.weights", darknet_weights(Floats(72, NAN)));
  expect_error<ModelError>([&] { run(cfg); }, {"layer 1", "not all numbers"});
}

TEST_F(Darknet, RefusesAWrongCfgNamingTheLayer) {
  const auto refused = [&](const std::string& from, const std::string& to, std::initializer_list<std::string> words) {
    expect_error<ModelError>([&] { describe(save("net.cfg", replaced(TinyYolo{}.cfg(), from, to))); }, words);
  };
  refused("classes=1", "classes=2", {"layer 2 ([yolo], line 15)", "filters=21", "gives 18"});
  refused("linear", "leeky", {"layer 1", "leeky"});
  refused("filters=18", "filters=eighteen", {"filters", "eighteen"});
  refused("filters=18", "filters=18\nxnor=1", {"xnor"});
  refused("[maxpool]", "[lstm]", {"layer 0 ([lstm]", "not supported"});
  refused("[maxpool]", "[route]\nlayers=-1", {"layers", "-1"});
  refused("1,2,3", "1,2,4", {"anchor 4", "4 pairs"});
  refused("width=64", "", {"[net]", "width"});
  refused("[net]", "", {"[net]"});
}

TEST_F(Darknet, LabelsComeFromANamesFileThatFits) {
  const std::string cfg = save({.classes = 2});
  save("coco.names", "a\nb\nc\n");
  EXPECT_TRUE(describe(cfg).labels.empty());
  save("obj.names", "\xef\xbb\xbfhard hat\r\nit's\\ \r\n\r\n");
  EXPECT_EQ(describe(cfg).labels, (std::vector{"hard hat"s, "it's\\"s}));
  save("other.names", "x\ny");
  EXPECT_TRUE(describe(cfg).labels.empty());
  save("net.names", "cat\ndog");
  EXPECT_EQ(describe(cfg).labels, (std::vector{"cat"s, "dog"s}));
}

TEST_F(Darknet, TheTwoReorgsDifferInOrder) {
  EXPECT_EQ(floats_of(run_layers("[reorg]\nstride=2", counting({1, 4, 2, 2}))),
            (Floats{0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15}));
  EXPECT_EQ(floats_of(run_layers("[reorg3d]\nstride=2", counting({1, 4, 2, 2}))),
            (Floats{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}));
}

TEST_F(Darknet, LayersFollowTheirDefinitions) {
  const auto expect = [&](const std::string& layers, const Shape& shape, const Floats& weights, const Floats& wanted) {
    SCOPED_TRACE(layers);
    expect_near(run_layers(layers, counting(shape), weights).values<float>(), wanted, 1e-4F);
  };
  expect("[maxpool]\nsize=2\nstride=1", {1, 1, 2, 3}, {}, {4, 5, 5, 4, 5, 5});
  expect("[upsample]\nscale=3", {1, 1, 1, 2}, {}, {0, 0, 3, 3, 0, 0, 3, 3});
  expect("[dropout]\n[route]\nlayers=0,-1\ngroups=2\ngroup_id=1", {1, 4, 1, 1}, {}, {2, 3, 2, 3});
  expect("[dropout]\n[route]\nlayers=0\ngroups=2\ngroup_id=1\n[route]\nlayers=0\n[shortcut]\nfrom=1", {1, 4, 1, 1}, {},
         {2, 4, 2, 3});
  expect("[dropout]\n[maxpool]\nstride=2\n[shortcut]\nfrom=0", {1, 1, 2, 4}, {}, {5, 9});
  expect("[dropout]\n[avgpool]\n[scale_channels]\nfrom=-2", {1, 2, 1, 2}, {}, {0, 0.5F, 5, 7.5F});
  expect("[conv]\nbatch_normalize=1\nactivation=leaky", {1, 1, 1, 2}, {1, 3, 2, 4, 5}, {-0.2F, 5.5F});
  expect("[batchnorm]", {1, 1, 1, 2}, {1, 3, 2, 4}, {-2, -0.5F});
  expect("[connected]\nbatch_normalize=1\nactivation=linear", {1, 1, 1, 2}, {1, 7, 5, 3, 2, 4}, {5.5F});
  expect("[softmax]\ntemperature=2", {1, 2, 1, 1}, {}, {sigmoid(-0.5F), sigmoid(0.5F)});
  expect("[conv]\nactivation=hard_mish", {1, 1, 1, 3}, {-3, 2}, {0, -0.5F, 1});
  expect("[conv]\nactivation=ramp", {1, 1, 1, 2}, {-1, 2}, {-0.1F, 1.1F});
}

TEST(DarknetZoo, MaskCamsCfgGivesFourClassesAt1024x608) {
  LOBULA_NEEDS_ZOO();
  const std::string cfg = zoo() / "darknet/cfg-only/facemask-yolov4-tiny.cfg";
  const Description description = describe(cfg);
  EXPECT_EQ(description.size, (Size{1024, 608}));
  EXPECT_EQ(description.head->classes, 4);
  EXPECT_EQ(description.head->candidates, 3 * (32 * 19 + 64 * 38));
  expect_error<InputError>([&] { describe(cfg, {.size = Size{1920, 1080}}); }, {"32", "1920x1088"});
}

using StoredLayers = std::map<std::string, std::vector<Tensor>>;

/// The old form gives every blob four axes, in fields of their own.
std::string caffemodel(const StoredLayers& layers, bool old = false) {
  caffe::schema::Model model;
  for (const auto& [name, tensors] : layers) {
    auto& blobs = old ? *model.add_layers()->mutable_blobs() : *model.add_layer()->mutable_blobs();
    old ? model.mutable_layers()->rbegin()->set_name(name) : model.mutable_layer()->rbegin()->set_name(name);
    for (const Tensor& tensor : tensors) {
      caffe::schema::Blob& blob = *blobs.Add();
      for (const float value : tensor.values<float>()) blob.add_data(value);
      Shape shape = tensor.shape();
      for (std::size_t axis = 0; !old && axis < shape.size(); ++axis) blob.mutable_shape()->add_dim(shape[axis]);
      if (!old) continue;
      shape.insert(shape.begin(), 4 - shape.size(), 1);
      blob.set_num(shape[0]), blob.set_channels(shape[1]), blob.set_height(shape[2]), blob.set_width(shape[3]);
    }
  }
  return model.SerializeAsString();
}

std::string layer(const std::string& type, const std::string& bottom, const std::string& top,
                  const std::string& rest = "") {
  return fmt::format("layer {{\n  name: '{2}' type: '{0}' bottom: '{1}' top: '{2}'\n  {3}\n}}\n", type, bottom, top,
                     rest);
}

std::string input(const Shape& shape) {
  return "input: 'data'\ninput_dim: " + replaced(to_string(shape), "x", " input_dim: ") + "\n";
}

class Caffe : public testing::Test, protected Files {
 protected:
  void SetUp() override { save("net.caffemodel", caffemodel(dense_weights)); }

  NamedTensors run(const std::string& text, const Tensor& data, ModelOptions options = {}) const {
    options.device = "cpu";
    return Model(save("net.prototxt", text), options).run_network({{"data", data}});
  }

  const std::string dense =
      input({10, 1, 1, 3}) + layer("InnerProduct", "data", "fc", "inner_product_param { num_output: 2 }");
  const StoredLayers dense_weights{{"fc", {counting({2, 3}), Tensor::from<float>({2}, {-9, 1})}},
                                   {"loss", {counting({1})}}};
  const Tensor three = counting({1, 1, 1, 3});
};

TEST_F(Caffe, PoolingRoundsUp) {
  const auto pooled = [&](const std::string& settings, const Shape& shape) {
    return run(input(shape) + layer("Pooling", "data", "y", "pooling_param {" + settings + "}"), counting(shape))
        .at("y");
  };
  EXPECT_EQ(pooled("kernel_size: 3 stride: 2", {1, 1, 112, 112}).shape(), (Shape{1, 1, 56, 56}));
  EXPECT_EQ(pooled("kernel_size: 3 stride: 2 round_mode: FLOOR", {1, 1, 112, 112}).shape(), (Shape{1, 1, 55, 55}));
  // Padding counts in a mean, but what rounding adds does not.
  expect_near(pooled("pool: AVE kernel_h: 1 kernel_w: 3 stride: 2 pad_w: 1", {1, 1, 1, 4}).values<float>(),
              {1.0F / 3, 2, 1.5F}, 1e-6F);
}

TEST_F(Caffe, ABlobsNameGoesToItsLastValue) {
  const std::string text = dense + "layer { name: 'r' type: 'ReLU' bottom: 'fc' top: 'fc' }" +
                           layer("Power", "fc", "y", "power_param { scale: 2 shift: 1 }") +
                           layer("Accuracy", "y", "z", "include { phase: TRAIN }");
  EXPECT_EQ(floats_of(run(text, three).at("y")), (Floats{1, 31}));
  EXPECT_EQ(floats_of(run(text, three, {.outputs = {"fc"}}).at("fc")), (Floats{0, 15}));
}

TEST_F(Caffe, BatchNormDividesByItsThirdBlob) {
  const auto one = [](float value) { return Tensor::from<float>({1}, {value}); };
  save("net.caffemodel", caffemodel({{"n", {one(10), one(40), one(10)}}, {"y", {one(4), one(1)}}}));
  const std::string text = input({1, 1, 1, 3}) + layer("BatchNorm", "data", "n") +
                           layer("Scale", "n", "y", "scale_param { bias_term: true }");
  expect_near(run(text, three).at("y").values<float>(), {-1, 1, 3}, 1e-4F);
}

TEST_F(Caffe, LrnWithinAChannelAveragesOverItsPaddedSquare) {
  const std::string lrn =
      layer("LRN", "data", "y", "lrn_param { local_size: 3 alpha: 9 beta: 1 norm_region: WITHIN_CHANNEL }");
  expect_near(run(input({1, 1, 1, 3}) + lrn, three).at("y").values<float>(), {0, 1.0F / 6, 2.0F / 6}, 1e-5F);
}

TEST_F(Caffe, SliceGivesEachTopItsPart) {
  const NamedTensors parts =
      run(input({1, 4, 1, 1}) + layer("Slice", "data", "a", "top: 'b' slice_param { slice_point: 1 }"),
          counting({1, 4, 1, 1}));
  EXPECT_EQ(floats_of(parts.at("a")), Floats{0});
  EXPECT_EQ(floats_of(parts.at("b")), (Floats{1, 2, 3}));
}

TEST_F(Caffe, ReadsEveryWayOfWritingOneModel) {
  const std::string old = replaced(replaced(dense, "layer ", "layers "), "'InnerProduct'", "INNER_PRODUCT");
  const std::string trained =
      replaced(dense, "num_output: 2 }", "num_output: 2 weight_filler: { type: 'xavier' } } param {}");
  for (const bool old_weights : {false, true}) {
    save("net.caffemodel", caffemodel(dense_weights, old_weights));
    for (const std::string& text :
         {dense, old, trained, "\xef\xbb\xbf# mine\r\n" + replaced(dense, "\n", " # note\r\n")})
      EXPECT_EQ(floats_of(run(text, three).at("fc")), (Floats{-4, 15})) << text;
    const Model by_weights(folder / "net.caffemodel", {.device = "cpu"});
    EXPECT_EQ(floats_of(by_weights.run_network({{"data", three}}).at("fc")), (Floats{-4, 15}));
  }
  std::filesystem::rename(folder / "net.caffemodel", folder / "iter_1000.caffemodel");
  EXPECT_EQ(floats_of(run(dense, three).at("fc")), (Floats{-4, 15}));
}

TEST_F(Caffe, RefusesWeightsThatDoNotFit) {
  const auto refused = [&](const std::string& bytes, std::initializer_list<std::string> words) {
    save("net.caffemodel", bytes);
    expect_error<ModelError>([&] { run(dense, three); }, words);
  };
  refused("", {"net.caffemodel", "empty"});
  refused(caffemodel(dense_weights).substr(0, 30), {"cut short", "30 bytes"});
  refused(caffemodel({{"other", {counting({2, 3})}}}), {"layer 'fc'", "2 blobs", "has 0"});
  refused(caffemodel({{"fc", {counting({4, 3}), counting({4})}}}), {"layer 'fc'", "6 numbers", "4x3 (12 numbers)"});
  std::filesystem::remove(folder / "net.caffemodel");
  expect_error<FileError>([&] { run(dense, three); }, {"net.caffemodel", "--weights"});
}

TEST_F(Caffe, RefusesAWrongPrototxtNamingThePlace) {
  const auto refused = [&](const std::string& from, const std::string& to, std::initializer_list<std::string> words) {
    expect_error<ModelError>([&] { run(replaced(dense, from, to), three); }, words);
  };
  refused("num_output", "num_outputs", {"line 5", "num_outputs"});
  refused("2 }", "2", {"line 7"});
  refused("InnerProduct", "ROIPooling", {"layer 'fc' (ROIPooling)", "not supported"});
  refused("InnerProduct", "SoftmaxWithLoss", {"deploy"});
  refused("bottom: 'data'", "bottom: 'date'", {"'date'"});
  refused("input_dim: 10", "", {"'data'", "no shape"});
}

using CaffeHeads = OnFiles;
INSTANTIATE_TEST_SUITE_P(On, CaffeHeads, testing::ValuesIn(fast_targets()), testing::PrintToStringParamName());

TEST_P(CaffeHeads, TheYoloLayerHasYolov3sAnchors) {
  const TinyYolo yolo;
  const auto head = [](const std::string& bottom, const std::string& top) {
    return layer("Convolution", bottom, top, "convolution_param { num_output: 18 kernel_size: 1 }");
  };
  const std::vector silent{Tensor(DataType::Float32, {18, 3, 1, 1}), Tensor::from({18}, yolo.bias())};
  save("net.caffemodel",
       caffemodel(
           {{"coarse", {Tensor::from({18, 3, 1, 1}, yolo.weights()), silent[1]}}, {"mid", silent}, {"fine", silent}}));
  const std::string text =
      input({1, 3, 320, 320}) + layer("Pooling", "data", "p", "pooling_param { kernel_size: 32 stride: 32 }") +
      layer("Upsample", "p", "u") + layer("Upsample", "u", "v", "upsample_param { scale: 2 }") + head("p", "coarse") +
      head("u", "mid") + head("v", "fine") + layer("Yolo", "coarse", "yolo-det", "bottom: 'mid' bottom: 'fine'");
  const Model model(save("net.prototxt", text), options());
  EXPECT_EQ(model.description().head->candidates, 3 * (100 + 400 + 1600));
  expect_one(model.run(white_patch({320, 320}, 136, 168, {8, 8})), 0, kTinyScore,
             corners(32 * (4 + sigmoid(1)), 32 * (5 + sigmoid(-1)), 156 * std::exp(0.5F), 198));
}

TEST_P(CaffeHeads, DetectionOutputDecodesItsPriors) {
  // Two cells with two priors each. Where a cell has a white pixel, its second prior scores for class 2.
  Floats scores(6 * 3);
  scores[5 * 3] = 1.0F / 256;
  save("net.caffemodel",
       caffemodel(
           {{"loc", {Tensor(DataType::Float32, {8, 3, 1, 1}), Tensor::from<float>({8}, {0, 0, 0, 0, 1, -2, 2, 0})}},
            {"conf", {Tensor::from({6, 3, 1, 1}, scores), Tensor::from<float>({6}, {1, 0, 0, 1, 0, 0})}}}));
  std::string text =
      input({1, 3, 32, 64}) + layer("Pooling", "data", "p", "pooling_param { kernel_size: 32 stride: 32 }");
  for (const auto& [name, outputs] : {std::pair{"loc"s, 8}, {"conf"s, 6}})
    text +=
        layer("Convolution", "p", name, fmt::format("convolution_param {{ num_output: {} kernel_size: 1 }}", outputs)) +
        layer("Permute", name, name + "_perm", "permute_param { order: [0, 2, 3, 1] }") +
        layer("Flatten", name + "_perm", name + "_flat");
  text +=
      layer(
          "PriorBox", "p", "priors",
          "bottom: 'data' prior_box_param { min_size: 8 aspect_ratio: 4 flip: false variance: [0.1, 0.1, 0.2, 0.2] }") +
      layer("DetectionOutput", "loc_flat", "out",
            "bottom: 'conf_flat' bottom: 'priors' detection_output_param { num_classes: 3 code_type: CENTER_SIZE "
            "keep_top_k: 10 confidence_threshold: 0.3 nms_param { nms_threshold: 0.4 top_k: 100 } }");
  const Model model(save("net.prototxt", text), options());
  EXPECT_EQ(model.description().head->conf, 0.3F);
  expect_one(model.run(second_cell()), 2, (255.0F - 104) / 256, corners(48 + 1.6F, 16 - 0.8F, 16 * std::exp(0.4F), 4));
}

TEST(CaffeZoo, OpenPoseTakesAnySizeAndGoogLeNetClassifies) {
  LOBULA_NEEDS_ZOO();
  const auto described = [](const char* name, std::optional<Size> size) {
    return describe(zoo() / "caffe/prototxt-only" / name, {.size = size});
  };
  const Description body = described("openpose_body25_deploy.prototxt", Size{640, 480});
  EXPECT_EQ(body.outputs.at(0).shape, (Shape{-1, 78, 60, 80}));
  EXPECT_EQ(body.head->keypoints, 25);
  EXPECT_EQ(described("openpose_coco_deploy.prototxt", Size{330, 250}).outputs.at(0).shape, (Shape{-1, 57, 32, 42}));

  const Description open = described("openpose_body25_deploy.prototxt", {});
  EXPECT_EQ(place({0, 0, 1920, 1080}, open).input, (Size{656, 368}));
  EXPECT_EQ(place({0, 0, 640, 480}, open).input, (Size{496, 368}));
  EXPECT_EQ(place({0, 0, 4000, 100}, open).input, (Size{656, 368}));
  EXPECT_EQ(place({0, 0, 90, 160}, open).input, (Size{272, 368}));

  const Description classifier = described("googlenet_deploy.prototxt", {});
  EXPECT_EQ(classifier.task, "classify");
  EXPECT_EQ(classifier.head->classes, 1000);
}

}  // namespace
}  // namespace lobula::test
