#pragma once

#include <atomic>

#include "service/workers.h"
#include "stream/controls.h"
#include "stream/reporting/file_server.h"
#include "stream/reporting/people.h"
#include "stream/reporting/uplink.h"

namespace lobula::stream {

/// What makes a pipeline a MaskCam device: its statistics, alerts, messages, commands and file server.
class MaskCam {
 public:
  /// The kind of the event that its alerts raise in the pipeline.
  static constexpr std::string_view kAlert = "people_alert";

  /// `uplink` is null without a broker. All three must outlive it.
  MaskCam(const Settings& settings, Controls& controls, Uplink* uplink);

  void count(const Frame& frame) { tally_.add(frame); }
  void say_hello();
  void send_file_list();
  /// Returns at once. A command for another device is ignored.
  void take_command(const service::mqtt::Message& message);

  /// While the file server runs.
  std::optional<int> file_server_port() const;

 private:
  void end_period();
  void start_file_server();
  void obey(const std::string& command);
  void send_status(const std::string& error);
  std::string address_with(int port) const;

  const Settings& settings_;
  Controls& controls_;
  Uplink* const uplink_;
  const std::filesystem::path folder_;  ///< Of saved videos. Empty if none are saved.
  PeopleTally tally_;

  std::optional<FileServer> file_server_;  ///< These two are the commands' thread's.
  double file_server_began_ = 0;
  std::atomic<int> port_;
  std::atomic<bool> serves_files_ = false;

  std::atomic<int> waiting_commands_ = 0;
  service::Workers commands_{1};
  std::optional<Ticker> periods_;
};

}  // namespace lobula::stream
