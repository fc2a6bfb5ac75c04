// Every limit on what the library accepts. docs/limits.md lists them for users.
#pragma once

#include <cstdint>

namespace lobula::limits {

constexpr std::int64_t kTensorElements = std::int64_t{1} << 31;
constexpr std::int64_t kTensorAxes = 12;
constexpr std::int64_t kComputedConstantElements = 1 << 27;  // Of one that is larger than what it is made from.
constexpr std::int64_t kGraphNodes = 100'000;
constexpr std::int64_t kWindowPixels = 1 << 20;  // Each size, stride, dilation and padding of a filter.
constexpr std::int64_t kFloatIndices = 1 << 24;  // NMS's candidates, and a sampled picture's side: floats number them.
constexpr std::int64_t kRoiSamples = 256;        // Along each side of one of RoiAlign's bins.
constexpr std::int64_t kModelFileBytes = (std::int64_t{1} << 31) - 1;  // Protobuf's own limit.
constexpr std::int64_t kWeightFileBytes = std::int64_t{1} << 34;       // A safetensors file, or any download.
constexpr std::int64_t kEngineFileBytes = std::int64_t{1} << 35;
constexpr std::int64_t kJsonBytes = 1 << 24;        // A config, a safetensors header, a list of files.
constexpr std::int64_t kTransformerSize = 1 << 16;  // Each width and count in a config.
constexpr std::int64_t kPictureFileBytes = std::int64_t{1} << 30;
constexpr std::int64_t kPicturePixels = std::int64_t{1} << 28;
constexpr std::int64_t kJpegScans = 500;
constexpr std::int64_t kTensorFileBytes = std::int64_t{1} << 33;
constexpr std::int64_t kBatch = 1024;
constexpr std::int64_t kThreads = 1024;
constexpr std::int64_t kNetworkSide = 16'384;  // Pixels.
constexpr std::int64_t kClasses = 1'000'000;
constexpr std::int64_t kLabelFileBytes = std::int64_t{1} << 26;
constexpr std::int64_t kMetadataValueBytes = std::int64_t{1} << 22;
constexpr std::int64_t kMetadataNesting = 32;
constexpr std::int64_t kDescriptionBytes = 1 << 22;   // Of a YAML description.
constexpr std::int64_t kKeypoints = 10'000;           // Of one object.
constexpr std::int64_t kTiles = 4096;                 // Of one picture.
constexpr std::int64_t kMostDetections = 1000;        // That a description may ask for in place of kDetections.
constexpr std::int64_t kDetections = 300;             // For each picture.
constexpr std::int64_t kPartPeaks = 127;              // Of each of OpenPose's parts.
constexpr std::int64_t kTrackedDetections = 100'000;  // Of one frame.
constexpr double kTrackSeconds = 3600;                // For which a track is kept unseen.
constexpr std::int64_t kCalibrationFiles = 1024;
constexpr std::int64_t kMeasuredFiles = 64;  // These stay in memory, and run once for each choice of layers.
constexpr std::int64_t kPlans = 8;           // For each model.
constexpr std::int64_t kBenchmarkSeconds = 3600;
constexpr std::int64_t kBenchmarkRuns = 10'000'000;
constexpr std::int64_t kAnnotationFileBytes = std::int64_t{1} << 30;

}  // namespace lobula::limits
