#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "stream/address.h"
#include "stream/media/converter.h"
#include "stream/media/gst.h"
#include "stream/settings.h"
#include "stream/sources/nvdec.h"
#include "stream/sources/pool.h"

namespace lobula::stream {

struct Decoding {
  Acceleration wish = Acceleration::Auto;
  std::optional<int> gpu;  ///< The model's.
  std::string no_nvdec;    ///< Why NVDEC is not to be used, or "".
};

/// For a model on this device, such as "cuda:0".
Decoding decoding_for(Acceleration wish, const std::string& device);

/// One attempt to read a source, from its opening to its end or its failure. One thread makes, uses and destroys it.
class Connection {
 public:
  /// Gets a frame's timestamp in seconds, if it has one, and a function that fetches its picture.
  using OnFrame = std::function<void(std::optional<double> timestamp, const std::function<Decoded()>& fetch)>;

  /// Opens nothing but a V4L2 camera.
  Connection(const SourceSettings& source, Decoding decoding, bool failed_before);
  ~Connection() { elements_.stop(); }

  void start(OnFrame on_frame);
  /// Passes on the frames that come within a short while. Returns false at the end of the stream, and throws if it has
  /// failed or fallen silent.
  bool read();

  SourceKind kind() const { return kind_; }
  /// Throws why none of its streams is read. GStreamer may fail first, and says only that one is not linked.
  void check_streams() const;

  /// These are known at the first frame.
  bool is_live() const { return live_; }
  double declared_rate() const { return declared_rate_; }
  /// Such as "NVDEC" or "avdec_h264", or "" for raw video.
  std::string decoder() const;
  bool decodes_in_software() const;

 private:
  static gboolean on_stream(GstElement* bin, GstPad* pad, GstCaps* caps, Connection* self);
  static int on_candidate(GstElement* bin, GstPad* pad, GstCaps* caps, GstElementFactory* factory, Connection* self);
  static void on_pad(GstElement* bin, GstPad* pad, Connection* self);

  bool suits_nvdec(const GstCaps* caps) const;
  void attach(GstPad* pad);
  void check_pulse();
  void check_lag(GstSample* sample) const;
  void take_raw(GstSample* sample);
  void take_coded(GstSample* sample);
  Decoded convert(GstSample* sample);

  const SourceSettings& source_;
  const SourceKind kind_;
  const Decoding decoding_;
  Elements elements_;
  GstElement* sink_;
  OnFrame on_frame_;
  double wait_ = 0.001;  ///< For a frame. It grows, since most failures come at once.
  bool live_ = false;
  double declared_rate_ = 0;
  double last_frame_ = 0;  ///< On the steady clock, as is the next.
  std::atomic<double> last_data_ = 0;
  std::atomic<bool> attached_ = false;
  std::atomic<bool> all_streams_known_ = false;

  mutable std::mutex mutex_;  ///< For the next three, which GStreamer's threads set.
  std::string decoder_;
  bool software_ = false;
  std::exception_ptr failure_;

  GstSegment segment_{};
  std::optional<Nvdec> nvdec_;
  Converter converter_;
  Pool<std::vector<std::uint8_t>> pool_;
};

}  // namespace lobula::stream
