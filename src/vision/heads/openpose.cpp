// OpenPose's bottom-up networks: a map for each part, one for the background, then two for each limb's field. The
// device finds the peaks and scores their links, and the host joins those into people.
#include <cmath>
#include <tuple>

#include "base/limits.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/detection.h"
#include "graph/ops/skeletons.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

using Limb = ops::Limbs::Limb;

constexpr int kFirstFootPart = 19;  // BODY_25's feet are its last parts.

constexpr std::array<Limb, 26> kBody25Limbs{
    {{1, 8, 0},    {1, 2, 14},   {1, 5, 22},   {2, 3, 16},   {3, 4, 18},   {5, 6, 24},   {6, 7, 26},
     {8, 9, 6},    {9, 10, 2},   {10, 11, 4},  {8, 12, 8},   {12, 13, 10}, {13, 14, 12}, {1, 0, 30},
     {0, 15, 32},  {15, 17, 36}, {0, 16, 34},  {16, 18, 38}, {2, 17, 20},  {5, 18, 28},  {14, 19, 40},
     {19, 20, 42}, {14, 21, 44}, {11, 22, 46}, {22, 23, 48}, {11, 24, 50}}};
constexpr std::array<Limb, 19> kCocoLimbs{{{1, 2, 12},
                                           {1, 5, 20},
                                           {2, 3, 14},
                                           {3, 4, 16},
                                           {5, 6, 22},
                                           {6, 7, 24},
                                           {1, 8, 0},
                                           {8, 9, 2},
                                           {9, 10, 4},
                                           {1, 11, 6},
                                           {11, 12, 8},
                                           {12, 13, 10},
                                           {1, 0, 28},
                                           {0, 14, 30},
                                           {14, 16, 34},
                                           {0, 15, 32},
                                           {15, 17, 36},
                                           {2, 16, 18},
                                           {5, 17, 26}}};

std::span<const Limb> limbs_of(std::int64_t parts) {
  return parts == 25 ? std::span<const Limb>(kBody25Limbs) : kCocoLimbs;
}

/// CMU's own networks have no such layers, and tf-pose-estimation's are built on them.
bool has_depthwise_backbone(const Value* value) {
  for (; value->producer != nullptr; value = value->producer->inputs.at(0))
    if (const auto* conv = value->producer->op.as<ops::Conv>(); conv != nullptr && conv->groups > 1) return true;
  return false;
}

template <bool kDepthwise>
std::optional<Layout> measure(const Evidence& evidence) {
  const Value* maps = evidence.outputs[0].value;
  for (const std::int64_t parts : {25, 18})
    if (evidence.outputs.size() == 1 && maps->type == DataType::Float32 &&
        Evidence::has_shape(maps, {evidence.batch, parts + 1 + 2 * std::ssize(limbs_of(parts)), -1, -1}) &&
        std::abs(maps->shape[2] * ops::kSkeletonZoom - evidence.size.height) < ops::kSkeletonZoom &&
        std::abs(maps->shape[3] * ops::kSkeletonZoom - evidence.size.width) < ops::kSkeletonZoom)
      return Layout{.candidates = limits::kPartPeaks,
                    .classes = 1,
                    .typical = true,
                    .certain = evidence.outputs[0].name == "net_output" && has_depthwise_backbone(maps) == kDepthwise,
                    .keypoints = parts,
                    .labels = {"person"}};
  return std::nullopt;
}

// The values of Decoded::own.
constexpr std::size_t kPeaks = 0;
constexpr std::size_t kCounts = 1;
constexpr std::size_t kLinks = 2;

Decoded decode(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  Value* maps = decoding.output(0);
  const std::int64_t n = maps->shape[0];
  const std::int64_t parts = decoding.layout.keypoints;
  const std::span<const Limb> limbs = limbs_of(parts);
  Value* cells = graph.add(ops::Peaks{}, {slice(graph, maps, 1, 0, parts)});
  Value* thresholds = expand(graph, graph.add_constant(Tensor::from<float>({2}, {0, 1})), {n * parts, 2});
  const Values best =
      graph.add_node(ops::Nms{.capacity = limits::kPartPeaks, .overlap = ops::Nms::Overlap::None}, {cells, thresholds});
  Value* peaks = reshape(graph, best[0], {n, parts, limits::kPartPeaks, best[0]->shape[2]});
  Value* links = graph.add(ops::Limbs{{limbs.begin(), limbs.end()}},
                           {slice(graph, maps, 1, parts + 1, 2 * std::ssize(limbs)), peaks});
  return {.own = {peaks, reshape(graph, best[1], {n, parts}), links}};
}

/// One picture's share of what the device found.
class Findings {
 public:
  explicit Findings(const Reading& reading)
      : parts(static_cast<int>(reading.outputs[kPeaks].shape()[1])),
        limbs(limbs_of(parts)),
        fields_(reading.outputs[kPeaks].shape()[3]),
        peaks_(&reading.outputs[kPeaks].values<float>()[reading.slot * parts * limits::kPartPeaks * fields_]),
        counts_(&reading.outputs[kCounts].values<std::int32_t>()[reading.slot * parts]),
        links_(&reading.outputs[kLinks]
                    .values<float>()[reading.slot * limbs.size() * limits::kPartPeaks * limits::kPartPeaks]) {}

  bool overflowed() const { return *std::max_element(counts_, counts_ + parts) > limits::kPartPeaks; }
  int count(int part) const { return std::min<int>(counts_[part], limits::kPartPeaks); }
  float x(int part, int peak) const { return row(part, peak)[0]; }
  float y(int part, int peak) const { return row(part, peak)[1]; }
  float height(int part, int peak) const { return row(part, peak)[4]; }
  float link(int limb, int from, int to) const {
    return links_[(limb * limits::kPartPeaks + from) * limits::kPartPeaks + to];
  }

  const int parts;
  const std::span<const Limb> limbs;

 private:
  const float* row(int part, int peak) const { return peaks_ + (part * limits::kPartPeaks + peak) * fields_; }

  std::int64_t fields_;
  const float* peaks_;
  const std::int32_t* counts_;
  const float* links_;
};

struct Link {
  float rank = 0;
  float score = 0;
  int limb = 0;
  int from = 0;  ///< Among the peaks of its part.
  int to = 0;
};

std::vector<Link> best_links_first(const Findings& found) {
  std::vector<Link> links;
  for (int limb = 0; const auto& [from, to, field] : found.limbs) {
    for (int a = 0; a < found.count(from); ++a)
      for (int b = 0; b < found.count(to); ++b)
        if (const float score = found.link(limb, a, b); score > 0)
          links.push_back({score + 0.1F * (found.height(from, a) + found.height(to, b)), score, limb, a, b});
    ++limb;
  }
  std::ranges::sort(links, std::greater{},
                    [](const Link& link) { return std::tuple(link.rank, link.score, link.limb, link.from, link.to); });
  return links;
}

struct Person {
  std::map<int, int> peaks;  ///< By part. Empty once merged into another.
  float total = 0;           ///< Of the peaks' heights and the links' scores.
};

std::vector<Person> assemble(const Findings& found) {
  std::vector<Person> people;
  std::vector<int> owners(found.parts * limits::kPartPeaks, -1);
  const auto owner = [&](int part, int peak) -> int& { return owners[part * limits::kPartPeaks + peak]; };
  const auto give = [&](int person, int part, int peak) {
    if (!people[person].peaks.emplace(part, peak).second) return false;
    owner(part, peak) = person;
    people[person].total += found.height(part, peak);
    return true;
  };
  const auto merge = [&](int into, int other) {
    const auto shared = [&](const auto& entry) { return people[into].peaks.contains(entry.first); };
    if (std::ranges::any_of(people[other].peaks, shared)) return false;
    for (const auto& [part, peak] : people[other].peaks) owner(part, peak) = into;
    people[into].peaks.merge(people[other].peaks);
    people[into].total += people[other].total;
    return true;
  };

  for (const Link& link : best_links_first(found)) {
    const Limb& limb = found.limbs[link.limb];
    if (owner(limb.from, link.from) < 0 && owner(limb.to, link.to) < 0) {
      people.emplace_back();
      give(static_cast<int>(people.size()) - 1, limb.from, link.from);
    }
    const int a = owner(limb.from, link.from);
    const int b = owner(limb.to, link.to);
    const bool joined = a < 0   ? give(b, limb.from, link.from)
                        : b < 0 ? give(a, limb.to, link.to)
                                : a == b || merge(std::min(a, b), std::max(a, b));
    if (joined) people[owner(limb.from, link.from)].total += link.score;
  }
  return people;
}

/// Feet are found on many things that are not people, so they count only where nobody is found without them.
bool is_credible(const Person& person, bool count_feet) {
  const auto feet = count_feet ? 0 : std::distance(person.peaks.lower_bound(kFirstFootPart), person.peaks.end());
  const auto parts = std::ssize(person.peaks) - feet;
  return parts >= (feet > 0 ? 5 : 3) && person.total >= 0.4F * static_cast<float>(parts);
}

Detection describe_person(const Person& person, const Findings& found, const Reading& reading) {
  const auto& [input, across, down] = reading.placement;
  Detection detection{.name = reading.description.labels.at(0),
                      .score = person.total / static_cast<float>(found.parts + found.limbs.size()),
                      .box = {INFINITY, INFINITY, 0, 0},
                      .keypoints = std::vector(found.parts, Keypoint{0, 0, 0})};
  auto& [left, top, right, bottom] = detection.box;
  for (const auto& [part, peak] : person.peaks) {
    const float x = across.to_picture(found.x(part, peak));
    const float y = down.to_picture(found.y(part, peak));
    detection.keypoints[part] = {x, y, found.height(part, peak)};
    detection.box = {std::min(left, across.clip(x)), std::min(top, down.clip(y)), std::max(right, across.clip(x)),
                     std::max(bottom, down.clip(y))};
  }
  return detection;
}

void read(const Reading& reading, Result& result) {
  const Findings found(reading);
  const std::vector<Person> people = assemble(found);
  const bool count_feet = std::ranges::none_of(people, [](const Person& one) { return is_credible(one, false); });
  std::vector<Detection>& detections = result.detections;
  for (const Person& person : people)
    if (is_credible(person, count_feet)) detections.push_back(describe_person(person, found, reading));
  std::erase_if(detections, [&](const Detection& one) { return one.score <= reading.conf; });
  std::ranges::stable_sort(detections, std::greater{}, &Detection::score);
  const std::size_t most = reading.description.head.value().max_detections;
  result.truncated = found.overflowed() || detections.size() > most;
  detections.resize(std::min(detections.size(), most));
}

/// OpenPose takes the multiple of 16 that suits the picture, up to 16:9. These are its widths for the usual shapes.
Size size_for(Size picture) {
  constexpr int kHeight = 368;
  const double wanted = 16 * std::round(1.0 * kHeight * picture.width / picture.height / 16);
  for (const int width : {272, 368, 496, 560})
    if (wanted <= width) return {width, kHeight};
  return {656, kHeight};
}

constexpr float kPer256 = 1.0F / 256;

constexpr Head head(std::string_view name, const Preprocessing& preprocessing, decltype(Head::measure) fits) {
  return {.name = name,
          .task = "pose",
          .outputs = "one output of N x 78 (BODY_25) or 57 (COCO) x H/8 x W/8",
          .preprocessing = preprocessing,
          .usual_size = {656, 368},
          .stride = 1,
          .measure = fits,
          .decode = decode,
          .size_for = size_for,
          .read = read,
          .own_outputs = 3};
}

constexpr std::array kHeads{
    head("openpose", {.bgr = true, .mean = {128, 128, 128}, .scale = {kPer256, kPer256, kPer256}, .centred = false},
         measure<false>),
    head("tf-pose", {.resize = Preprocessing::Resize::Stretch, .bgr = true}, measure<true>)};

}  // namespace

std::span<const Head> openpose_heads() { return kHeads; }

}  // namespace lobula
