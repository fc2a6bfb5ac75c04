#pragma once

#include "stream/outputs/packet.h"

namespace lobula::stream {

/// A user of one video's packets. Only that video's thread calls these.
class Sink {
 public:
  virtual ~Sink() = default;

  /// While no sink is, nothing is encoded.
  virtual bool is_listening() const { return true; }
  virtual bool wants_keyframe() { return false; }
  /// The first is a keyframe.
  virtual void write(const Packet& packet) = 0;
  /// Several times a second while no frame comes, with the time that a frame would now have.
  virtual void idle(double /*time*/) {}
  /// The packets end, or start afresh.
  virtual void finish() {}
};

}  // namespace lobula::stream
