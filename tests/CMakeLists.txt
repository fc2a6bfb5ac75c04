find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

add_compile_options(-O0) # The time goes into the library; optimising tests only slows the build.

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(lobula_test_support OBJECT ${support})
target_include_directories(lobula_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lobula_test_support PUBLIC lobula lobula_schemas fmt::fmt nlohmann_json::nlohmann_json
                                                 GTest::gtest_main)

function(lobula_add_tests program)
  add_executable(${program} ${ARGN})
  target_link_libraries(${program} PRIVATE lobula_test_support)
  gtest_discover_tests(
    ${program}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60
    PROPERTIES ENVIRONMENT "LOBULA_CACHE=${CMAKE_BINARY_DIR}/test-cache")
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(fuzz|support|mock_driver|service|stream|camera|threads)/[^/]*$")
lobula_add_tests(lobula_tests ${sources})
lobula_precompile_headers(lobula_tests <gtest/gtest.h> <random>)
add_dependencies(lobula_tests lobula_cli) # The command line's tests run it.

# A process has one libcuda.so.1, so the tests on the mock one are a program of their own.
add_library(lobula_mock_driver SHARED mock_driver/driver.cpp mock_driver/nvjpeg.cpp)
set_target_properties(lobula_mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock_driver)
lobula_add_tests(lobula_driver_tests mock_driver/driver_test.cpp)
add_dependencies(lobula_tests lobula_mock_driver) # Some tests run the command on it.
target_link_libraries(lobula_driver_tests PRIVATE lobula_mock_driver)

if(TARGET lobula_service)
  lobula_add_tests(lobula_service_tests service/http_test.cpp)
  target_link_libraries(lobula_service_tests PRIVATE lobula_service)
endif()

if(LOBULA_STREAM)
  file(GLOB stream_sources CONFIGURE_DEPENDS stream/*.cpp)
  lobula_add_tests(lobula_stream_tests ${stream_sources})
  target_link_libraries(lobula_stream_tests PRIVATE lobula_stream_parts)
endif()

# The test below builds the examples. This target only tells clang-tidy how.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.cpp)
add_library(lobula_example OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(lobula_example PRIVATE lobula)

if(LOBULA_PYTHON)
  set(environment LOBULA_CACHE=${CMAKE_BINARY_DIR}/test-cache LOBULA_BUILD=${CMAKE_BINARY_DIR}
                  PYTHONPATH=${CMAKE_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1)
  set(Python.Package test_package.py)
  set(Python.Tensors test_tensors.py)
  set(Python.MockGpu test_mock_gpu.py)
  set(Python.Tracker test_tracker.py)
  set(Python.Shutdown test_shutdown.py)
  set(Install.FindPackage test_install.py)
  foreach(topic limits old_engines storage typed_files)
    add_test(NAME Command.${topic} COMMAND ${Python_EXECUTABLE} -m pytest -ra -p no:cacheprovider tests/cli/test_${topic}.py
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(Command.${topic} PROPERTIES ENVIRONMENT "${environment}")
  endforeach()
  foreach(test Python.Package Python.Tensors Python.Tracker Python.Shutdown Python.MockGpu Install.FindPackage)
    add_test(NAME ${test} COMMAND ${Python_EXECUTABLE} -m pytest -ra -p no:cacheprovider tests/python/${${test}}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${test} PROPERTIES ENVIRONMENT "${environment}")
  endforeach()
  if(LOBULA_SERVE)
    add_subdirectory(serve)
  endif()
  if(LOBULA_STREAM)
    add_subdirectory(stream)
  endif()
  if(LOBULA_HUB)
    add_subdirectory(hub)
  endif()
endif()
