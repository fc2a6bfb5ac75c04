// What goes up to the device for a batch.
#include <cstring>

#include "graph/ops/masks.h"
#include "vision/heads/pipeline.h"
#include "vision/pictures/layout.h"

namespace lobula::pipeline {
namespace {

/// The bytes that some slots read in one plane.
struct Extent {
  std::uint64_t begin = UINT64_MAX;
  std::uint64_t end = 0;

  void add(std::uint64_t first, std::size_t bytes) {
    begin = std::min(begin, first);
    end = std::max(end, first + bytes);
  }
  /// Returns what to add to an address within it, to have that on the device.
  std::uint64_t stage(Execution& execution, std::size_t place) const {
    return end == 0 ? 0 : execution.stage(place, {reinterpret_cast<const std::byte*>(begin), end - begin}) - begin;
  }
};

/// Moves frames of one picture in host memory to a copy of it on the device.
void stage(Execution& execution, std::size_t place, std::span<ops::Frame> frames) {
  Extent pixels;
  Extent chroma;
  for (const ops::Frame& frame : frames) {
    const std::int64_t pitch = frame.pitch;
    const std::int64_t last_pixel = (frame.height - 1) * pitch + std::int64_t{frame.width - 1} * frame.pixel_bytes;
    pixels.add(frame.pixels, last_pixel + std::ranges::max(frame.channel_offsets) + 1);
    const std::int64_t last_pair =
        (frame.height - 1 + frame.phase / 2) / 2 * pitch + (frame.width - 1 + frame.phase % 2) / 2 * 2;
    if (frame.chroma != 0) chroma.add(frame.chroma, last_pair + 2);
  }
  const std::uint64_t pixels_moved = pixels.stage(execution, 2 * place);
  const std::uint64_t chroma_moved = chroma.stage(execution, 2 * place + 1);
  for (ops::Frame& frame : frames) {
    frame.pixels += pixels_moved;
    if (frame.chroma != 0) frame.chroma += chroma_moved;
  }
}

/// Neighbouring slots of one picture are its tiles, which share one copy of it.
Tensor stage_frames(Execution& execution, std::int64_t room, std::span<const Slot> slots) {
  const auto identity = [&](std::size_t i) {
    const PictureView& picture = slots[i].picture;
    return std::tuple(picture.pixels, picture.memory, chroma_bytes_of(picture).data());
  };
  std::vector<ops::Frame> frames;
  for (std::size_t first = 0; first < slots.size(); first = frames.size()) {
    while (frames.size() < slots.size() && identity(frames.size()) == identity(first))
      frames.push_back(frame_for(slots[frames.size()]));
    if (slots[first].picture.memory == Memory::Host) stage(execution, first, std::span(frames).subspan(first));
  }
  Tensor table(DataType::UInt8, {room, sizeof(ops::Frame)});
  std::ranges::copy(std::as_bytes(std::span(frames)), table.bytes().begin());
  return table;
}

}  // namespace

ops::Frame frame_for(const Slot& slot) {
  const auto& [input, across, down] = slot.placement;
  ops::Frame frame = frame_of(slot.picture);
  frame.pixels += down.start * slot.picture.pitch + across.start * frame.pixel_bytes;
  if (frame.chroma != 0) {
    frame.chroma += down.start / 2 * slot.picture.pitch + across.start / 2 * 2;
    frame.phase = across.start % 2 + down.start % 2 * 2;
  }
  frame.width = across.length;
  frame.height = down.length;
  frame.left = across.offset;
  frame.top = down.offset;
  frame.resized_width = across.resized;
  frame.resized_height = down.resized;
  return frame;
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
