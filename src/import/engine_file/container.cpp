#include "import/engine_file/container.h"

#include <cerrno>
#include <system_error>

#include "base/files.h"
#include "base/hash.h"
#include "base/limits.h"
#include "import/engine_file/fields.h"

namespace lobula::engine_file {
namespace {

constexpr std::string_view kSignature = "\x89LOBULA\n";
constexpr std::uint32_t kFormat = 1;
constexpr std::uint32_t kRequired = 1;
constexpr std::size_t kChecksumBytes = 32;
constexpr std::size_t kKindBytes = 20;
constexpr std::size_t kHeaderBytes = 24 + 2 * kChecksumBytes;
constexpr std::size_t kEntryBytes = kKindBytes + 12 + kChecksumBytes;

}  // namespace

bool has_signature(std::string_view head) {
  if (head.size() < kSignature.size()) return !head.empty() && kSignature.starts_with(head);
  int differences = 0;
  for (std::size_t i = 0; i < kSignature.size(); ++i) differences += head[i] != kSignature[i] ? 1 : 0;
  return differences <= 1;
}

std::uint64_t write_sections(const std::filesystem::path& path, std::span<const Section> sections) {
  FieldWriter table;
  std::uint64_t size = kHeaderBytes;
  for (const Section& section : sections) {
    table.bytes.append(section.kind).append(kKindBytes - section.kind.size(), '\0');
    table.number<std::uint32_t>(section.required ? kRequired : 0);
    table.count(section.bytes.size());
    table.bytes += content_hash(section.bytes);
    size += kEntryBytes + section.bytes.size();
  }
  if (size > limits::kEngineFileBytes)
    fail<ModelError>("{}: its {} bytes would be over the limit of {}", path.string(), size, limits::kEngineFileBytes);

  FieldWriter header{std::string(kSignature)};
  header.number(kFormat);
  header.number(static_cast<std::uint32_t>(sections.size()));
  header.number(size);
  header.bytes += content_hash(table.bytes);
  header.bytes += content_hash(header.bytes);

  AtomicFile file(path);
  file.write(header.bytes);
  file.write(table.bytes);
  for (const Section& section : sections) file.write(section.bytes);
  file.commit();
  return size;
}

SectionReader::SectionReader(const std::filesystem::path& path) : path_(path), file_(path, std::ios::binary) {
  if (!file_) fail<FileError>("{}: cannot be read: {}", path.string(), std::generic_category().message(errno));
  const auto found = static_cast<std::uint64_t>(file_.seekg(0, std::ios::end).tellg());
  if (found > limits::kEngineFileBytes)
    fail<ModelError>("its {} bytes are over the limit of {}", found, limits::kEngineFileBytes);
  if (found < kHeaderBytes)
    fail<ModelError>("is an engine file that is cut short, at {} bytes; copy or build it again", found);
  std::string head(kHeaderBytes, '\0');
  read_at(0, head);
  if (!head.ends_with(content_hash(head.substr(0, kHeaderBytes - kChecksumBytes))))
    fail_damaged("its header does not match its checksum");

  FieldReader header(head);
  header.take(kSignature.size());
  if (const auto format = header.number<std::uint32_t>(); format > kFormat)
    fail<ModelError>("is an engine file of the newer format {}, and this release reads up to {}; update Lobula", format,
                     kFormat);
  const std::uint64_t count = header.number<std::uint32_t>();
  const std::uint64_t size = header.count();
  if (found < size)
    fail<ModelError>("is an engine file that is cut short, at {} of {} bytes; copy or build it again", found, size);
  if (found > size) fail_damaged(fmt::format("it has {} bytes, where it was written with {}", found, size));

  std::uint64_t offset = kHeaderBytes + count * kEntryBytes;
  if (offset > size) fail_damaged("its table of sections runs past its end");
  const std::string entries =
      read({"table", true, kHeaderBytes, count * kEntryBytes, std::string(header.take(kChecksumBytes))});
  FieldReader table(entries);
  while (entries_.size() < count) {
    const std::string_view kind = table.take(kKindBytes);
    entries_.push_back({std::string(kind.substr(0, kind.find('\0'))), (table.number<std::uint32_t>() & kRequired) != 0,
                        offset, table.count(), std::string(table.take(kChecksumBytes))});
    if (entries_.back().size > size - offset) fail_damaged("a section runs past its end");
    offset += entries_.back().size;
  }
  if (offset != size) fail_damaged("its sections do not fill it");
}

std::string SectionReader::read(const Entry& entry) {
  std::string bytes(entry.size, '\0');
  read_into(entry, bytes);
  return bytes;
}

void SectionReader::read_into(const Entry& entry, std::span<char> bytes) {
  read_at(entry.offset, bytes);
  if (content_hash({bytes.data(), bytes.size()}) != entry.checksum)
    fail_damaged(fmt::format("its '{}' section at byte {} does not match its checksum", entry.kind, entry.offset));
}

void SectionReader::read_at(std::uint64_t offset, std::span<char> bytes) {
  if (!file_.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes)))
    fail<FileError>("{}: cannot be read: {}", path_.string(), std::generic_category().message(errno));
}

}  // namespace lobula::engine_file
