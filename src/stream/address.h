// What a source's address says.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "stream/settings.h"

namespace lobula::stream {

enum class SourceKind : std::uint8_t { File, Rtsp, Http, V4l2, Argus, Description };

/// Throws InputError for an empty address, and for a scheme that is not read.
SourceKind kind_of(std::string_view address);

/// What the settings or the address say. For a description, only its running pipeline can tell.
std::optional<bool> is_live(const SourceSettings& source);

/// The address, or any text that quotes one, with each password and token replaced by "***".
std::string without_password(std::string_view text);

}  // namespace lobula::stream
