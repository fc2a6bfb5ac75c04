#include "backend/cuda/ahead.h"

#include <elf.h>

#include <set>

#include "backend/cuda/runtime/cache.h"
#include "backend/cuda/runtime/nvrtc.h"
#include "backend/cuda/schedule.h"
#include "base/fail.h"

namespace lobula::cuda {
namespace {

template <class Header>
Header header_at(const std::string& cubin, std::size_t offset) {
  Header header{};
  cubin.copy(reinterpret_cast<char*>(&header), sizeof header, offset);
  return header;
}

/// The size of the kernel's __shared__ arrays. PTX does not tell it.
std::int64_t static_shared_bytes(const Kernel& kernel, const std::string& binary) {
  if (!binary.starts_with(ELFMAG)) return 0;
  const auto file = header_at<Elf64_Ehdr>(binary, 0);
  const auto section = [&](std::size_t i) {
    return header_at<Elf64_Shdr>(binary, file.e_shoff + i * file.e_shentsize);
  };
  for (std::size_t i = 0; i < file.e_shnum; ++i)
    if (&binary.at(section(file.e_shstrndx).sh_offset + section(i).sh_name) == ".nv.shared." + kernel.entry)
      return static_cast<std::int64_t>(section(i).sh_size);
  return 0;
}

}  // namespace

// Registers need no check: the compiler keeps them within what a kernel's __launch_bounds__ leave for each thread.
void require_fit(const Kernel& kernel, const std::string& binary, const Target& target) {
  constexpr int kMostThreads = 1024;
  if (kernel.threads > kMostThreads)
    fail<DeviceError>("the kernel {} ({}) does not fit sm_{}: it has {} threads in a block, over the limit of {}",
                      kernel.entry, kernel.tactic, target.architecture, kernel.threads, kMostThreads);
  // From Hopper on, a cubin counts the kilobyte that the system sets aside for each block, and the limit does not.
  const std::int64_t reserved = target.architecture >= 90 ? 1024 : 0;
  const std::int64_t bytes =
      kernel.shared_bytes + std::max<std::int64_t>(static_shared_bytes(kernel, binary) - reserved, 0);
  if (bytes > target.shared_bytes_per_block)
    fail<DeviceError>("the kernel {} ({}) does not fit sm_{}: it needs {} bytes of shared memory, over the limit of {}",
                      kernel.entry, kernel.tactic, target.architecture, bytes, target.shared_bytes_per_block);
}

std::vector<CompiledKernel> compile_ahead(Graph graph, const Target& target, const CompileOptions& options) {
  Nvrtc::get(target.architecture).require(target.architecture);
  const Schedule planned = schedule(std::move(graph), target, options);
  std::vector<Kernel> kernels;
  std::vector<std::string> sources;
  std::set<std::string> seen;
  for (Kernel& kernel : choose_kernels(planned.program, target, options.tactic_seed)) {
    if (!seen.insert(kernel.source).second) continue;
    sources.push_back(kernel.source);
    kernels.push_back(std::move(kernel));
  }
  std::vector<std::string> binaries = compile_kernels(sources, target.architecture, options.progress);
  std::vector<CompiledKernel> compiled;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    require_fit(kernels[i], binaries[i], target);
    compiled.push_back({std::move(sources[i]), std::move(binaries[i])});
  }
  return compiled;
}

}  // namespace lobula::cuda
