#include "graph/ops/letterbox.h"

#include <bit>
#include <cstring>

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tasks.h"

namespace lobula::cpu {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Index kRowsInTask = 16;
constexpr int kWordBytes = sizeof(std::uint32_t);

/// Reads one frame's source pixels, each as a word, for the columns of the resized picture.
class Source {
 public:
  Source(const ops::Letterbox& box, const ops::Frame& frame) : frame_(frame), resizing_(box.resizing(frame)) {
    const auto [lowest, highest] = std::ranges::minmax(frame.channel_offsets);
    const bool in_a_word = lowest >= 0 && highest < kWordBytes && frame.pixel_bytes > 0 && frame.chroma == 0;
    for (int c = 0; c < 3; ++c) shifts_.at(c) = 8 * (in_a_word ? frame.channel_offsets.at(c) : c);
    const Index row_bytes = Index{frame.width - 1} * frame.pixel_bytes + highest + 1;
    for (const ops::Resizing::Taps& column : resizing_.columns) {
      offsets_[0].push_back(column.first * frame.pixel_bytes);
      offsets_[1].push_back(column.second * frame.pixel_bytes);
      weights_.push_back(column.first_weight | column.second_weight << 16);
      if (in_a_word && offsets_[1].back() + kWordBytes <= row_bytes) ++whole_words_;
    }
    weights_.resize(weights_.size() + kOverread);
  }

  const ops::Frame& frame() const { return frame_; }
  const ops::Resizing& resizing() const { return resizing_; }
  const std::uint32_t* column_weights() const { return weights_.data(); }
  int shift(int colour) const { return shifts_.at(colour); }

  /// The left (0) or right (1) pixel of each column in a source row.
  void read(const Routines& routines, Index y, int side, std::uint32_t* words) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the table holds addresses as numbers, as a GPU needs them.
    const auto* row = reinterpret_cast<const std::uint8_t*>(frame_.pixels) + y * frame_.pitch;
    const std::span<const Index> offsets = offsets_.at(side);
    if (frame_.chroma != 0) {
      const auto* pairs =
          reinterpret_cast<const std::uint8_t*>(frame_.chroma) + (y + frame_.phase / 2) / 2 * frame_.pitch;
      const Index phase = frame_.phase % 2;
      for (Index x = 0; x < std::ssize(offsets); ++x) {
        const std::uint8_t* pair = pairs + ((offsets[x] + phase) & ~Index{1});
        words[x] = row[offsets[x]] | pair[0] << 8 | pair[1] << 16;
      }
      return routines.yuv_to_rgb(frame_.matrix, words, std::ssize(offsets));
    }
    const Index whole_words = whole_words_;
    for (Index x = 0; x < whole_words; ++x) std::memcpy(&words[x], row + offsets[x], kWordBytes);
    for (Index x = whole_words; x < std::ssize(offsets); ++x) {
      words[x] = 0;
      for (int c = 0; c < 3; ++c) words[x] |= std::uint32_t{row[offsets[x] + frame_.channel_offsets.at(c)]} << shift(c);
    }
  }

 private:
  ops::Frame frame_;
  ops::Resizing resizing_;
  std::array<int, 3> shifts_{};
  std::array<std::vector<Index>, 2> offsets_;
  std::vector<std::uint32_t> weights_;
  Index whole_words_ = 0;  ///< The columns whose pixels can be read as words without passing the end of the row.
};

class Letterbox final : public Kernel {
 public:
  Letterbox(const Step& step, const ops::Letterbox& box, Preparation& preparation)
      : box_(box),
        table_(step.inputs[0]),
        frames_(preparation.address(table_)),
        output_(preparation.address(step.outputs[0])),
        strides_(step.outputs[0].strides),
        room_(round_up(box.width, kMaxLanes)) {}

  void run(const Workspace& workspace) const override {
    std::vector<ops::Frame> frames(table_.shape[0]);
    copy_strided(table_.shape, 1, workspace.bytes(frames_), table_.strides, reinterpret_cast<std::byte*>(frames.data()),
                 dense_strides(table_.shape));
    for (Index picture = 0; picture < std::ssize(frames); ++picture) {
      const Source source(box_, frames[picture]);
      workspace.for_each(ceil_div(box_.height, kRowsInTask), [&](Index task, float* scratch) {
        for (Index y = task * kRowsInTask; y < std::min((task + 1) * kRowsInTask, box_.height); ++y)
          make_row(workspace.routines, source, y, workspace.floats(output_) + picture * strides_[0] + y * strides_[2],
                   scratch);
      });
    }
  }

  /// Three colours, and the four corners of each column.
  Index scratch_floats() const override { return 7 * room_; }

 private:
  void make_row(const Routines& routines, const Source& source, Index y, float* to, float* scratch) const {
    const Index row = y - source.frame().top;
    const bool inside = row >= 0 && row < std::ssize(source.resizing().rows);
    BilinearRow blend{.column_weights = source.column_weights()};
    if (inside) {
      const ops::Resizing::Taps& taps = source.resizing().rows[row];
      blend.row_weights = {taps.first_weight, taps.second_weight};
      for (int i = 0; i < 2; ++i) {
        auto* words = reinterpret_cast<std::uint32_t*>(scratch + (3 + 2 * i) * room_);
        blend.left.at(i) = words;
        blend.right.at(i) = words + room_;
        if (blend.row_weights.at(i) == 0) continue;
        for (int side = 0; side < 2; ++side)
          source.read(routines, i == 0 ? taps.first : taps.second, side, words + side * room_);
      }
    }
    for (int c = 0; c < 3; ++c) {
      blend.shift = source.shift(box_.bgr ? 2 - c : c);
      blend.mean = box_.mean.at(c);
      blend.scale = box_.scale.at(c);
      const float fill = (static_cast<float>(box_.fill) - blend.mean) * blend.scale;
      float* line = scratch + c * room_;
      routines.copy(1, box_.width, {&fill, 0, 0}, {line, room_});
      if (inside) routines.blend_row(blend, line + source.frame().left, std::ssize(source.resizing().columns));
    }
    routines.copy(3, box_.width, {scratch, room_}, {to, strides_[1], strides_[3]});
  }

  ops::Letterbox box_;
  View table_;
  Address frames_;
  Address output_;
  Strides strides_;
  Index room_;
};

}  // namespace

std::unique_ptr<Kernel> make_letterbox(const Step& step, Preparation& preparation) {
  const auto* box = step.op.as<ops::Letterbox>();
  return box != nullptr ? std::make_unique<Letterbox>(step, *box, preparation) : nullptr;
}

}  // namespace lobula::cpu
