#include "stream/config/config.h"

#include <cstdlib>
#include <fstream>

#include "stream/analytics/analytics.h"
#include "stream/analytics/load_model.h"
#include "support/detectors.h"
#include "support/files.h"
#include "support/onnx_writer.h"

namespace lobula::stream {
namespace {

namespace fs = std::filesystem;
using test::expect_error;
using Texts = std::vector<std::string>;

class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

/// The same text as editors save it. Its only letter outside ASCII may be é.
Texts as_people_save(const std::string& text) {
  const std::string latin = replaced(text, "é", "\xe9");
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char letter : replaced(latin, "\n", "\r\n")) {
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  return {text,
          "\xef\xbb\xbf" + replaced(text, "\n", "\r\n"),
          replaced(text, "\n", "\r"),
          "\n\n# Café\n" + replaced(text, "\n", " \t\n\n\t\n  \n"),
          text.substr(0, text.size() - 1),
          latin,
          little,
          big};
}

std::string all_notes(const Config& config) {
  std::string text;
  for (const std::string& note : config.notes) text += note + '\n';
  return text;
}

void expect_notes(const Config& config, const Texts& named, const Texts& not_named = {}) {
  const std::string notes = all_notes(config);
  for (const std::string& word : named) EXPECT_TRUE(notes.find(word) != std::string::npos) << word << '\n' << notes;
  for (const std::string& word : not_named) EXPECT_TRUE(notes.find(word) == std::string::npos) << word << '\n' << notes;
}

class StreamConfig : public testing::Test {
 protected:
  fs::path save(const std::string& name, const std::string& text) const {
    std::ofstream(folder / name, std::ios::binary) << text;
    return folder / name;
  }

  Config read(const std::string& text, const ConfigOverrides& overrides = {}) const {
    return read_config(save("site.conf", text), overrides);
  }

  void expect_refused(const std::string& text, std::initializer_list<std::string> words) const {
    expect_error<InputError>([&] { read(text); }, words);
  }

  void save_model() const { save("colours.onnx", test::to_onnx(test::colour_detector())); }

  test::ScratchFolder folder;
};

TEST_F(StreamConfig, YamlIsTheSameHoweverItIsSaved) {
  const Variable password("CAMERA_PASSWORD", "a#b: c");
  for (const std::string& text : as_people_save(R"(model: {file: café.onnx, conf: 0.4, size: 640x384}
sources:
  - walk.mp4
  - name: door
    address: rtsp://admin:${CAMERA_PASSWORD}@camera/1  # The hall's
    Transport: TCP
    zones:
      - {name: Café, polygon: [[0, 0], [9, 0], [9, 9.5]], max-dwell: 30, classes: person}
    lines:
      - ends: [[1, 2], [3, 4]]
        direction: up
votes: {yes: helmet, no: [head, 2]}
video: {blur: [face], codec: H265}
rtsp:
clips: {folder: clips, quota: 1.5 GB}
mqtt: {host: broker, ca_file: /ca.pem}
)")) {
    SCOPED_TRACE(text);
    ASSERT_TRUE(is_config_file(save("site.conf", text)));
    const Settings settings = read(text).settings;
    EXPECT_EQ(settings.model.source, folder / "café.onnx");
    EXPECT_EQ(settings.model.run.conf, 0.4F);
    EXPECT_EQ(settings.model.options.size, (Size{640, 384}));
    EXPECT_EQ(settings.sources.at(0).address, folder / "walk.mp4");
    EXPECT_EQ(settings.sources[0].name, "0");
    const SourceSettings& door = settings.sources.at(1);
    EXPECT_EQ(door.address, "rtsp://admin:a#b: c@camera/1");
    EXPECT_EQ(door.transport, Transport::Tcp);
    EXPECT_EQ(door.zones.at(0).name, "Café");
    EXPECT_EQ(door.zones[0].polygon.at(2), (Point{9, 9.5}));
    EXPECT_EQ(door.zones[0].max_dwell, 30);
    EXPECT_EQ(door.zones[0].classes, Texts{"person"});
    EXPECT_EQ(door.lines.at(0).direction, (Point{0, -1}));
    EXPECT_EQ(settings.votes.value().no, (Texts{"head", "2"}));
    EXPECT_EQ(settings.video.blur_classes, Texts{"face"});
    EXPECT_EQ(settings.video.codec, Codec::H265);
    EXPECT_EQ(settings.rtsp.value().port, 8554);
    EXPECT_EQ(settings.clips.value().quota, 1'500'000'000);
    EXPECT_EQ(settings.mqtt.value().port, 8883);
    EXPECT_EQ(settings.host, "127.0.0.1");
  }
}

TEST_F(StreamConfig, AWrongKeyGetsItsLineAndTheNearestRightOne) {
  expect_refused("model: m.onnx\n\n# Cameras\nsorces: [a.mp4]\n", {"site.conf, line 4", "'sorces'", "is 'sources'"});
  expect_refused("model: m.onnx\r\nsources:\r\n- a.mp4\r\n- adress: b.mp4\r\n", {"line 4", "is 'address'"});
  expect_refused("model:\n  file: m.onnx\n  confidence: 0.3\n", {"line 3", "is 'conf'"});
  expect_refused("model: m\nsources:\n- address: a\n  zones:\n  - polygon: []\n    dwell: 3\n",
                 {"line 6", "is 'max_dwell'"});
  expect_refused("model: m\nmqtt:\n  host: a\n  username: b\n", {"line 4", "is 'user'"});
}

TEST_F(StreamConfig, AWrongValueGetsItsLineAndWhatToGive) {
  expect_refused("model:\n  conf: 25\n", {"line 2", "'conf'", "'25'", "from 0 to 1"});
  expect_refused("model:\n  conf: 0,5\n", {"line 2", "'0,5'"});
  expect_refused("model: m\nskip: 1.5\n", {"line 2", "whole number"});
  expect_refused("model: m\nskip: nan\n", {"line 2", "a number"});
  expect_refused("model: m\nskip: 1\nSkip: 2\n", {"line 3", "twice"});
  expect_refused("model: m\nvideo: {codec: vp9}\n", {"line 2", "h264, h265, mpeg4"});
  expect_refused("model: m\nvideo: true\n", {"line 2", "keys under it"});
  expect_refused("model: m\nclips: {folder: c, quota: 500}\n", {"line 2", "500MB"});
  expect_refused("model: m\ntoken:\n", {"line 2", "empty"});
  expect_refused("model: m\ntoken: ${LOBULA_NO_SUCH}\n", {"line 2", "LOBULA_NO_SUCH is not set"});
  expect_refused("model: m\nsources:\n- {name: a, address: x}\n- {name: a, address: y}\n", {"line 4", "taken"});
  expect_refused("model: m\nsources:\n- {name: ../a, address: x}\n", {"line 3", "only A to Z"});
  expect_refused("model: m\nsources: [ftp://camera/a]\n", {"line 2", "ftp://"});
  expect_refused("model: m\nsources:\n\t- a\n", {"line 3", "indent with spaces"});
  expect_refused("sources: [a.mp4]\n", {"names no model", "--model"});
  expect_refused("", {"site.conf", "model:"});
}

TEST_F(StreamConfig, NoMessageShowsAPassword) {
  for (const char* text : {"model: m\nskip: rtsp://a:hunter2@b/\n", "model: m\nsources:\n- rtsp://a:hunter2@b/:\n",
                           "model: m\nclips: {folder: a, quota: 'rtsp://a:hunter2@b/'}\n"}) {
    try {
      read(text);
      ADD_FAILURE() << text;
    } catch (const InputError& error) {
      EXPECT_EQ(std::string(error.what()).find("hunter2"), std::string::npos) << error.what();
    }
  }
}

TEST_F(StreamConfig, AliasesMergeAndAreBounded) {
  const Settings settings =
      read("model: m\nsources:\n- &a {address: a, fps: 5, retries: 3}\n- {fps: 7, <<: *a}\n").settings;
  EXPECT_EQ(settings.sources.at(1).fps, 7);
  EXPECT_EQ(settings.sources[1].retries, 3);
  std::string text = "k0: &k0 [x]\n";
  for (int i = 1; i < 12; ++i)
    text += replaced(replaced("kN: &kN [P, P, P, P, P, P, P, P]\n", "N", std::to_string(i)), "P",
                     "*k" + std::to_string(i - 1));
  expect_refused(text, {"aliases", "limit"});
  expect_refused("sources: &a [*a]\n", {"aliases", "limit"});
}

TEST_F(StreamConfig, TheCommandLineReplacesModelAndAddresses) {
  const Settings settings = read("model: m\nsources:\n- {name: door, address: a}\n", {"n.onnx", {"b", "c"}}).settings;
  EXPECT_EQ(settings.model.source, "n.onnx");
  ASSERT_EQ(settings.sources.size(), 2);
  EXPECT_EQ(settings.sources[0].name, "door");
  EXPECT_EQ(settings.sources[0].address, "b");
}

TEST_F(StreamConfig, ModelsAreNotConfigurations) {
  save_model();
  EXPECT_FALSE(is_config_file(folder / "colours.onnx"));
  EXPECT_FALSE(is_config_file(folder / "absent.yaml"));
  EXPECT_FALSE(is_config_file(folder.path()));
  EXPECT_FALSE(is_config_file(save("a.yaml", "model: m.onnx\nhead: ssd\nlabels: [a, b]\nconf: 0.6\n")));
  EXPECT_FALSE(is_config_file(save("a.cfg", "[net]\nbatch=1\n[convolutional]\nfilters=3\n")));
  EXPECT_FALSE(is_config_file(save("a.prototxt", "name: \"a\"\ninput: \"data\"\nlayer {\n  name: \"b\"\n}\n")));
  EXPECT_TRUE(is_config_file(save("b.yaml", "model: [\nsources:\n")));
}

constexpr const char* kNvinfer = R"([property]
gpu-id=0
net-scale-factor=0.0039215697906911373
model-color-format=1
onnx-file=colours.onnx
model-engine-file=colours.onnx_b1_gpu0_fp32.engine
labelfile-path=labels.txt
interval=2
gie-unique-id=1
cluster-mode=1
maintain-aspect-ratio=1
custom-lib-path=libparser.so
filter-out-class-ids=1;
batch-sise=2

[class-attrs-all]
pre-cluster-threshold=0.4 # Was 0.2
nms-iou-threshold=0.45
topk=20

[class-attrs-2]
pre-cluster-threshold=0.6
eps=0.2
)";

TEST_F(StreamConfig, NvinferIsTheSameHoweverItIsSaved) {
  save_model();
  const Texts labels = as_people_save("un\ndeux\ncafé\n");
  const Texts texts = as_people_save(kNvinfer);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    SCOPED_TRACE(i);
    save("labels.txt", labels[i]);
    ASSERT_TRUE(is_config_file(save("site.conf", texts[i])));
    const Config config = read(texts[i]);
    const Settings& settings = config.settings;
    EXPECT_EQ(settings.skip, 2);
    EXPECT_EQ(settings.model.run.conf, 0.4F);
    EXPECT_EQ(settings.model.run.iou, 0.45F);
    EXPECT_EQ(settings.filter.class_conf.at("2"), 0.6F);
    EXPECT_EQ(settings.filter.without, Texts{"1"});
    expect_notes(config, {"model-engine-file", "custom-lib-path", "cluster-mode", "topk", "eps", "is it 'batch-size'?"},
                 {"onnx-file", "interval", "threshold", "gpu-id"});

    // The network takes BGR, so its first class is now the picture's blue. The picture lies at the top left.
    Picture picture(64, 64);
    test::paint(picture, 16, 16, {16, 16}, {255, 0, 0});
    const Result result = load_model(settings.model, {.device = "cpu"}).run(picture);
    ASSERT_EQ(result.detections.size(), 1);
    EXPECT_EQ(result.detections[0].name, "café");
    EXPECT_NEAR(result.detections[0].score, 1, 1e-3);
    EXPECT_EQ(result.detections[0].box, (std::array<float, 4>{12, 12, 36, 36}));
  }
}

TEST_F(StreamConfig, NvinferSaysWhatItCannotLoad) {
  expect_refused("[property]\ntlt-encoded-model=a.etlt\n", {"line 2", "only TensorRT", "--model"});
  expect_refused("[property]\n\nonnx-file=a.onnx\n", {"line 3", "no file", "a.onnx"});
  expect_refused("[property]\nonnx-file\n", {"line 2", "key=value"});
  save_model();
  const ModelSettings model = read("[property]\nonnx-file=colours.onnx\nnetwork-type=2\n").settings.model;
  expect_error<ModelError>([&] { load_model(model, {.device = "cpu"}); }, {"colours.onnx", "semantic"});
}

TEST_F(StreamConfig, DeepStreamAppBringsSourcesSinksAndRegions) {
  save_model();
  save("labels.txt", "a;b;c\n");
  save("first.txt", kNvinfer);
  save("second.txt", "[property]\nonnx-file=colours.onnx\nclassifier-threshold=0.5\nis-classifier=1\n");
  save("regions.txt", R"([property]
config-width=1920
config-height=1080
[overcrowding-stream-1]
enable=1
roi-Hall=0;0;9;0;9;9;
object-threshold=3
time-threshold=1500
[line-crossing-stream-0]
enable=1
line-crossing-Exit=5;0;5;9;1;2;3;4
class-id=0
extended=0
[direction-detection-stream-0]
enable=1
)");
  const Config config = read(R"([source0]
enable=1
type=3
uri=file://walk_%d.mp4
num-sources=2
[source1]
enable=0
unknown-but-off=1
[source2]
enable=1
type=4
uri=rtsp://camera/1
latency=100
select-rtp-protocol=4
[streammux]
width=1280
height=720
batched-push-timeout=40000
[primary-gie]
enable=1
interval=4
config-file=first.txt
bbox-border-color0=1;0;0;1
[secondary-gie0]
enable=1
operate-on-gie-id=1
operate-on-class-ids=0;2
config-file=second.txt
[tracker]
enable=1
ll-lib-file=libnvds_nvmultiobjecttracker.so
[nvds-analytics]
enable=1
config-file=regions.txt
[sink0]
enable=1
type=3
output-file=out.mp4
source-id=2
[sink1]
enable=1
type=4
rtsp-port=8555
[sink2]
enable=1
type=6
msg-broker-proto-lib=libnvds_kafka_proto.so
[tests]
file-loop=1
)");
  const Settings& settings = config.settings;
  ASSERT_EQ(settings.sources.size(), 3);
  EXPECT_EQ(settings.sources[1].address, folder / "walk_1.mp4");
  EXPECT_TRUE(settings.sources[1].loop);
  EXPECT_FALSE(settings.sources[2].loop);
  EXPECT_EQ(settings.sources[2].latency, 0.1);
  EXPECT_EQ(settings.sources[2].transport, Transport::Tcp);
  EXPECT_EQ(settings.skip, 4);
  EXPECT_TRUE(settings.tracking.enabled);
  EXPECT_EQ(settings.second_models.at(0).classes, (Texts{"0", "2"}));
  EXPECT_EQ(settings.second_models[0].model.run.conf, 0.5F);
  EXPECT_EQ(settings.video.class_colours.at(0), (Colour{255, 0, 0}));
  EXPECT_EQ(settings.recordings.at(0).source, "2");
  EXPECT_EQ(settings.rtsp.value().port, 8555);
  EXPECT_EQ(settings.rtsp->path, "/ds-test");
  EXPECT_FALSE(settings.mqtt);
  const LineSettings& line = settings.sources[0].lines.at(0);
  EXPECT_EQ(line.name, "Exit");
  EXPECT_EQ(line.direction, (Point{0, 9}));
  EXPECT_EQ(line.ends[1], (Point{3, 4}));
  EXPECT_FALSE(line.endless);
  EXPECT_EQ(settings.sources[1].space, (Size{1920, 1080}));
  EXPECT_EQ(settings.sources[1].zones.at(0).max_objects, 2);
  EXPECT_EQ(settings.sources[1].zones[0].crowded_for, 1.5);
  expect_notes(config,
               {"batched-push-timeout (line 18)", "ll-lib-file", "'sink2' is not honoured", "first.txt",
                "[direction-detection-stream-0] (line 14)"},
               {"unknown-but-off", "uri", "config-file"});
}

TEST_F(StreamConfig, DeepStreamAppInYamlReadsItsCsv) {
  save("sources.csv",
       "\xef\xbb\xbf"
       "enable,type,uri,cudadec-memtype\r\n\r\n0,2,a.mp4,0\r\n1, 4 ,rtsp://camera/1,0\r\n");
  const Config config =
      read("source:\n  csv-file-path: sources.csv\nsink0:\n  enable: 1\n  type: 1\n  type: 2\n", {"m.onnx"});
  ASSERT_EQ(config.settings.sources.size(), 1);
  EXPECT_EQ(config.settings.sources[0].address, "rtsp://camera/1");
  EXPECT_TRUE(config.settings.window);
  expect_notes(config, {"cudadec-memtype (line 4)"});
}

TEST_F(StreamConfig, DeepStreamAppTakesAListOfSources) {
  const Config config = read(
      "[tiled-display]\nenable=2\n[source-list]\nlist=rtsp://a/1;rtsp://b/1;\n[source-attr-all]\nlatency=50\n", {"m"});
  ASSERT_EQ(config.settings.sources.size(), 2);
  EXPECT_EQ(config.settings.sources[1].address, "rtsp://b/1");
  EXPECT_EQ(config.settings.sources[1].latency, 0.05);
  EXPECT_TRUE(config.settings.video.tiled);
}

constexpr const char* kMaskCam = R"([mqtt]
mqtt-broker-ip=0
mqtt-device-name=0
mqtt-device-description=Café #2
[maskcam]
statistics-period=15
default-input=v4l2:///dev/video0
[property]
model-engine-file=a.trt
)";

TEST_F(StreamConfig, MaskCamsVariablesComeBeforeItsFile) {
  const Variable broker("MQTT_BROKER_IP", "broker");
  expect_notes(read(kMaskCam, {"m.onnx"}), {"MQTT is off, as MQTT_DEVICE_NAME"});
  const Variable name("MQTT_DEVICE_NAME", "door");
  const Variable input("MASKCAM_INPUT", "rtsp://camera/1");
  const Variable period("MASKCAM_STATISTICS_PERIOD", "2");
  const Variable misspelt("MASKCAM_MIN_FACE", "2");
  for (const std::string& text : as_people_save(kMaskCam)) {
    const Config config = read(text, {"m.onnx"});
    EXPECT_EQ(config.settings.sources.at(0).address, "rtsp://camera/1");
    EXPECT_EQ(config.settings.mqtt.value().device, "door");
    EXPECT_EQ(config.settings.mqtt->description, "Café #2");
    EXPECT_EQ(config.settings.maskcam.value().statistics_period, 2);
    expect_notes(config, {"MASKCAM_MIN_FACE is not honoured; the nearest is MASKCAM_MIN_FACE_SIZE"});
  }
  const Variable wrong("MASKCAM_VOTING_THRESHOLD", "high");
  expect_error<InputError>([&] { read(kMaskCam, {"m.onnx"}); }, {"environment", "MASKCAM_VOTING_THRESHOLD", "'high'"});
}

TEST_F(StreamConfig, MaskCamRecordsAFileAndReportsOfACamera) {
  const Variable broker("MQTT_BROKER_IP", "broker");
  const Variable name("MQTT_DEVICE_NAME", "door");
  const Variable quota("MASKCAM_FILESERVER_QUOTA", "2 GiB");
  for (const std::string address : {"walk.mp4", "https://videos.example/walk.mp4?size=large"}) {
    const Config file = read(kMaskCam, {"m.onnx", {address}});
    EXPECT_EQ(file.settings.recordings.at(0).file, "output_walk.mp4");
    EXPECT_FALSE(file.settings.mqtt);
    expect_notes(file, {"nothing is reported of a video file"});

    const Settings camera = read(kMaskCam, {"m.onnx", {address}, true}).settings;
    EXPECT_TRUE(camera.recordings.empty() && camera.mqtt && camera.maskcam && camera.rtsp);
    EXPECT_EQ(camera.chunks.value().quota, std::uintmax_t{2} << 30);
  }
}

TEST(StreamMaskCam, ItsOwnFileIsReadUnchanged) {
  LOBULA_NEEDS_ZOO();
  const fs::path path = test::zoo() / "configs/maskcam_config.txt";
  ASSERT_TRUE(is_config_file(path));
  expect_error<InputError>([&] { read_config(path); }, {"maskcam_y4t_1024_608_fp16.trt", "--model"});

  const Config config = read_config(path, {"m.onnx"});
  const Settings& live = config.settings;
  EXPECT_EQ(live.sources.at(0).address, "v4l2:///dev/video0");
  EXPECT_EQ(live.sources[0].fps, 30);
  EXPECT_EQ(live.skip, 2);
  EXPECT_EQ(live.model.run.conf, 0.4F);
  EXPECT_EQ(live.model.run.iou, 0.2F);
  EXPECT_EQ(live.video.size, (Size{1024, 576}));
  EXPECT_EQ(live.rtsp.value().path, "/maskcam");
  EXPECT_EQ(live.chunks.value().duration, 35);
  EXPECT_EQ(live.chunks->folder, "/tmp/saved_videos");
  EXPECT_EQ(live.maskcam.value().alert_no_mask_fraction, 0.25);
  EXPECT_EQ(live.restart_every, 86400);
  EXPECT_FALSE(live.mqtt);
  expect_notes(config, {"udp-port-streaming", "custom-lib-path"}, {"fileserver", "alert", "threshold", "mqtt"});

  const Settings file = read_config(path, {"m.onnx", {"file:///videos/walk.mp4"}}).settings;
  EXPECT_EQ(file.recordings.at(0).file, "output_walk.mp4");
  EXPECT_EQ(file.skip, 0);
  EXPECT_FALSE(file.rtsp || file.chunks || file.maskcam);
}

TEST_F(StreamConfig, MaskCamsNotVisibleCastsNoVote) {
  const Analytics analytics(read(kMaskCam, {"m.cfg"}).settings, {.head = HeadInfo{.classes = 4}});
  const std::unique_ptr<Analysis> analysis = analytics.for_source({});
  Texts captions;
  for (int number = 0; number < 9; ++number) {
    Frame frame{.time = number / 30.0, .picture = {.width = 1024, .height = 576}, .inferred = number % 3 == 0};
    for (int id = 0; id < 4 && frame.inferred; ++id)
      frame.result.detections.push_back({id, "", 0.8F, {100.0F * id, 0, 100.0F * id + 50, 50}});
    analysis->analyse(frame);
    captions.clear();
    for (const Object& object : frame.objects) captions.push_back(object.caption);
  }
  EXPECT_EQ(captions, (Texts{"1|mask(9)", "2|no mask(9)", "3|not visible(0)", "4|no mask(9)"}));
}

}  // namespace
}  // namespace lobula::stream
