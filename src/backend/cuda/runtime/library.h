#pragma once

#include <dlfcn.h>

namespace lobula::cuda {

/// A function of a library that dlopen() has loaded, or null if that version lacks it.
template <class Signature>
Signature* find_function(void* library, const char* name) {
  return reinterpret_cast<Signature*>(dlsym(library, name));
}

}  // namespace lobula::cuda
