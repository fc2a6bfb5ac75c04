// The caller's own memory and streams, on any GPU.
#pragma once

#include "backend/backend.h"

namespace lobula::cuda {

/// Throws InputError unless the first and the last byte are in one GPU's memory. A kernel that read any other address
/// would leave the GPU unusable for the whole process.
int gpu_holding(std::span<const std::byte> bytes);

/// The end of the work that is now queued on a stream of that GPU.
Mark mark(int gpu, Stream stream);
/// Makes the stream's later work wait for a mark, which may be another GPU's.
void follow(int gpu, Stream stream, const Mark& mark);

/// Each is queued on the stream, and waited for.
void upload(int gpu, Stream stream, std::span<const std::byte> from, std::byte* to);
void download(int gpu, Stream stream, const std::byte* from, std::span<std::byte> to);

}  // namespace lobula::cuda
