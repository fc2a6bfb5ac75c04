#include "backend/reference/backend.h"
#include "base/files.h"
#include "import/import.h"
#include "import/instantiate.h"
#include "import/tiny_detr.h"
#include "import/transformers/safetensors.h"
#include "support/files.h"

namespace lobula {
namespace {

using namespace std::string_literals;
using test::safetensors_file;
using test::tiny_detr_config;
using test::tiny_detr_weights;

Network load(const std::string& config, const std::string& weights = tiny_detr_weights()) {
  const test::ScratchFolder folder;
  write_file(folder / "config.json", config);
  write_file(folder / "model.safetensors", weights);
  return import_network(folder.path());
}

/// The expected numbers are what transformers 5.17 gives, with the same weights, for the second of two pictures.
void expect_outputs(const Network& network, const std::vector<float>& logits, const std::vector<float>& boxes) {
  Tensor pixels = test::named_noise("pixels", {2, 3, 70, 100});
  for (float& value : pixels.values<float>()) value *= 4;
  const std::vector<Tensor> outputs = reference::evaluate(instantiate(network, {pixels.shape()}), {pixels});
  ASSERT_EQ(outputs.at(0).shape(), (Shape{2, 2, 3}));
  ASSERT_EQ(outputs.at(1).shape(), (Shape{2, 2, 4}));
  for (std::size_t i = 0; i < 6; ++i) EXPECT_NEAR(outputs[0].values<float>()[6 + i], logits[i], 2e-5) << i;
  for (std::size_t i = 0; i < 8; ++i) EXPECT_NEAR(outputs[1].values<float>()[8 + i], boxes[i], 2e-5) << i;
}

TEST(Detr, MatchesTransformers) {
  expect_outputs(load(tiny_detr_config()), {0.868723F, 1.844002F, 0.317446F, 0.866794F, 1.837786F, 0.314021F},
                 {0.436848F, 0.481551F, 0.458845F, 0.550023F, 0.437320F, 0.481082F, 0.458548F, 0.549228F});
}

TEST(Detr, MatchesTransformersWithDilation) {
  for (const char* spelling :
       {R"("dilation": true)", R"("backbone_config": {"model_type": "timm_backbone", "output_stride": 16})"})
    expect_outputs(load(tiny_detr_config(spelling)), {0.916622F, 1.893929F, 0.340239F, 0.913583F, 1.885942F, 0.337065F},
                   {0.434689F, 0.479741F, 0.459804F, 0.556130F, 0.435152F, 0.479349F, 0.459512F, 0.555297F});
}

TEST(Detr, MatchesTransformersWithResNet101) {
  expect_outputs(load(tiny_detr_config(R"("backbone": "resnet101")"), tiny_detr_weights(23)),
                 {0.410714F, 1.851099F, 0.668636F, 0.392165F, 1.836629F, 0.665512F},
                 {0.386326F, 0.474702F, 0.508811F, 0.548423F, 0.388834F, 0.472128F, 0.507420F, 0.546275F});
}

TEST(Detr, DescribesItselfFromAConfigSavedOnWindows) {
  const Network network = load("\xef\xbb\xbf" + tiny_detr_config() + "\r\n");
  EXPECT_EQ(network.metadata.at("head"), "detr");
  EXPECT_EQ(network.metadata.at("names"), R"({0: 'dog', 1: 'cat\'s toy'})");
  EXPECT_EQ(network.outputs.at(0).name, "logits");
  EXPECT_EQ(network.outputs.at(1).name, "pred_boxes");
}

TEST(Detr, RefusesSettingsThatItCannotFollow) {
  const auto expect_refusal = [](const std::string& change, const std::string& word) {
    test::expect_error<ModelError>([&] { load(tiny_detr_config(change)); }, {"config.json", word});
  };
  expect_refusal(R"("model_type": "yolos")", "yolos");
  expect_refusal(R"("architectures": ["DetrForSegmentation"])", "DetrForSegmentation");
  expect_refusal(R"("backbone": "resnet18")", "resnet18");
  expect_refusal(R"("backbone_config": {"model_type": "swin"})", "swin");
  expect_refusal(R"("position_embedding_type": "learned")", "learned");
  expect_refusal(R"("activation_function": "gelu")", "gelu");
  expect_refusal(R"("encoder_attention_heads": 0)", "encoder_attention_heads");
  expect_refusal(R"("decoder_attention_heads": 3)", "3 decoder heads");
  expect_refusal(R"("d_model": "wide")", "d_model");
  expect_refusal(",", "JSON");
}

TEST(Detr, RefusesWeightsOfAnotherConfig) {
  test::expect_error([] { load(tiny_detr_config(R"("encoder_layers": 2)")); }, {"encoder.layers.1", "missing"});
  test::expect_error([] { load(tiny_detr_config(R"("num_queries": 5)")); }, {"2x16", "5x16"});
  test::expect_error([] { load(tiny_detr_config(), tiny_detr_weights(23)); }, {"no place", "layer3"});
}

std::map<std::string, Tensor> read_content(const std::string& content) {
  const test::ScratchFolder folder;
  write_file(folder / "a.safetensors", content);
  return read_safetensors(folder / "a.safetensors");
}

TEST(Safetensors, ReadsBothKindsOfHalf) {
  const auto tensors = read_content(safetensors_file(R"({"b": {"dtype": "BF16", "shape": [1], "data_offsets": [2, 4]},
                                                         "h": {"dtype": "F16", "shape": [], "data_offsets": [0, 2]}})",
                                                     "\0\x3e\x20\xc0"s));
  EXPECT_EQ(static_cast<float>(tensors.at("h").values<Half>()[0]), 1.5F);
  EXPECT_EQ(tensors.at("b").values<float>()[0], -2.5F);
}

TEST(Safetensors, RefusesDamagedFiles) {
  const auto expect_refusal = [](const std::string& content, const std::string& word) {
    test::expect_error<ModelError>([&] { read_content(content); }, {"a.safetensors", word});
  };
  const std::string entry = R"({"dtype": "F32", "shape": [1], "data_offsets": [0, 4]})";
  const std::string whole = safetensors_file(R"({"a": )" + entry + "}", "1234");
  for (std::size_t size = 0; size < whole.size(); ++size) expect_refusal(whole.substr(0, size), "download it again");
  expect_refusal("version https://git-lfs", "git lfs pull");
  expect_refusal(safetensors_file("[1]", ""), "damaged");
  expect_refusal(safetensors_file(R"({"a": )" + entry + R"(, "b": )" + entry + "}", "1234"), "overlaps");
  expect_refusal(safetensors_file(R"({"a": {"dtype": "F32", "shape": [9], "data_offsets": [0, 4]}})", "1234"), "36");
  expect_refusal(safetensors_file(R"({"a": {"dtype": "F8_E4M3"}})", ""), "F8_E4M3");
}

}  // namespace
}  // namespace lobula
