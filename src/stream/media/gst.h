// GStreamer's objects with owners, and its errors as exceptions.
#pragma once

#include <gst/gst.h>

#include <cmath>
#include <memory>
#include <string>

#include "lobula/error.h"

namespace lobula::stream {

/// What no second attempt can mend, such as a missing element.
class LastingError : public Error {
 public:
  using Error::Error;
};

struct Release {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstSample* sample) const { gst_sample_unref(sample); }
  void operator()(GstTagList* tags) const { gst_tag_list_unref(tags); }
  void operator()(GError* error) const { g_error_free(error); }
  void operator()(gchar* text) const { g_free(text); }
  void operator()(void* object) const { g_object_unref(object); }
};

/// Takes over one reference.
template <class Object>
using Owned = std::unique_ptr<Object, Release>;

inline GstClockTime nanoseconds_of(double seconds) { return std::llround(seconds * GST_SECOND); }
inline double seconds_of(GstClockTime nanoseconds) { return static_cast<double>(nanoseconds) / GST_SECOND; }

bool has_element(const char* name);
/// Throws LastingError, naming the package to install.
void require_element(const std::string& name);

/// A pipeline from a description, which stops when it is destroyed.
class Elements {
 public:
  /// Throws LastingError for a missing element, and for a description that cannot be parsed.
  explicit Elements(const std::string& description);
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  ~Elements() { stop(); }

  GstElement* pipeline() const { return pipeline_.get(); }
  /// The pipeline owns it.
  GstElement* named(const char* name) const;

  /// Throws the error that prevents it.
  GstStateChangeReturn set_state(GstState state);
  void stop();

  /// Empties the bus, and throws the first error on it. Returns whether the stream has ended, waiting that long for it.
  bool check(double seconds = 0);

 private:
  Owned<GstElement> pipeline_;
  Owned<GstBus> bus_;
  std::string missing_;  ///< The last decoder or demuxer that was looked for in vain.
  bool ended_ = false;
};

/// Elements that work on the thread that feeds them. No queue can grow, and an error comes back at once.
class Chain {
 public:
  /// The first element is named "first". Sinks must have async=false.
  explicit Chain(const std::string& description);
  ~Chain() { elements_.stop(); }

  GstElement* named(const char* name) const { return elements_.named(name); }
  void start(GstCaps* caps);
  void push(Owned<GstBuffer> buffer);
  /// Takes over the reference.
  void push(GstEvent* event) { gst_pad_push_event(pad_.get(), event); }
  /// Waits until the sink has had everything.
  void finish();

 private:
  Elements elements_;
  Owned<GstPad> pad_;
};

}  // namespace lobula::stream
