// A stand-in for nvJPEG, in the same library. It finds every picture 16x8, and fills it with the byte 77.
#include "driver.h"

namespace lobula::test::mock {

struct Planes {
  std::array<char*, 4> addresses;
  std::array<std::size_t, 4> pitches;
};

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

int cuMemsetD8Async(char* to, unsigned char value, std::size_t bytes, Gpu* stream);

int nvjpegGetProperty(int part, int* version) {
  *version = part == 0 ? 12 : 1;
  return 0;
}
int nvjpegCreateEx(int, void*, void*, unsigned, void** handle) {
  *handle = &state();
  return contexts_pushed() > 0 ? 0 : 1;
}
int nvjpegDestroy(void*) { return 0; }
int nvjpegJpegStateCreate(void* handle, void** decoder) {
  *decoder = handle;
  return 0;
}
int nvjpegJpegStateDestroy(void*) { return 0; }
int nvjpegGetImageInfo(void*, const void*, std::size_t, int*, int*, int* widths, int* heights) {
  *widths = 16;
  *heights = 8;
  return 0;
}
int nvjpegDecode(void*, void*, const void*, std::size_t, int, const Planes* planes, Gpu* stream) {
  if (state().nvjpeg_status != 0) return state().nvjpeg_status;
  return cuMemsetD8Async(planes->addresses[0], 77, planes->pitches[0] * 8, stream);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace lobula::test::mock
