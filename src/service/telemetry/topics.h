// The topics on which devices and a hub talk.
#pragma once

#include <array>
#include <string_view>

namespace lobula::service::topics {

// MaskCam's.
constexpr const char* kHello = "hello";
constexpr const char* kReports = "receive-from-jetson";
constexpr const char* kAlerts = "alerts";
constexpr const char* kFiles = "video-files";
constexpr const char* kCommands = "commands";
constexpr const char* kReplies = "device-status";

constexpr std::array<std::string_view, 6> kCommandNames{"save_file",         "streaming_start",    "streaming_stop",
                                                        "inference_restart", "fileserver_restart", "status_request"};

/// Follows the topic of a device's events. It says there how it is, this often.
constexpr const char* kHealthSuffix = "/health";
constexpr int kHealthSeconds = 15;

}  // namespace lobula::service::topics
