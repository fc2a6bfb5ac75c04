// What goes up to the device for a batch.
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "graph/ops/masks.h"
#include "vision/heads/pipeline.h"

namespace lobula::pipeline {
namespace {

std::array<std::int32_t, 3> channel_offsets(PixelFormat format) {
  switch (format) {
    case PixelFormat::Bgr: return {2, 1, 0};
    case PixelFormat::Grey: return {0, 0, 0};
    case PixelFormat::Rgb: break;
  }
  return {0, 1, 2};
}

/// The addresses of a slot's first byte, and of the one after its last.
struct Extent {
  explicit Extent(const Slot& slot) {
    const auto& [input, across, down] = slot.placement;
    const std::ptrdiff_t pixel = bytes_per_pixel(slot.picture.format);
    begin = slot.picture.row(down.start) + across.start * pixel;
    end = slot.picture.row(down.start + down.length - 1) + (across.start + across.length) * pixel;
  }

  const std::uint8_t* begin;
  const std::uint8_t* end;
};

/// Neighbouring slots of one picture are its tiles, which share one copy of it.
Tensor stage_frames(Execution& execution, std::int64_t room, std::span<const Slot> slots) {
  Tensor frames(DataType::UInt8, {room, sizeof(ops::Frame)});
  for (std::size_t first = 0, last = 0; first < slots.size(); first = last) {
    Extent all(slots[first]);
    for (; last < slots.size() && slots[last].picture.pixels == slots[first].picture.pixels; ++last) {
      all.begin = std::min(all.begin, Extent(slots[last]).begin);
      all.end = std::max(all.end, Extent(slots[last]).end);
    }
    const std::uint64_t address = execution.stage(first, std::as_bytes(std::span(all.begin, all.end)));
    for (std::size_t i = first; i < last; ++i) {
      ops::Frame frame = frame_for(slots[i]);
      frame.pixels = address + (Extent(slots[i]).begin - all.begin);
      std::memcpy(&frames.bytes()[i * sizeof frame], &frame, sizeof frame);
    }
  }
  return frames;
}

}  // namespace

ops::Frame frame_for(const Slot& slot) {
  const PictureView& picture = slot.picture;
  if (picture.pitch > std::numeric_limits<std::int32_t>::max())
    fail<InputError>("a picture's rows are {} bytes apart, which is over 2 GiB; copy it to a Picture", picture.pitch);
  const auto& [input, across, down] = slot.placement;
  return {.width = across.length,
          .height = down.length,
          .pitch = static_cast<std::int32_t>(picture.pitch),
          .pixel_bytes = bytes_per_pixel(picture.format),
          .channel_offsets = channel_offsets(picture.format),
          .left = across.offset,
          .top = down.offset,
          .resized_width = across.resized,
          .resized_height = down.resized};
}

ops::Frame frame_for(const PictureView& picture, const Description& description) {
  validate(picture);
  return frame_for({picture, description});
}

Tensor mask_table(std::int64_t room, std::span<const Slot> slots, int page) {
  const auto axis = [](const Span& span) {
    return ops::MaskFrame::Axis{span.length, span.offset, span.resized, static_cast<float>(span.ratio)};
  };
  Tensor table(DataType::Int32, {room, ops::Masks::kFrameWords});
  for (std::int64_t i = 0; i < room; ++i) {
    ops::MaskFrame frame;
    if (i < std::ssize(slots)) frame = {axis(slots[i].placement.across), axis(slots[i].placement.down), page};
    std::memcpy(&table.bytes()[i * sizeof frame], &frame, sizeof frame);
  }
  return table;
}

void set_slots(Execution& execution, std::int64_t room, std::span<const Slot> slots, const Description& description,
               const RunOptions& options) {
  const HeadInfo& head = description.head.value();
  Tensor thresholds(DataType::Float32, {room, 2});
  std::ranges::fill(thresholds.values<float>(), 1.0F);  // A blank slot gives suppression nothing to do.
  for (std::size_t i = 0; i < slots.size(); ++i) {
    thresholds.values<float>()[2 * i] = options.conf.value_or(head.conf);
    thresholds.values<float>()[2 * i + 1] = options.iou.value_or(head.iou);
  }
  execution.set_input(kFrames, stage_frames(execution, room, slots));
  execution.set_input(kThresholds, thresholds);
  if (description.task == "segment") execution.set_input(kMaskTable, mask_table(room, slots, 0));
}

}  // namespace lobula::pipeline
