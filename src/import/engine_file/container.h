// The outer layout of an engine file: a header, a table, and checksummed sections. docs/engine-file.md defines it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lobula::engine_file {

struct Section {
  std::string_view kind;
  bool required = true;  ///< Whether a release that does not know the kind must refuse the file.
  std::string_view bytes;
};

/// Whether a file that starts so is an engine file, be it cut or damaged.
bool has_signature(std::string_view head);

/// The file appears whole or not at all. Returns its size.
std::uint64_t write_sections(const std::filesystem::path& path, std::span<const Section> sections);

/// Throws ModelError, without the file's name, for a file that is cut short, damaged or of a newer format.
class SectionReader {
 public:
  struct Entry {
    std::string kind;
    bool required = true;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::string checksum;
  };

  explicit SectionReader(const std::filesystem::path& path);

  const std::vector<Entry>& entries() const { return entries_; }
  std::string read(const Entry& entry);
  /// `bytes` has the entry's size.
  void read_into(const Entry& entry, std::span<char> bytes);

 private:
  void read_at(std::uint64_t offset, std::span<char> bytes);

  std::filesystem::path path_;
  std::ifstream file_;
  std::vector<Entry> entries_;
};

}  // namespace lobula::engine_file
