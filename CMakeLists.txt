cmake_minimum_required(VERSION 3.22)
project(lobula VERSION 0.1.0 DESCRIPTION "Vision models to results, on an NVIDIA GPU or a CPU" LANGUAGES CXX)

option(LOBULA_TESTS "Build the tests" OFF)
option(LOBULA_FUZZ "Build the fuzzer; the preset fuzz sets the compiler and its flags" OFF)
option(LOBULA_INSTALL "Build the shared library, and have install rules" ${PROJECT_IS_TOP_LEVEL})
option(LOBULA_PYTHON "Build the Python package" OFF)
option(LOBULA_SERVE "Build the server" OFF)
option(LOBULA_STREAM "Build the video pipeline" OFF)
option(LOBULA_HUB "Build the hub for cameras" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict) # GCC 12 reports std::string's own concatenation (GCC bug 105329).
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

include(cmake/embed.cmake)
include(cmake/precompile.cmake)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_library(lobula_library_locks SHARED tests/threads/library_locks.cpp)
  target_compile_options(lobula_library_locks PRIVATE -fno-sanitize=thread -fno-optimize-sibling-calls)
  link_libraries(-Wl,--push-state,--no-as-needed lobula_library_locks -Wl,--pop-state)
endif()

# One library. Each layer's CMakeLists.txt adds its sources and the libraries that it alone uses.
add_library(lobula STATIC)
add_library(lobula::lobula ALIAS lobula)
target_compile_features(lobula INTERFACE cxx_std_20)
target_include_directories(lobula PUBLIC include PRIVATE src)
target_link_libraries(lobula PRIVATE fmt::fmt Threads::Threads)
target_compile_definitions(lobula PRIVATE LOBULA_VERSION="${PROJECT_VERSION}")
lobula_precompile_headers(lobula)

function(lobula_add_layer_sources)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  target_sources(lobula PRIVATE ${sources})
endfunction()

# The linker keeps the first copy of each template that it meets. A program with unoptimised files must not give its
# copies to the library.
function(lobula_link_library_first program)
  target_link_options(${program} PRIVATE LINKER:--whole-archive $<TARGET_FILE:lobula> $<TARGET_FILE:lobula_json>
                      LINKER:--no-whole-archive)
endfunction()

foreach(layer base graph import passes backend/reference backend/cpu backend/cuda vision engine cli)
  add_subdirectory(src/${layer})
endforeach()

if(LOBULA_INSTALL)
  include(cmake/install.cmake)
endif()

if(LOBULA_SERVE OR LOBULA_STREAM OR LOBULA_HUB)
  add_subdirectory(src/service)
endif()

if(LOBULA_SERVE)
  add_subdirectory(src/serve)
endif()

if(LOBULA_STREAM)
  add_subdirectory(src/stream)
endif()

if(LOBULA_HUB)
  add_subdirectory(src/hub)
endif()

if(LOBULA_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  add_subdirectory(src/python)
endif()

if(LOBULA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(LOBULA_SERVE AND (LOBULA_TESTS OR LOBULA_FUZZ))
  add_subdirectory(tests/fuzz)
endif()
