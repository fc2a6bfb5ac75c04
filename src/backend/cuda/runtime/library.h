#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

namespace lobula::cuda {

/// A function of a library that dlopen() has loaded, or null if that version lacks it.
template <class Signature>
Signature* find_function(void* library, const char* name) {
  return reinterpret_cast<Signature*>(dlsym(library, name));
}

/// What to give dlopen() for a library such as "libnvrtc": its bare names at these versions, then its files in CUDA
/// toolkits and Python environments.
std::vector<std::string> library_places(const std::string& name, std::initializer_list<const char*> versions);

}  // namespace lobula::cuda
