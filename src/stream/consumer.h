#pragma once

#include <functional>
#include <thread>

#include "stream/inbox.h"

namespace lobula::stream {

/// A thread behind a bounded queue. Its destruction waits until the queue is empty.
template <class Item>
class Consumer {
 public:
  /// `use` gets each item, and null several times a second while there is none. It must not throw.
  Consumer(std::size_t depth, std::function<void(const Item*)> use)
      : inbox_(depth), use_(std::move(use)), thread_([this](const std::stop_token& stop) { run(stop); }) {
    inbox_.open("");
  }

  /// As Inbox's.
  bool put(Item item, bool may_drop) { return inbox_.put("", std::move(item), may_drop); }

 private:
  void run(const std::stop_token& stop) {
    constexpr double kPulse = 0.25;
    const std::stop_callback wake(stop, [this] { inbox_.wake(); });
    while (true) {
      const bool stopping = stop.stop_requested();
      const std::vector<Item> items = inbox_.take(1, stopping ? 0 : kPulse);
      if (stopping && items.empty()) return;
      use_(items.empty() ? nullptr : items.data());
    }
  }

  Inbox<Item> inbox_;
  std::function<void(const Item*)> use_;
  std::jthread thread_;
};

}  // namespace lobula::stream
