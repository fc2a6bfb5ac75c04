#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "stream/common.h"

namespace lobula::stream {

/// A short queue for each source, which one thread empties fairly.
template <class Item>
class Inbox {
 public:
  explicit Inbox(std::size_t depth) : depth_(depth) {}

  void open(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    lanes_.push_back(std::make_shared<Lane>(name));
  }

  /// Its items go, and a put() that waits there returns.
  void close(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Lane> lane = find(name);
    if (!lane) return;
    lanes_.remove(lane);
    waiting_ -= lane->items.size();
    lane->items.clear();
    lane->is_open = false;
    lane->has_room.notify_all();
  }

  /// A full queue loses its oldest item, or else is waited for. Returns whether one was lost.
  bool put(const std::string& name, Item item, bool may_drop) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Lane> lane = find(name);
    if (!lane) return false;
    lane->has_room.wait(lock, [&] { return may_drop || lane->items.size() < depth_; });
    if (!lane->is_open) return false;
    const bool drops = lane->items.size() >= depth_;
    drops ? lane->items.pop_front() : void(++waiting_);
    lane->items.push_back(std::move(item));
    has_items_.notify_one();
    return drops;
  }

  /// Up to `most` items, one from each queue in turn. It waits that many seconds for the first, or until wake().
  std::vector<Item> take(std::size_t most, double seconds) {
    std::unique_lock lock(mutex_);
    has_items_.wait_for(lock, Seconds(seconds), [&] { return waiting_ > 0 || is_woken_; });
    is_woken_ = false;
    std::vector<Item> taken;
    while (waiting_ > 0 && taken.size() < most) {
      lanes_.splice(lanes_.end(), lanes_, lanes_.begin());
      Lane& lane = *lanes_.back();
      if (lane.items.empty()) continue;
      taken.push_back(std::move(lane.items.front()));
      lane.items.pop_front();
      lane.has_room.notify_one();
      --waiting_;
    }
    return taken;
  }

  void wake() {
    const std::scoped_lock lock(mutex_);
    is_woken_ = true;
    has_items_.notify_one();
  }

 private:
  struct Lane {
    explicit Lane(std::string source) : name(std::move(source)) {}

    std::string name;
    std::deque<Item> items;
    std::condition_variable has_room;
    bool is_open = true;
  };

  std::shared_ptr<Lane> find(const std::string& name) const {
    for (const std::shared_ptr<Lane>& lane : lanes_)
      if (lane->name == name) return lane;
    return nullptr;
  }

  const std::size_t depth_;
  std::mutex mutex_;
  std::condition_variable has_items_;
  std::list<std::shared_ptr<Lane>> lanes_;
  std::size_t waiting_ = 0;
  bool is_woken_ = false;
};

}  // namespace lobula::stream
