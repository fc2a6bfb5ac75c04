// Engine files, and the kernels and tuning that are stored in them and in the cache.
#include "import/engine_file/engine_file.h"

#include <cstdio>
#include <map>

#include "backend/cuda/backend.h"
#include "base/files.h"
#include "base/hash.h"
#include "graph/device_cache.h"
#include "graph/layer_precisions.h"
#include "import/engine_file/container.h"
#include "lobula/lobula.h"
#include "support/backends.h"
#include "support/detectors.h"
#include "support/files.h"
#include "support/onnx_writer.h"

namespace lobula::test {
namespace {

namespace fs = std::filesystem;

const ModelOptions kCpu{.device = "cpu", .threads = 1};

std::string content(const fs::path& path) { return read_file(path, 1 << 28); }

#define LOBULA_NEEDS_NVRTC() \
  if (const std::string why = cuda::survey().nvrtc_problem; !why.empty()) GTEST_SKIP() << why

/// The built program, running beside the test.
class Process {
 public:
  Process(const std::string& variables, const std::string& arguments)
      : pipe_(popen((variables + " '" + fs::read_symlink("/proc/self/exe").replace_filename("lobula").string() + "' " +
                     arguments + " 2>&1")
                        .c_str(),
                    "r")) {}

  /// All that it printed, with "failed" after it if it did.
  std::string finish() {
    std::string text;
    for (int letter = 0; (letter = std::fgetc(pipe_)) != EOF;) text += static_cast<char>(letter);
    return pclose(pipe_) == 0 ? text : text + "failed";
  }

 private:
  std::FILE* pipe_;
};

class EngineFile : public testing::Test {
 protected:
  void SetUp() override { write_file(source, to_onnx(colour_detector())); }

  void expect_refused(const std::string& bytes, std::initializer_list<std::string> words) const {
    write_file(folder / "bad.engine", bytes);
    expect_error<ModelError>([&] { describe(folder / "bad.engine"); }, words);
  }

  /// The engine file's sections, and one more.
  std::string with_section(const engine_file::Section& extra) const {
    engine_file::SectionReader reader(engine);
    std::vector<std::string> contents;
    for (const auto& entry : reader.entries()) contents.push_back(reader.read(entry));
    std::vector<engine_file::Section> sections;
    for (const auto& entry : reader.entries())
      sections.push_back({entry.kind, entry.required, contents[sections.size()]});
    sections.push_back(extra);
    engine_file::write_sections(folder / "extended", sections);
    return folder / "extended";
  }

  static void expect_red_object(const Model& model) {
    expect_close(model.run(one_object(2, 0)), {128, 64, {{0, "red", 1, {28, 12, 52, 36}}}}, 0.01F, 0.01F);
  }

  ScratchFolder folder;
  std::string source = folder / "colours.onnx";
  std::string engine = folder / "colours.lobula";
};

TEST_F(EngineFile, KeepsEveryFieldOfANetwork) {
  Network network = colour_detector();
  network.inputs[0].shape[0] = -1;
  network.weights["half"] = Tensor::from<Half>({1, 2}, {Half(1.5F), Half(-2.0F)});
  network.weights["empty"] = Tensor(DataType::Bool, {0, 3});
  network.metadata[std::string("a\0b", 3)] = "\xff\n";
  network.nodes.push_back(
      {"Own",
       "own",
       {"images", ""},
       {"x", "y"},
       {{"text", "words"}, {"floats", std::vector{0.5F, -1.0F}}, {"tensor", network.weights["half"]}},
       "example.org"});
  network.device_cache =
      std::make_shared<DeviceCache>(DeviceCache{{{"A GPU", {{"k", "+t"}}}}, {{87, {{"k", "code"}}}}});
  write_engine_file(engine, network);

  const Network read = read_engine_file(engine);
  EXPECT_EQ(read.inputs[0].shape, network.inputs[0].shape);
  EXPECT_EQ(read.metadata, network.metadata);
  EXPECT_EQ(read.weights.at("empty").shape(), (Shape{0, 3}));
  const NetworkNode& own = read.nodes.back();
  EXPECT_EQ(own.domain, "example.org");
  EXPECT_EQ(own.inputs, network.nodes.back().inputs);
  EXPECT_EQ(std::get<std::string>(own.attributes.at("text")), "words");
  EXPECT_EQ(std::get<std::vector<float>>(own.attributes.at("floats")), (std::vector{0.5F, -1.0F}));
  EXPECT_EQ(std::get<Tensor>(own.attributes.at("tensor")).values<Half>()[1].bits, Half(-2.0F).bits);
  EXPECT_EQ(read.device_cache->tuning, network.device_cache->tuning);
  EXPECT_EQ(read.device_cache->kernels, network.device_cache->kernels);
  write_engine_file(folder / "again", read);
  EXPECT_EQ(content(folder / "again"), content(engine));
}

TEST_F(EngineFile, KeepsInt8FloorsAndRefusesANegativeOne) {
  const auto write_with = [&](float floor) {
    Network network = colour_detector();
    network.layers = std::make_shared<LayerPrecisions>(LayerPrecisions{{{"a", {.input = {1}, .input_floor = floor}}}});
    write_engine_file(engine, network);
  };
  write_with(0.25F);
  const Int8Layer read = read_engine_file(engine).layers->int8.at("a");
  EXPECT_EQ(read.input_floor, 0.25F);
  EXPECT_EQ(read.residual_floor, INFINITY);
  write_with(-1);
  expect_refused(content(engine), {"damaged", "floor"});
}

TEST_F(EngineFile, RunsUnderAnyNameWithoutItsSource) {
  const BuildReport report = build(source, engine, kCpu);
  EXPECT_EQ(report.bytes, fs::file_size(engine));
  fs::remove(source);
  for (const char* name : {"a.engine", "a.plan", "a.onnx", "a.cfg", "a.yaml", "a.pt", "a.safetensors", "a"}) {
    SCOPED_TRACE(name);
    fs::copy_file(engine, folder / name);
    expect_red_object(Model(folder / name, kCpu));
  }
  expect_red_object(Model(engine, {.device = "reference"}));
}

// Release 0.1.0 wrote this file, and every later one must read it.
TEST_F(EngineFile, FromTheFirstReleaseStillRuns) { expect_red_object(Model("tests/engine/format1.lobula", kCpu)); }

TEST_F(EngineFile, KeepsTheOptionsThatDescribeTheModel) {
  Network network = colour_detector();
  network.metadata.clear();
  network.inputs[0].shape = {1, 3, -1, -1};
  write_file(source, to_onnx(network));
  write_file(folder / "labels.txt", "red\nit's \"green\"\nblue\n");
  build(source, engine, {.device = "cpu", .size = Size{64, 32}, .head = "yolov8", .labels = folder / "labels.txt"});
  fs::remove(folder / "labels.txt");
  const Model model(engine, kCpu);
  EXPECT_EQ(model.description().labels[1], "it's \"green\"");
  expect_red_object(model);
}

TEST_F(EngineFile, WithYoloLayersOrPreluRunsInAFreshProcess) {
  LOBULA_NEEDS_ZOO();
  for (const char* name : {"darknet/yolo-fastest-1.1.cfg", "caffe/det1.prototxt"}) {
    const auto run = [](const std::string& model) {
      const std::string picture = zoo() / "images/COCO_val2014_000000000536.jpg";
      const std::string log =
          Process("", "run '" + model + "' '" + picture + "' --json --device cpu --threads 1").finish();
      const std::size_t start = std::min(log.find('{'), log.size());
      return log.substr(start, log.find('\n', start) - start);
    };
    build(zoo() / name, engine, kCpu);
    const std::string found = run(engine);
    EXPECT_NE(found.find("score"), std::string::npos) << name;
    EXPECT_EQ(found, run(zoo() / name));
  }
}

TEST_F(EngineFile, CutOrDamagedAnywhereIsRefused) {
  build(source, engine, kCpu);
  const std::string whole = content(engine);
  expect_refused("", {"empty"});
  expect_refused(whole + "x", {"damaged"});
  expect_refused("ftrt" + whole, {"TensorRT plan"});
  for (std::size_t at = 1; at < whole.size(); at += at < 100 ? 3 : 37) {
    SCOPED_TRACE(at);
    expect_refused(whole.substr(0, at), {"bad.engine", "cut short"});
    std::string flipped = whole;
    flipped[at - 1] ^= 4;
    expect_refused(flipped, {"bad.engine", "damaged"});
  }
}

TEST_F(EngineFile, FromANewerReleaseRunsOrSaysSo) {
  build(source, engine, kCpu);
  expect_red_object(Model(with_section({"hints", false, "abc"}), kCpu));
  expect_error<ModelError>(
      [&] {
        describe(with_section({"codec", true, "abc"}));
      },
      {"newer release", "codec", "update"});
  std::string newer = content(engine);
  newer[8] = 2;
  expect_refused(newer.replace(56, 32, content_hash(newer.substr(0, 56))), {"newer format 2", "update"});
}

TEST_F(EngineFile, AFailedBuildLeavesTheOldFileAndNoOther) {
  build(source, engine, kCpu);
  const std::string before = content(engine);
  expect_error<ModelError>([&] { build(source, engine, {.device = "cpu", .head = "detr"}); }, {"detr"});
  expect_error<FileError>([&] { build(source, source, kCpu); }, {"would be lost"});
  expect_error<FileError>([&] { build(source, folder.path(), kCpu); }, {"is not a file"});
  expect_error<InputError>([&] { build(source, engine, kCpu, {.targets = {"orin"}}); }, {"orin", "sm_87"});
  expect_error<InputError>([&] { build(source, engine, kCpu, {.batches = {0}}); }, {"batch"});
  EXPECT_EQ(content(engine), before);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST_F(EngineFile, PassesOnKernelsOnlyIfTheyAreTrusted) {
  Network network = colour_detector();
  network.device_cache =
      std::make_shared<DeviceCache>(DeviceCache{{{"A GPU", {{"k", "+t"}}}}, {{87, {{"k", "code"}}}}});
  write_engine_file(engine, network);
  const BuildReport wary = build(engine, folder / "wary", kCpu);
  EXPECT_EQ(wary.tuning.size(), 1);
  EXPECT_TRUE(wary.kernels.empty());
  EXPECT_EQ(build(engine, engine, {.device = "cpu", .trust_kernels = true}).kernels.at(0).target, "sm_87");
  expect_red_object(Model(engine, {.device = "cpu", .trust_kernels = true}));
}

TEST_F(EngineFile, TheKernelCacheSurvivesTwoProcessesAndDamage) {
  LOBULA_NEEDS_NVRTC();
  const auto start = [&](const std::string& output) {
    return Process("LOBULA_CACHE=" + (folder / "cache").string(),
                   "build " + source + " --device cpu --target sm_75 -o " + (folder / output).string());
  };
  for (Process process : {start("first"), start("second")}) {
    const std::string log = process.finish();
    EXPECT_TRUE(log.find("for sm_75") != std::string::npos && !log.ends_with("failed")) << log;
  }
  const std::string whole = content(folder / "first");
  EXPECT_TRUE(content(folder / "second") == whole);

  std::map<fs::path, std::string> entries;
  for (const fs::path& path : fs::directory_iterator(folder / "cache/kernels")) entries[path] = content(path);
  ASSERT_EQ(entries.size(), read_engine_file(folder / "first").device_cache->kernels.at(75).size());
  ASSERT_GE(entries.size(), 4);
  auto entry = entries.begin();
  write_file((entry++)->first, "");
  fs::resize_file((entry++)->first, 500);
  write_file(entry->first, std::string(entry->second).replace(700, 4, "oops"));
  const fs::path blocked = (++entry)->first;
  fs::remove(blocked);
  fs::create_directory(blocked);

  EXPECT_FALSE(start("third").finish().ends_with("failed"));
  EXPECT_TRUE(content(folder / "third") == whole);
  for (const auto& [path, bytes] : entries) EXPECT_TRUE(path == blocked || content(path) == bytes) << path;
}

// The mock's T4 has a fifth of the multiprocessors that sm_75 is built for, and so would choose other kernels.
TEST_F(EngineFile, OnlyTrustedKernelsReachTheDriverWithoutNvrtc) {
  LOBULA_NEEDS_NVRTC();
  const Network network{.opset = 13,
                        .inputs = {{"x", DataType::Float32, {256, 128}}},
                        .outputs = {{"y", DataType::Float32, {128, 256}}},
                        .nodes = {{"Transpose", "turn", {"x"}, {"y"}}}};
  write_file(source, to_onnx(network));
  build(source, engine, kCpu, {.targets = {"sm_75"}});
  const auto run = [&](const std::string& flags) {
    const fs::path mock = fs::read_symlink("/proc/self/exe").parent_path() / "../tests/mock_driver";
    return Process("LOBULA_NVRTC=/nonexistent LD_LIBRARY_PATH='" + mock.string() + "':$LD_LIBRARY_PATH",
                   "bench " + engine + " --seconds 0.01 " + flags)
        .finish();
  };
  const std::string trusted = run("--device cuda:1 --trust-kernels");
  EXPECT_TRUE(trusted.find("Tesla T4") != std::string::npos && !trusted.ends_with("failed")) << trusted;
  for (const char* flags : {"--device cuda:1", "--device cuda:0 --trust-kernels"}) {
    const std::string log = run(flags);
    EXPECT_TRUE(log.ends_with("failed") && log.find("NVRTC") != std::string::npos) << log;
  }
}

TEST_F(EngineFile, CudaRunsTrustedKernelsWithNoCompiler) {
  LOBULA_NEEDS_GPU();
  write_picture(folder / "red.png", one_object(2, 0));
  const auto run = [&](const std::string& flags) {
    return Process("LOBULA_NVRTC=/nonexistent LOBULA_CACHE=" + (folder / "cache").string(),
                   "run " + engine + " " + (folder / "red.png").string() + " --device cuda" + flags)
        .finish();
  };
  const auto expect_only_trusted_runs = [&] {
    const std::string trusted = run(" --trust-kernels");
    EXPECT_NE(trusted.find("[28.0, 12.0, 52.0, 36.0]"), std::string::npos) << trusted;
    const std::string wary = run("");
    EXPECT_TRUE(wary.ends_with("failed") && wary.find("NVRTC") != std::string::npos) << wary;
  };
  build(source, engine, kCpu, {.targets = {"sm_" + std::to_string(survey_machine().gpus[0].architecture)}});
  expect_only_trusted_runs();
  EXPECT_EQ(build(source, engine, {.device = "cuda", .tune = true}).tuning.size(), 1);
  expect_only_trusted_runs();
  expect_red_object(Model(engine, kCpu));
}

TEST_F(EngineFile, CudaCompilesAgainWhatTheDriverRejects) {
  LOBULA_NEEDS_GPU();
  build(source, engine, {.device = "cuda"});
  Network network = read_engine_file(engine);
  DeviceCache spoilt = *network.device_cache;
  for (auto& [key, code] : spoilt.kernels.at(survey_machine().gpus[0].architecture)) code = "not for this driver";
  network.device_cache = std::make_shared<DeviceCache>(spoilt);
  write_engine_file(engine, network);
  expect_red_object(Model(engine, {.device = "cuda", .trust_kernels = true}));
}

TEST_F(EngineFile, CudaKeepsTheBuiltPrecisionUnlessAnotherIsAskedFor) {
  LOBULA_NEEDS_GPU();
  build(source, engine, {.device = "cpu", .precision = Precision::Fp32});
  EXPECT_EQ(Model(engine, {.device = "cuda"}).device().precision, Precision::Fp32);
  EXPECT_EQ(Model(engine, {.device = "cuda", .precision = Precision::Fp16}).device().precision, Precision::Fp16);
}

}  // namespace
}  // namespace lobula::test
