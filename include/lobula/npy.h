#pragma once

#include <filesystem>

#include "lobula/tensor.h"

namespace lobula {

/// Reads a file written by numpy.save, in C or Fortran order and either byte order.
/// Throws InputError for a damaged file, or a type that is not a DataType.
Tensor read_npy(const std::filesystem::path& path);

/// Writes a file for numpy.load, making missing folders. The file appears whole or not at all.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace lobula
