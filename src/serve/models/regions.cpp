#include "serve/models/regions.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

#include "serve/limits.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

bool is_of(const Region& region, Memory kind, const std::string& name) {
  return region.gpu.has_value() == (kind == Memory::Gpu) && (name.empty() || region.name == name);
}

bool lies_within(std::uint64_t offset, std::uint64_t size, std::uint64_t whole) {
  return offset <= whole && size <= whole - offset;
}

void check_extent(const Region& region) {
  struct stat status {};
  if (fstat(region.descriptor, &status) != 0 || !lies_within(region.offset, region.size, status.st_size))
    reject("the region '{}' has {} bytes from offset {}, but the shared memory '{}' has only {}", region.name,
           region.size, region.offset, region.key, status.st_size);
}

/// `move` is pread or pwrite.
template <class Byte, class Move>
void transfer(const Place& place, std::span<Byte> bytes, Move move) {
  const Region& region = *place.region;
  check_extent(region);
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t moved =
        move(region.descriptor, bytes.data() + done, bytes.size() - done, region.offset + place.offset + done);
    if (moved <= 0) reject("the shared memory '{}' shrank, or its file system is full", region.key);
    done += moved;
  }
}

}  // namespace

Region::~Region() {
  if (descriptor >= 0) close(descriptor);
}

Place Place::first(std::size_t bytes, std::string_view tensor) const {
  if (bytes > size) reject("the output '{}' needs {} bytes, but its shared memory has {}", tensor, bytes, size);
  return {region, offset, bytes};
}

void Place::read(std::span<std::byte> to) const {
  region->gpu ? region->gpu->download(offset, to) : transfer(*this, to, pread);
}

void Place::write(std::span<const std::byte> from) const {
  region->gpu ? region->gpu->upload(offset, from) : transfer(*this, from, pwrite);
}

void Regions::check_new(const std::string& name, std::uint64_t size) const {
  if (!allowed_) refuse(Code::Forbidden, "shared memory is off; start the server with --allow-client-shm");
  if (name.empty() || name.size() > NAME_MAX || size == 0)
    reject("a region needs a name of up to {} bytes, and a byte_size above 0", NAME_MAX);
  const std::scoped_lock lock(mutex_);
  if (regions_.contains(name)) refuse(Code::AlreadyExists, "the region '{}' is registered; unregister it first", name);
  if (regions_.size() >= limits::kRegions) reject("the limit is {} regions; unregister some", limits::kRegions);
}

void Regions::add_system(const std::string& name, const std::string& key, std::uint64_t offset, std::uint64_t size) {
  const std::scoped_lock turn(adding_);
  check_new(name, size);
  if (key.find_first_of(std::string_view("/\0", 2), 1) != std::string::npos)
    reject("a key is a name such as /images, with no other slash, not '{:.200}'", key);
  const auto region = std::make_shared<Region>();
  region->descriptor = shm_open(key.c_str(), O_RDWR, 0);
  if (region->descriptor < 0)
    reject("the shared memory '{:.200}' cannot be opened: {}. Create it first; a container needs the client's /dev/shm",
           key, std::generic_category().message(errno));
  std::tie(region->name, region->key, region->offset, region->size) = std::tie(name, key, offset, size);
  check_extent(*region);
  const std::scoped_lock lock(mutex_);
  regions_[name] = region;
}

void Regions::add_gpu(const std::string& name, std::span<const std::byte> handle, std::int64_t gpu,
                      std::uint64_t size) {
  const std::scoped_lock turn(adding_);
  check_new(name, size);
  if (gpu < 0 || !std::in_range<int>(gpu)) reject("device_id must be a GPU's number, not {}", gpu);
  const auto region = std::make_shared<Region>();
  try {
    region->gpu = GpuMemory::open(gpu, handle, size);
  } catch (const DeviceError& error) {
    reject("the region '{}' cannot be opened: {}", name, error.what());
  }
  std::tie(region->name, region->size) = std::tie(name, size);
  const std::scoped_lock lock(mutex_);
  regions_[name] = region;
}

void Regions::remove(Memory kind, const std::string& name) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) { return is_of(*entry.second, kind, name); });
}

std::vector<std::shared_ptr<const Region>> Regions::list(Memory kind, const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Region>> found;
  for (const auto& [key, region] : regions_)
    if (is_of(*region, kind, name)) found.push_back(region);
  if (found.empty() && !name.empty()) refuse(Code::NotFound, "no region '{:.200}' of that kind is registered", name);
  return found;
}

Place Regions::place(const std::string& name, std::uint64_t offset, std::uint64_t size) const {
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(name);
  if (found == regions_.end()) reject("no region '{:.200}' is registered; register it first", name);
  if (!lies_within(offset, size, found->second->size))
    reject("{} bytes from offset {} pass the end of the region '{}', which has {}", size, offset, name,
           found->second->size);
  return {found->second, offset, size};
}

}  // namespace lobula::serve
