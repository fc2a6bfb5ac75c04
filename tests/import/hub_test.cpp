#include <cstdlib>
#include <optional>

#include "base/files.h"
#include "import/import.h"
#include "import/mock_server.h"
#include "import/tiny_detr.h"
#include "support/files.h"

namespace lobula {
namespace {

/// A length-delimited protobuf field of under 128 bytes.
std::string field(int number, const std::string& content) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} + content;
}

/// An ONNX model whose output is its one weight, the byte "w". The weight lies in `location` if that is given.
std::string onnx_file(const std::string& location = "") {
  const std::string data =
      location.empty() ? field(9, "\x07") : field(13, field(1, "location") + field(2, location)) + "\x70\x01";
  const std::string graph = field(5, "\x10\x02" + field(8, "w") + data) + field(12, field(1, "w"));
  return "\x08\x08" + field(7, graph) + field(8, "\x10\x11");
}

class Hub : public testing::Test {
 protected:
  Hub() {
    set("HF_ENDPOINT", server_.url() + "/");
    set("HF_HOME", home_.path());
    set("HF_TOKEN", "");
    set("no_proxy", "*");
  }

  ~Hub() override {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    saved_.emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }

  void publish(const std::map<std::string, std::string>& files) {
    std::string siblings;
    for (const auto& [name, content] : files) {
      siblings += (siblings.empty() ? "" : ",") + (R"({"rfilename": ")" + name + "\"}");
      server_.answer(kFiles + name, content);
    }
    server_.answer("/api/models/acme/eyes", R"({"siblings": [)" + siblings + "]}");
  }

  int cached_files() const {
    int count = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(home_.path()))
      count += !entry.is_directory();
    return count;
  }

  static int weight(const std::string& source) {
    return import_network(source).weights.at("w").values<std::uint8_t>()[0];
  }

  static void expect_refusal(const std::string& source, std::initializer_list<std::string> words) {
    test::expect_error([&] { import_network(source); }, words);
  }

  const std::string kFiles = "/acme/eyes/resolve/main/";
  test::MockServer server_;
  test::ScratchFolder home_;

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(Hub, TakesTheOnlyOnnxFileWithItsDataAndThenNeedsNoNetwork) {
  publish({{"README.md", "?"}, {"onnx/a.onnx", onnx_file("a.data")}, {"onnx/a.data", "\x2a"}});
  EXPECT_EQ(weight("hf:acme/eyes"), 42);
  EXPECT_EQ(server_.requests().size(), 3);
  EXPECT_EQ(weight("hf:acme/eyes"), 42);
  EXPECT_EQ(weight("hf:acme/eyes/onnx/a.onnx"), 42);
  EXPECT_EQ(server_.requests().size(), 3);
}

TEST_F(Hub, BuildsATransformersModelAndReportsProgress) {
  const std::string weights = test::tiny_detr_weights();
  publish({{"config.json", test::tiny_detr_config()}, {"model.safetensors", weights}});
  std::vector<std::size_t> reports;
  const auto progress = [&](auto task, std::size_t done, std::size_t total) {
    if (task != "Downloading model.safetensors") return;
    EXPECT_EQ(total, weights.size());
    reports.push_back(done);
  };
  const Network network = import_network("hf:acme/eyes", {.progress = progress});
  EXPECT_EQ(network.metadata.at("head"), "detr");
  EXPECT_EQ(network.source, "hf:acme/eyes");
  ASSERT_GT(reports.size(), 1);
  EXPECT_EQ(reports.back(), weights.size());
}

TEST_F(Hub, ListsTheChoicesWithoutDownloadingWeights) {
  publish({{"pytorch_model.bin", "?"}});
  expect_refusal("hf:acme/eyes", {"no ONNX file", "pytorch_model.bin"});
  std::map<std::string, std::string> files{{"config.json", R"({"model_type": "bert"})"}, {"model.safetensors", "?"}};
  publish(files);
  expect_refusal("hf:acme/eyes", {"bert", "ONNX"});
  files["a.onnx"] = files["b.onnx"] = onnx_file();
  publish(files);
  expect_refusal("hf:acme/eyes", {"hf:acme/eyes/a.onnx", "hf:acme/eyes/b.onnx"});
  EXPECT_EQ(cached_files(), 1);
  EXPECT_EQ(weight("hf:acme/eyes/b.onnx"), 7);
}

TEST_F(Hub, SendsTheTokenToTheEndpointAlone) {
  set("HF_TOKEN", "made-up\n");
  test::MockServer storage;
  storage.answer("/blob", onnx_file());
  server_.answer(kFiles + "a.onnx", "moved", 307, "Location: /renamed\r\n");
  server_.answer("/renamed", "moved", 302, "Location: " + storage.url() + "/blob\r\n");
  EXPECT_EQ(weight("hf:acme/eyes/a.onnx"), 7);
  EXPECT_NE(server_.requests().at(0).find("Authorization: Bearer made-up\r\n"), std::string::npos);
  EXPECT_NE(server_.requests().at(1).find("made-up"), std::string::npos);
  EXPECT_EQ(storage.requests().at(0).find("made-up"), std::string::npos);
}

TEST_F(Hub, NeverShowsTheToken) {
  server_.answer(kFiles + "a.onnx", "made-up is invalid", 401);
  for (const char* token : {"made-up", "made-up\r\nHeader: injected"}) {
    set("HF_TOKEN", token);
    try {
      import_network("hf:acme/eyes/a.onnx");
      ADD_FAILURE();
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("HF_TOKEN"), std::string::npos);
      EXPECT_EQ(std::string(error.what()).find("made-up"), std::string::npos);
    }
  }
  EXPECT_EQ(server_.requests().size(), 1);
}

TEST_F(Hub, ExplainsEachFailureAndCachesNothing) {
  for (const auto& [status, word] : {std::pair{401, "HF_TOKEN"}, {403, "terms"}, {404, "name"}, {503, "later"}}) {
    server_.answer(kFiles + "a.onnx", "an error page", status);
    expect_refusal("hf:acme/eyes/a.onnx", {"hf:acme/eyes/a.onnx", std::to_string(status), word});
  }
  server_.answer(kFiles + "a.onnx", "half", 200, "Content-Length: 8\r\n");
  expect_refusal("hf:acme/eyes/a.onnx", {"stopped short"});
  server_.answer(kFiles + "a.onnx", "huge", 200, "Content-Length: 999999999999\r\n");
  expect_refusal("hf:acme/eyes/a.onnx", {"limit"});
  server_.answer("/api/models/acme/eyes", "<html>");
  expect_refusal("hf:acme/eyes", {"no list of files"});
  server_.stop();
  expect_refusal("hf:acme/eyes", {"cannot be reached", "network"});
  EXPECT_EQ(cached_files(), 0);
}

TEST_F(Hub, NamesCannotLeaveTheCache) {
  for (const char* source : {"hf:", "hf:acme", "hf:../eyes", "hf:acme/..", "hf:/acme", "hf:acme/eyes?x"})
    expect_refusal(source, {"hf:OWNER/REPO"});
  for (const char* source : {"hf:acme/eyes/../a.onnx", "hf:acme/eyes//a.onnx", "hf:acme/eyes/../config.json"})
    expect_refusal(source, {"inside the repository"});
  EXPECT_TRUE(server_.requests().empty());

  publish({{"../a.onnx", onnx_file()}});
  expect_refusal("hf:acme/eyes", {"inside the repository"});
  publish({{"a.onnx", onnx_file("../../data")}});
  expect_refusal("hf:acme/eyes", {"inside the repository"});
}

TEST_F(Hub, AFileNameStaysText) {
  server_.answer(kFiles + "my%20model%23%3F%C3%A9.onnx", onnx_file());
  EXPECT_EQ(weight("hf:acme/eyes/my model#?é.onnx"), 7);
}

}  // namespace
}  // namespace lobula
