# Most files spend a third of their time on the same standard headers. ccache saves more than that, but does not cache a
# file that reads a precompiled header, so a build takes one or the other.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# Further arguments are headers of the target's own.
function(lobula_precompile_headers target)
  target_precompile_headers(
    ${target} PRIVATE <algorithm> <array> <bit> <charconv> <cmath> <cstring> <filesystem> <functional> <limits> <map>
    <memory> <numeric> <optional> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/core.h> ${ARGN})
endfunction()
