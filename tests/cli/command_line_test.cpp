// The built program, end to end.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files.h"
#include "lobula/lobula.h"
#include "support/detectors.h"
#include "support/files.h"
#include "support/onnx_writer.h"

namespace lobula::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Words = std::vector<std::string>;

std::string content(const fs::path& path) { return read_file(path, 1 << 24); }

void expect_words(const std::string& text, const Words& words) {
  for (const std::string& word : words)
    EXPECT_NE(text.find(word), std::string::npos) << '"' << word << "\" is not in: " << text;
}

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;

  std::vector<Json> json_lines() const {
    std::vector<Json> lines;
    std::istringstream stream(out);
    for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
    return lines;
  }
};

/// Runs the program in a folder that holds colours.onnx and red.png.
class CommandLine : public testing::Test {
 protected:
  void SetUp() override {
    write_file(at("colours.onnx"), to_onnx(colour_detector()));
    write_picture(at("red.png"), one_object(2, 0));
  }

  fs::path at(const std::string& name) const { return folder_ / name; }

  Outcome lobula(Words arguments) const {
    arguments.insert(arguments.begin(), fs::read_symlink("/proc/self/exe").replace_filename("lobula"));
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder_.path().c_str());
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child = 0;
    const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw FileError("cannot start " + arguments[0]);
    int status = 0;
    waitpid(child, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, content(at("stdout")), content(at("stderr"))};
  }

  Outcome on_cpu(Words arguments, int status = 0) const {
    arguments.insert(arguments.end(), {"--device", "cpu"});
    Outcome outcome = lobula(arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome;
  }

  void expect_refusal(const Words& arguments, int status, const Words& words) const {
    SCOPED_TRACE(testing::PrintToString(arguments));
    const Outcome outcome = lobula(arguments);
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(outcome.out, "");
    expect_words(outcome.err, words);
  }

 private:
  ScratchFolder folder_;
};

TEST_F(CommandLine, BuildWritesAnEngineThatAFreshProcessRunsAndVerifies) {
  const std::string expected = on_cpu({"run", "colours.onnx", "red.png"}).out;
  const Json built =
      on_cpu({"build", "colours.onnx", "-o", "a.plan", "--precision", "fp16", "--json"}).json_lines().at(0);
  EXPECT_EQ(built["bytes"], fs::file_size(at("a.plan")));
  fs::remove(at("colours.onnx"));
  EXPECT_EQ(on_cpu({"run", "a.plan", "red.png"}).out, expected);
  expect_words(on_cpu({"verify", "a.plan", "red.png"}).out, {"red.png agrees: 1 matched", "pool to score", "passed"});
  EXPECT_EQ(on_cpu({"verify", "a.plan", "--json"}).json_lines().at(0)["outputs"][0]["name"], "output0");
  expect_words(on_cpu({"bench", "a.plan", "--seconds", "0.01", "--trace", "t/trace.json"}).out, {"roofline", "GB/s"});
  EXPECT_EQ(Json::parse(content(at("t/trace.json")))["traceEvents"][0]["ph"], "X");
  expect_refusal({"build", "a.plan"}, 2, {"--output"});
  expect_refusal({"build", "a.plan", "-o", "b", "--target", "sm_87,87"}, 2, {"'87'", "sm_87"});
  expect_refusal({"verify", "a.plan", "--tolerance", "-1"}, 2, {"tolerance"});
}

TEST_F(CommandLine, EvalPrintsMap) {
  write_file(at("red.txt"), "0 0.3125 0.375 0.1875 0.375\n");
  const Words command{"eval", "colours.onnx", "--images", ".", "--yolo", ".", "--per-class"};
  expect_words(on_cpu(command).out, {"1 picture, 1 label and 1 result", "bbox: mAP50-95 1.0000", "AR100", "1  red"});
  const Json json = on_cpu({"eval", "colours.onnx", "--images", ".", "--yolo", ".", "--json"}).json_lines().at(0);
  EXPECT_EQ(json["mAP50_95"], 1);
  EXPECT_TRUE(json["bbox"]["APl"].is_null());
  const Words every_class{"eval", "colours.onnx", "--images", ".", "--yolo", ".", "--multi-label", "--json"};
  EXPECT_EQ(on_cpu(every_class).json_lines().at(0)["device"], "cpu");
  expect_refusal({"eval", "--results", "a.json", "--coco", "b.json", "--multi-label"}, 2, {"--multi-label"});
  expect_refusal({"eval", "colours.onnx", "--images", "."}, 2, {"--coco", "--yolo"});
  expect_refusal({"eval", "--coco", "a.json"}, 2, {"MODEL", "--results"});
}

TEST_F(CommandLine, TrtexecTakesTensorRtsCommandLines) {
  const Outcome built =
      lobula({"trtexec", "--onnx=colours.onnx", "--saveEngine=a.engine", "--fp16", "--staticPlugins=x.so",
              "--setPluginsToSerialize=x.so", "--memPoolSize=workspace:4096", "--useDLACore=0", "--allowGPUFallback",
              "--builderOptimizationLevel=0", "--duration=0", "--warmUp=0", "--percentile=50,99.9"});
  EXPECT_EQ(built.status, 0) << built.err;
  expect_words(built.err, {"[W] --staticPlugins has no effect", "--memPoolSize", "DLA is not supported"});
  expect_words(built.out,
               {"] [I] === Performance summary ===", "Throughput: ", " qps",
                "Latency: min = ", "Enqueue Time: ", "H2D Latency: ", "GPU Compute Time: ", "D2H Latency: ",
                "percentile(99.9%) = ", "Total Host Walltime: ", "10 queries", "&&&& PASSED TensorRT.trtexec"});
  expect_words(on_cpu({"run", "a.engine", "red.png"}).out, {"[28.0, 12.0, 52.0, 36.0]"});

  const std::vector<float> ones(2 * 3 * 32 * 64, 1);
  write_file(at("ones.bin"), {reinterpret_cast<const char*>(ones.data()), ones.size() * sizeof(float)});
  const Outcome loaded =
      lobula({"trtexec", "--loadEngine=a.engine", "--device=cpu", "--shapes='im*':2x3x32x64",
              "--loadInputs=images:ones.bin", "--duration=0", "--warmUp=0", "--iterations=3", "--infStreams=2",
              "--dumpProfile", "--exportOutput=out.json", "--exportTimes=times.json", "--exportProfile=profile.json"});
  expect_words(loaded.out, {"batch of 2", "=== Profile", "Total", "PASSED"});
  const Json output = Json::parse(content(at("out.json")))[0];
  EXPECT_EQ(output["dimensions"], "2x7x32");
  EXPECT_EQ(output["values"].back(), 1);
  EXPECT_EQ(Json::parse(content(at("times.json"))).size(), 6);
  EXPECT_GT(Json::parse(content(at("profile.json")))[1]["averageMs"], 0);
}

TEST_F(CommandLine, TrtexecSavesAModelWithOpenSizes) {
  const Network network{.opset = 13,
                        .inputs = {{"x", DataType::Float32, {-1, -1}}},
                        .outputs = {{"y", DataType::Float32, {-1, -1}}},
                        .nodes = {{"Relu", "relu", {"x"}, {"y"}}}};
  write_file(at("open.onnx"), to_onnx(network));
  const Words flags{"--device=cpu", "--duration=0", "--warmUp=0"};
  const Outcome built = lobula({"trtexec", "--onnx=open.onnx", "--saveEngine=a", flags[0], flags[1], flags[2]});
  expect_words(built.err, {"untuned", "runs at 1x1"});
  const Outcome loaded = lobula({"trtexec", "--loadEngine=a", "--optShapes=x:3x5", flags[0], flags[1], flags[2]});
  expect_words(loaded.out, {"dimensions 3x5", "PASSED"});
}

TEST_F(CommandLine, TrtexecFailsAsScriptsExpect) {
  const auto expect_failure = [&](const std::string& flag, int status, const Words& words) {
    const Outcome outcome = lobula({"trtexec", "--onnx=colours.onnx", "--device=cpu", flag});
    EXPECT_EQ(outcome.status, status) << flag;
    expect_words(outcome.out, {"&&&& FAILED"});
    expect_words(outcome.err, words);
  };
  expect_failure("--useDLACore=1", 2, {"[E] DLA is not supported"});
  expect_failure("--fp61", 2, {"--fp61"});
  expect_failure("--duration=soon", 2, {"--duration", "'soon'"});
  expect_failure("--saveEngine", 2, {"needs a value"});
  expect_failure("--loadEngine=a", 2, {"one model"});
  expect_failure("--shapes=input:1x3x32x64", 1, {"no input 'input'", "'images'"});
  expect_failure("--shapes=images:1x3x64x64", 1, {"1x3x32x64"});
  expect_failure("--loadInputs=images:red.png", 1, {"red.png", "24576"});
  const Outcome bare = lobula({"trtexec", "--deploy=" + fs::absolute("tests/peers/assorted.prototxt").string()});
  expect_words(bare.err, {"no assorted.caffemodel", "with --model"});
}

TEST_F(CommandLine, RunPrintsObjectsAndSavesADrawing) {
  const Outcome outcome = on_cpu({"run", "colours.onnx", "red.png", "red.png", "--out", "new/folder"});
  const std::string one = "red.png: 128x64, 1 object\n  red              1.000  [28.0, 12.0, 52.0, 36.0]\n";
  EXPECT_EQ(outcome.out, one + one);
  expect_words(outcome.err, {"Running on cpu", "fp32", "new/folder", "Loading took", "first picture", "each later"});
  EXPECT_EQ(read_picture(at("new/folder/red.png")).width(), 128);
  EXPECT_NE(content(at("new/folder/red.png")), content(at("red.png")));
}

TEST_F(CommandLine, RunWritesOpenPosesJson) {
  // A neck between two shoulders, in the second of four rows.
  Tensor maps(DataType::Float32, {1, 57, 4, 8});
  const auto row = [&](int channel) { return maps.values<float>().subspan(channel * 32 + 8, 8); };
  row(1)[3] = row(2)[1] = row(5)[5] = 1;
  std::ranges::fill(row(19 + 12), -1);
  std::ranges::fill(row(19 + 20), 1);
  write_file(at("pose.onnx"), to_onnx(constant_network({{"net_output", maps}})));
  on_cpu({"run", "pose.onnx", "red.png", "--head", "openpose", "--openpose-json", "people"});

  Json file = Json::parse(content(at("people/red_keypoints.json")));
  const std::vector<float> points = std::exchange(file["people"].at(0)["pose_keypoints_2d"], Json());
  EXPECT_EQ(file, Json::parse(R"({"version": 1.3, "people": [{"person_id": [-1], "pose_keypoints_2d": null,
    "face_keypoints_2d": [], "hand_left_keypoints_2d": [], "hand_right_keypoints_2d": [], "pose_keypoints_3d": [],
    "face_keypoints_3d": [], "hand_left_keypoints_3d": [], "hand_right_keypoints_3d": []}]})"));
  ASSERT_EQ(points.size(), 18 * 3);
  EXPECT_EQ(std::ranges::count(points, 0), 15 * 3);
  EXPECT_NEAR(points[3], 56, 1.5);
  EXPECT_NEAR(points[4], 24, 1.5);
  EXPECT_NEAR(points[5], 1, 0.05);
  expect_words(on_cpu({"run", "colours.onnx", "red.png", "--openpose-json", "people"}, 1).err, {"no keypoints"});
}

TEST_F(CommandLine, RunPrintsJson) {
  EXPECT_EQ(Json::parse(on_cpu({"run", "colours.onnx", "./red.png", "--json"}).out), Json::parse(R"({
    "image": "red.png", "path": "./red.png", "width": 128, "height": 64, "truncated": false,
    "results": [{"class_id": 0, "name": "red", "score": 1, "box": [28, 12, 52, 36]}]})"));
  EXPECT_EQ(Json::parse(on_cpu({"run", "colours.onnx", "red.png", "--json", "--conf", "1"}).out)["results"],
            Json::array());

  const std::string awkward = "a \"b\"\n{}\xff.png";
  fs::copy(at("red.png"), at(awkward));
  EXPECT_EQ(Json::parse(on_cpu({"run", "colours.onnx", awkward, "--json"}).out)["image"], "a \"b\"\n{}\uFFFD.png");
}

TEST_F(CommandLine, ADescriptionMakesAMapWhichIsPrintedAndSaved) {
  const Network bare{.opset = 13,
                     .inputs = {{"x", DataType::Float32, {1, 3, 64, 128}}},
                     .outputs = {{"y", DataType::Float32, {1, 3, 64, 128}}},
                     .nodes = {{"Relu", "", {"x"}, {"y"}}}};
  write_file(at("bare.onnx"), to_onnx(bare));
  write_picture(at("blue.png"), one_object(1, 2));
  expect_refusal({"run", "bare.onnx", "blue.png"}, 1, {"--head semantic"});
  expect_words(on_cpu({"inspect", "bare.onnx"}).out, {"# head: semantic"});
  write_file(at("map.yaml"), on_cpu({"inspect", "bare.onnx", "--head", "semantic", "--yaml"}).out);

  const Json json = Json::parse(on_cpu({"run", "map.yaml", "blue.png", "--json", "--tile", "--out", "out"}).out);
  EXPECT_EQ(json["results"].at(1)["class_id"], 2);
  EXPECT_EQ(json["results"].at(1)["mask_area"], 256);
  EXPECT_EQ(json["results"].at(1)["mask_rle"]["size"], Json::parse("[64, 128]"));
  const Picture classes(read_picture(at("out/blue-classes.png")), PixelFormat::Grey);
  EXPECT_EQ(classes.row(16)[15], 0);
  EXPECT_EQ(classes.row(16)[16], 2);
  expect_words(on_cpu({"run", "map.yaml", "blue.png"}).out, {"96.9%", "3.1%"});
}

TEST_F(CommandLine, AutoSaysWhyItTookItsDevice) {
  const Outcome outcome = lobula({"run", "colours.onnx", "red.png"});
  EXPECT_EQ(outcome.status, 0);
  expect_words(outcome.err, {"Running on", "because", "GPU"});
  const std::string problem = survey_machine().driver_problem;
  if (problem.empty()) return;
  expect_words(outcome.err, {"see `lobula doctor`\n"});
  const std::string advice = problem.substr(problem.size() / 2);
  EXPECT_EQ(outcome.err.find(advice), std::string::npos);
  const std::string report = lobula({"doctor"}).out;
  expect_words(report, {problem});
  EXPECT_EQ(report.find(advice), report.rfind(advice));
}

TEST_F(CommandLine, AWrongNumberOfLabelsNamesTheirFile) {
  write_file(at("two.txt"), "cat\ndog\n");
  write_file(at("model.yaml"), "model: colours.onnx\nlabels: two.txt\n");
  expect_refusal({"run", "colours.onnx", "red.png", "--labels", "two.txt"}, 1, {"3 classes", "two.txt has 2 labels"});
  expect_refusal({"run", "model.yaml", "red.png"}, 1, {"3 classes", "two.txt has 2 labels"});
  write_file(at("three.txt"), "cat\ndog\nowl\n");
  on_cpu({"build", "colours.onnx", "--labels", "three.txt", "-o", "a.lobula"});
  EXPECT_EQ(content(at("a.lobula")).find("three.txt"), std::string::npos);
}

TEST_F(CommandLine, AFolderNamedAsAFileIsRefusedUnlessItExists) {
  expect_refusal({"run", "colours.onnx", "red.png", "--out", "result.JPG"}, 2, {"takes a folder", "--out result\n"});
  expect_refusal({"run", "colours.onnx", "red.png", "--openpose-json", "a.json"}, 2,
                 {"--openpose-json takes a folder"});
  EXPECT_FALSE(fs::exists(at("result.JPG")));
  fs::create_directory(at("result.JPG"));
  on_cpu({"run", "colours.onnx", "red.png", "--out", "result.JPG"});
  EXPECT_TRUE(fs::exists(at("result.JPG/red.png")));
}

TEST_F(CommandLine, AFolderGoesOnPastAnUnreadableFile) {
  for (int i = 0; i < 7; ++i) write_picture(at("in/" + std::to_string(i) + ".png"), one_object(1, i % 3));
  write_file(at("in/3-broken.jpg"), "not a picture");
  write_file(at("in/notes.txt"), "not a picture either");
  const Outcome outcome = on_cpu({"run", "colours.onnx", "in", "absent.png", "--json", "--batch", "4"}, 1);
  expect_words(outcome.err, {"3-broken.jpg", "absent.png", "passing over 1 item", "2 files could not"});
  const std::vector<Json> lines = outcome.json_lines();
  ASSERT_EQ(lines.size(), 7);
  for (int i = 0; i < 7; ++i) {
    EXPECT_EQ(lines[i]["image"], std::to_string(i) + ".png");
    EXPECT_EQ(lines[i]["results"].at(0)["class_id"], i % 3);
  }
}

TEST_F(CommandLine, DrawingsOverwriteNoInputAndNoOtherDrawing) {
  write_picture(at("a/x.png"), one_object(1, 0));
  write_picture(at("b/x.png"), Picture(50, 40));
  write_picture(at("a/x-2.png"), Picture(30, 20));
  fs::create_directory_symlink(at("a"), at("link"));
  const std::string before = content(at("a/x.png"));
  on_cpu({"run", "colours.onnx", "a", "b", "--out", "link"});
  EXPECT_EQ(content(at("a/x.png")), before);
  EXPECT_EQ(read_picture(at("a/x-2.png")).width(), 30);
  EXPECT_EQ(read_picture(at("a/x-2-2.png")).width(), 30);
  EXPECT_EQ(read_picture(at("a/x-3.png")).width(), 128);
  EXPECT_EQ(read_picture(at("a/x-4.png")).width(), 50);
}

TEST_F(CommandLine, TensorsGoInAndComeOutUnderSafeNames) {
  const Network network{.opset = 13,
                        .inputs = {{"x", DataType::Float32, {1, 2}}},
                        .outputs = {{"../a/b:0", DataType::Float32, {1, 2}}, {"../a/b/0", DataType::Float32, {1, 2}}},
                        .nodes = {{"Neg", "", {"x"}, {"../a/b:0"}}, {"Relu", "", {"x"}, {"../a/b/0"}}}};
  write_file(at("bare.onnx"), to_onnx(network));
  write_npy(at("x.npy"), Tensor::from<double>({2, 2}, {1, -2, 3, -4}));
  const Outcome outcome = on_cpu({"run", "bare.onnx", "--tensor", "x=x.npy", "--out", "out"});
  expect_words(outcome.out, {"../a/b:0: float32 2x2 in out/_._a_b_0.npy"});
  const Tensor negated = read_npy(at("out/_._a_b_0.npy"));
  const Tensor rectified = read_npy(at("out/_._a_b_0-2.npy"));
  EXPECT_TRUE(std::ranges::equal(negated.values<float>(), std::array{-1, 2, -3, 4}));
  EXPECT_TRUE(std::ranges::equal(rectified.values<float>(), std::array{1, 0, 3, 0}));

  expect_refusal({"run", "bare.onnx", "--tensor", "y=x.npy", "--out", "out"}, 1, {"no input 'y'", "'x'"});
  expect_refusal({"run", "bare.onnx", "red.png"}, 1, {"bare.onnx", "--tensor"});
  EXPECT_EQ(Json::parse(on_cpu({"inspect", "bare.onnx", "--json"}).out)["head"], nullptr);
  expect_words(on_cpu({"bench", "bare.onnx", "--seconds", "0.01"}).out, {"bare network", "median", "images/s"});
}

TEST_F(CommandLine, BenchSaysWhatItTimed) {
  const Json json = Json::parse(on_cpu({"bench", "colours.onnx", "red.png", "--scope", "host", "--batch", "3",
                                        "--seconds", "0.01", "--profile", "--json"})
                                    .out);
  EXPECT_EQ(json["device"], "cpu");
  EXPECT_EQ(json["precision"], "fp32");
  EXPECT_EQ(json["batch"], 3);
  expect_words(json["includes"], {"1x3x32x64", "128x64", "NMS", "host memory"});
  EXPECT_GE(json["p99_ms"], json["median_ms"]);
  EXPECT_GT(json["images_per_s"], 0);
  EXPECT_EQ(json["profile"].at(0)["name"], "preprocess");
}

TEST_F(CommandLine, InspectAndDoctorDescribe) {
  expect_words(on_cpu({"inspect", "colours.onnx"}).out, {"yolov8", "red, green, blue", "1x7x32", "1 AveragePool"});
  const Json json = Json::parse(on_cpu({"inspect", "colours.onnx", "--json"}).out);
  EXPECT_EQ(json["size"], Json::parse(R"({"width": 64, "height": 32})"));
  EXPECT_EQ(json["head"]["candidates"], 32);
  EXPECT_EQ(json["head"]["iou"], 0.7);
  EXPECT_EQ(json["inputs"], Json::parse(R"([{"name": "images", "type": "float32", "shape": [1, 3, 32, 64]}])"));

  const Outcome doctor = lobula({"doctor"});
  EXPECT_EQ(doctor.status, 0);
  expect_words(doctor.out, {"processor", "driver", "NVRTC", "--device auto"});
  EXPECT_EQ(lobula({"--version"}).out, "lobula " + std::string(version()) + "\n");
  expect_words(lobula({"run", "--help"}).out, {"--conf", "--tile", "yolov8-pose"});
}

TEST_F(CommandLine, ValuesMayBeInUpperCase) {
  const Outcome outcome = lobula({"run", "colours.onnx", "red.png", "--device", "CPU", "--precision", "FP32", "--head",
                                  "YOLOv8", "--size", "64X32", "--pad", "Full"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, on_cpu({"run", "colours.onnx", "red.png"}).out);
}

TEST_F(CommandLine, WrongUsageExitsWith2) {
  expect_refusal({}, 2, {"run", "bench"});
  expect_refusal({"walk"}, 2, {"no command 'walk'", "--help"});
  expect_refusal({"run", "net.cfg", "best.weights", "red.png"}, 2, {"--weights best.weights"});
  expect_refusal({"run", "colours.onnx", "x.npy"}, 2, {"--tensor NAME=x.npy"});
  expect_refusal({"run", "colours.onnx"}, 2, {"picture", "lobula run --help"});
  expect_refusal({"run", "colours.onnx", "--tensor", "x=x.npy"}, 2, {"--out"});
  expect_refusal({"run", "colours.onnx", "--tensor", "x.npy", "--out", "o"}, 2, {"NAME=FILE.npy"});
  expect_refusal({"inspect", "colours.onnx", "--precision", "int8"}, 2, {"--precision has no effect", "lobula build"});
  expect_refusal({"inspect", "colours.onnx", "--calibrate", "."}, 2, {"--calibrate has no effect"});
  expect_refusal({"bench", "colours.onnx", "red.png"}, 2, {"--scope pixels"});
  expect_refusal({"bench", "colours.onnx", "--seconds", "0"}, 2, {"above 0"});
  for (const auto& [flag, value, word] : std::vector<std::array<std::string, 3>>{{"--conf", "25", "0 to 1"},
                                                                                 {"--iou", "nan", "0 to 1"},
                                                                                 {"--batch", "0", "1 to 1024"},
                                                                                 {"--out", "", "--out is empty"},
                                                                                 {"--threads", "-1", "threads"},
                                                                                 {"--device", "gpu", "cuda:N"},
                                                                                 {"--precision", "int4", "fp16"},
                                                                                 {"--size", "640x", "WIDTHxHEIGHT"},
                                                                                 {"--tile-overlap", "1", "overlap"},
                                                                                 {"--pad", "some", "minimal"},
                                                                                 {"--head", "sdd", "yolov5, "}})
    expect_refusal({"run", "colours.onnx", "red.png", flag, value}, 2, {word});
}

TEST_F(CommandLine, FailuresExitWith1AndNameTheCause) {
  Network strange = colour_detector();
  strange.nodes[1].type = "Frobnicate";
  write_file(at("strange.onnx"), to_onnx(strange));
  write_file(at("cut.onnx"), content(at("colours.onnx")).substr(0, 300));
  fs::create_directory(at("empty"));
  expect_refusal({"run", "absent.onnx", "red.png"}, 1, {"absent.onnx"});
  expect_refusal({"run", "cut.onnx", "red.png"}, 1, {"cut.onnx"});
  expect_refusal({"run", "red.png", "colours.onnx"}, 1, {"red.png"});
  expect_refusal({"run", "strange.onnx", "red.png"}, 1, {"strange.onnx", "score", "Frobnicate"});
  expect_refusal({"run", "colours.onnx", "empty"}, 1, {"empty", "no .jpg"});
  expect_refusal({"run", "colours.onnx", "red.png", "--out", "cut.onnx"}, 1, {"cannot be made", "--out"});
  expect_refusal({"run", "colours.onnx", "red.png", "--head", "yolov5"}, 1, {"yolov5", "1x7x32"});
  expect_refusal({"run", "colours.onnx", "red.png", "--size", "96"}, 1, {"fixed size of 64x32"});
  expect_refusal({"run", "colours.onnx", "red.png", "--device", "cuda:4096"}, 1, {"lobula: "});
}

}  // namespace
}  // namespace lobula::test
