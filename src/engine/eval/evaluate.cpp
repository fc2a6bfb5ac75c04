#include "lobula/evaluate.h"

#include <algorithm>
#include <cctype>
#include <future>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "base/parallel.h"
#include "engine/engine.h"
#include "engine/eval/scorer.h"
#include "vision/description/keys.h"
#include "vision/description/yaml.h"

namespace lobula {
namespace {

using namespace eval;
namespace fs = std::filesystem;

constexpr float kConf = 0.001F;
constexpr float kIou = 0.7F;
constexpr std::size_t kPicturesAtOnce = 16;
constexpr std::array kCocoSigmas{0.026, 0.025, 0.025, 0.035, 0.035, 0.079, 0.079, 0.072, 0.072,
                                 0.062, 0.062, 0.107, 0.107, 0.087, 0.087, 0.089, 0.089};

/// Scores by every measure, and reports those that both the labels and the results have shapes for.
class Tally {
 public:
  Tally(const Labels& labels, std::size_t keypoints, std::vector<double> sigmas)
      : labels_(labels), keypoints_(keypoints) {
    if (sigmas.empty() && keypoints == kCocoSigmas.size()) sigmas.assign(kCocoSigmas.begin(), kCocoSigmas.end());
    if (sigmas.empty() && keypoints > 0) sigmas.assign(keypoints, 1 / static_cast<double>(keypoints));
    if (sigmas.size() != keypoints)
      fail<InputError>("there are {} sigmas for {} keypoints; give one for each", sigmas.size(), keypoints);
    for (const Measure measure : {Measure::Boxes, Measure::Masks, Measure::Keypoints})
      scorers_.emplace_back(measure, labels.categories.size(), sigmas);
  }

  void add(const Labels::Picture& picture, const Objects& results) {
    for (const Objects* objects : {&picture.objects, &results})
      for (const Object& object : *objects)
        if (keypoints_ > 0 && !object.keypoints.empty() && object.keypoints.size() != 3 * keypoints_)
          fail<InputError>(
              "image {}: an object has {} keypoints, where the results have {}; use labels of the same skeleton",
              picture.id, object.keypoints.size() / 3, keypoints_);
    for (Scorer& scorer : scorers_) {
      const auto has_it = [&](const Object& object) { return has_shape(object, scorer.measure()); };
      if (std::ranges::any_of(picture.objects, has_it)) labelled_.insert(scorer.measure());
      if (std::ranges::any_of(results, has_it)) expect(scorer.measure());
      scorer.add_picture(picture.objects, results);
    }
    ++evaluation_.pictures;
    evaluation_.objects += picture.objects.size();
    evaluation_.results += results.size();
  }

  /// Makes the measure count even if nothing is found.
  void expect(Measure measure) { found_.insert(measure); }
  void note(std::string text) { evaluation_.notes.push_back(std::move(text)); }

  Evaluation finish() && {
    if (evaluation_.objects == 0) fail<InputError>("the labels hold no object, so there is nothing to score against");
    if (found_.empty()) expect(Measure::Boxes);
    for (const Scorer& scorer : scorers_) {
      if (!found_.contains(scorer.measure())) continue;
      if (labelled_.contains(scorer.measure())) {
        evaluation_.accuracies.push_back(scorer.summarise(labels_.categories));
      } else {
        note(fmt::format("The labels have no {}, so those are not scored.",
                         scorer.measure() == Measure::Masks ? "masks" : "keypoints"));
      }
    }
    if (evaluation_.accuracies.empty())
      fail<InputError>("the labels lack the masks or keypoints that the results have; give labels of the same task");
    return std::move(evaluation_);
  }

 private:
  const Labels& labels_;
  std::size_t keypoints_;
  std::vector<Scorer> scorers_;
  std::set<Measure> labelled_;
  std::set<Measure> found_;
  Evaluation evaluation_;
};

/// For each of the model's classes that the labels have, its place among their categories.
using Pairing = std::map<std::size_t, std::size_t>;

std::string plain(std::string name) {
  for (char& letter : name)
    letter = letter == '_' || letter == '-' ? ' ' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

Pairing in_order(std::size_t count) {
  Pairing pairing;
  for (std::size_t i = 0; i < count; ++i) pairing[i] = i;
  return pairing;
}

Pairing pair_classes(const Description& model, const Labels& labels, Tally& tally) {
  std::map<std::string, std::size_t> places;  // Of two with one name, the first is a parent that labelling tools add.
  for (std::size_t i = 0; i < labels.categories.size(); ++i) places[plain(labels.categories[i].name)] = i;
  Pairing named;
  for (std::size_t i = 0; i < model.labels.size(); ++i)
    if (const auto found = places.find(plain(model.labels[i])); found != places.end()) named[i] = found->second;

  // Lists of the same classes spell some of them differently, such as "motorbike" for "motorcycle".
  const auto classes = static_cast<std::size_t>(model.head.value().classes);
  if (classes == labels.categories.size() && named.size() < classes &&
      std::ranges::all_of(named, [](const auto& pair) { return pair.first == pair.second; })) {
    tally.note(fmt::format("The {} classes are paired with the categories in the order of their ids.", classes));
    return in_order(classes);
  }
  if (named.empty())
    fail<InputError>(
        "{}: none of its {} classes is named as one of the {} categories in the labels, such as '{}'; give --labels "
        "with the categories' names in the model's order",
        model.source, classes, labels.categories.size(), labels.categories[0].name);
  for (const auto& [number, place] : named) places.erase(plain(labels.categories[place].name));
  if (!places.empty())
    tally.note(fmt::format("No class of the model is named as {} of the categories, such as '{}'; those score 0.",
                           places.size(), labels.categories[places.begin()->second].name));
  return named;
}

/// Which of the model's keypoints stands for each of the labels'.
std::vector<std::size_t> keypoint_order(const HeadInfo& head, const EvalOptions& options) {
  if (head.name.starts_with("openpose") && !options.coco.empty()) {
    if (head.keypoints == 18) return {0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10};
    if (head.keypoints == 25) return {0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11};
  }
  std::vector<std::size_t> order;
  while (std::ssize(order) < head.keypoints) order.push_back(order.size());
  return order;
}

RunOptions thresholds_for(const HeadInfo& head, RunOptions options) {
  // These heads' thresholds steer a search, which a very low one floods.
  const bool searches = head.name.starts_with("openpose") || head.name == "mtcnn";
  options.conf = options.conf.value_or(searches ? head.conf : kConf);
  options.iou = options.iou.value_or(searches ? head.iou : kIou);
  return options;
}

const HeadInfo& require_objects(const Description& model) {
  if (!model.head) fail<ModelError>("{} cannot run on pictures: {}", model.source, model.why_no_head);
  if (model.task != "detect" && model.task != "segment" && model.task != "pose")
    fail<ModelError>("{}: its task is {}, and eval scores upright boxes, masks and keypoints; try `lobula verify`",
                     model.source, model.task);
  return *model.head;
}

void require_folder(const fs::path& folder) {
  if (std::error_code absent; !is_directory(folder, absent))
    fail<FileError>("{}: is not a folder; check the path", folder.string());
}

/// Before the long work. Labelling tools write their own folders into file_name, so the bare name is tried too.
void locate_pictures(const fs::path& folder, Labels& labels) {
  std::vector<std::string> missing;
  for (Labels::Picture& picture : labels.pictures) {
    const std::string bare = picture.file.substr(picture.file.find_last_of("/\\") + 1);
    std::error_code absent;
    if (is_regular_file(folder / picture.file, absent)) continue;
    if (!is_regular_file(folder / bare, absent)) missing.push_back(picture.file);
    picture.file = bare;
  }
  if (!missing.empty())
    fail<FileError>("{}: it lacks {} of the {} labelled pictures, such as '{}'; check --images", folder.string(),
                    missing.size(), labels.pictures.size(), missing[0]);
}

/// Decodes the pictures, and completes their labels.
std::vector<Picture> load(std::span<Labels::Picture> labelled, const Description& model, const EvalOptions& options) {
  std::vector<Picture> pictures(labelled.size());
  in_parallel(labelled.size(), [&](std::size_t i) {
    const fs::path path = options.images / labelled[i].file;
    pictures[i] = read_picture(path);
    const Size size{pictures[i].width(), pictures[i].height()};
    if (labelled[i].size != Size{} && labelled[i].size != size)
      fail<InputError>("{}: upright it is {}, but its labels are for {}; mend them, or its size or EXIF orientation",
                       path.string(), to_string(size), to_string(labelled[i].size));
    labelled[i].size = size;
    if (!options.yolo.empty()) labelled[i].objects = read_yolo_objects(options.yolo, labelled[i], model);
  });
  return pictures;
}

Object to_object(const Detection& found, std::span<const std::size_t> keypoint_order) {
  const auto [left, top, right, bottom] = found.box;
  const double width = double{right} - left;
  const double height = double{bottom} - top;
  Object object{.box = {{left, top, width, height}}, .area = width * height, .score = found.score};
  for (const std::size_t i : keypoint_order) {
    const Keypoint& point = found.keypoints.at(i);
    object.keypoints.insert(object.keypoints.end(), {point.x, point.y, point.score.value_or(1)});
  }
  return object;
}

/// A JSON array that is written as it grows, or nowhere.
class ResultsFile {
 public:
  explicit ResultsFile(const fs::path& path) {
    if (!path.empty()) file_.emplace(path);
  }

  bool is_wanted() const { return file_.has_value(); }
  void add(const std::string& member) { file_.value().write((count_++ == 0 ? "[\n" : ",\n") + member); }
  void commit() {
    if (!file_) return;
    file_->write(count_ == 0 ? "[]\n" : "\n]\n");
    file_->commit();
  }

 private:
  std::optional<AtomicFile> file_;
  std::size_t count_ = 0;
};

/// Of a Model or an Engine.
Evaluation run_and_score(const auto& model, const EvalOptions& options) {
  const Description& description = model.description();
  const HeadInfo& head = require_objects(description);
  if (options.images.empty()) fail<InputError>("give the folder of pictures with --images");
  require_folder(options.images);
  const bool is_coco = !options.coco.empty();
  if (!is_coco) require_folder(options.yolo);
  Labels labels =
      is_coco ? read_coco_labels(options.coco) : list_yolo_pictures(options.images, options.yolo, description);
  locate_pictures(options.images, labels);

  const std::vector<std::size_t> order = keypoint_order(head, options);
  const RunOptions run = thresholds_for(head, options.run);
  Tally tally(labels, order.size(), options.sigmas);
  tally.note(fmt::format("Results are those above a score of {}, after NMS at an IoU of {}.", run.conf.value(),
                         run.iou.value()));
  tally.expect(Measure::Boxes);
  if (description.task == "segment") tally.expect(Measure::Masks);
  if (!order.empty()) tally.expect(Measure::Keypoints);
  const Pairing pairing = is_coco ? pair_classes(description, labels, tally) : in_order(labels.categories.size());
  ResultsFile saved(options.save);

  const auto score = [&](const Labels::Picture& picture, const Result& result) {
    Objects objects;
    for (const Detection& found : result.detections) {
      if (!pairing.contains(found.class_id)) continue;
      Object& object = objects.emplace_back(to_object(found, order));
      object.category = pairing.at(found.class_id);
      const std::string counts = found.mask ? found.mask->coco_rle(result.width, result.height) : "";
      if (found.mask) object.mask = PixelSet::from_text(counts, picture.size);
      if (saved.is_wanted()) saved.add(coco_result(object, counts, picture, labels));
    }
    tally.add(picture, objects);
  };
  const std::size_t total = labels.pictures.size();
  const auto start_loading = [&](std::size_t first) {
    const std::span part = std::span(labels.pictures).subspan(first, std::min(kPicturesAtOnce, total - first));
    return std::async(std::launch::async, [&, part] { return load(part, description, options); });
  };
  std::future<std::vector<Picture>> next = start_loading(0);
  for (std::size_t done = 0; done < total;) {
    const std::vector<Picture> pictures = next.get();
    next = start_loading(done + pictures.size());
    for (const Result& result : model.run(std::vector<PictureView>(pictures.begin(), pictures.end()), run))
      score(labels.pictures[done++], result);
    if (options.progress) options.progress("evaluating", done, total);
  }
  Evaluation evaluation = std::move(tally).finish();
  evaluation.model = description.source;
  evaluation.device = model.device();
  saved.commit();
  return evaluation;
}

}  // namespace

void validate(const EvalOptions& options) {
  validate(options.run);
  if (options.coco.empty() == options.yolo.empty())
    fail<InputError>("give the labels in one way: --coco FILE.json, or --yolo FOLDER");
  for (const double sigma : options.sigmas)
    if (const bool valid = sigma > 0 && sigma <= 1; !valid)
      fail<InputError>("a keypoint's sigma must be above 0 and at most 1, not {}", sigma);
  if (std::error_code absent; equivalent(options.save, options.coco, absent))
    fail<InputError>("{}: holds the labels, which would be lost; save the results under another name",
                     options.save.string());
}

Evaluation evaluate(const Model& model, const EvalOptions& options) {
  validate(options);
  return run_and_score(model, options);
}

Evaluation evaluate_multi_label(const std::string& source, const ModelOptions& model, const EvalOptions& options) {
  validate(model);
  validate(options);
  Device device = open_device(model);
  Network network = load_network(source, model);
  network.metadata[kMultiLabelKey] = "True";
  Evaluation evaluation = run_and_score(Engine(std::move(network), std::move(device), model), options);
  evaluation.notes.emplace_back("Each class of a box counts, not only its best.");
  return evaluation;
}

Evaluation evaluate_results(const fs::path& results, const EvalOptions& options) {
  validate(options);
  if (options.coco.empty()) fail<InputError>("a file of results is scored against COCO labels; give --coco");
  const Labels labels = read_coco_labels(options.coco);
  const std::vector<Objects> found = read_coco_results(results, labels);
  std::size_t keypoints = 0;
  for (const Objects& objects : found)
    for (const Object& object : objects) keypoints = std::max(keypoints, object.keypoints.size() / 3);
  Tally tally(labels, keypoints, options.sigmas);
  for (std::size_t i = 0; i < found.size(); ++i) tally.add(labels.pictures[i], found[i]);
  return std::move(tally).finish();
}

}  // namespace lobula
