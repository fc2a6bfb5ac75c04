// The elements from which each kind of address gets its bytes.
#pragma once

#include <filesystem>
#include <string>

#include "stream/media/gst.h"
#include "stream/settings.h"

namespace lobula::stream {

/// The path of a source whose kind is File.
std::filesystem::path file_of(const std::string& address);

/// The start of a pipeline's description. It holds none of an address's text.
std::string describe_origin(const SourceSettings& source);

/// Gives those elements the address and the settings. A V4L2 camera is opened, and gets its mode.
/// `failed_before` makes an Argus camera, which cannot list its modes, take its own default.
void configure_origin(Elements& elements, const SourceSettings& source, bool failed_before);

}  // namespace lobula::stream
