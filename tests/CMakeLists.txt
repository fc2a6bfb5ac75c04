find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(lobula_tests ${sources})
target_include_directories(lobula_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lobula_tests PRIVATE lobula lobula_onnx_schema fmt::fmt nlohmann_json::nlohmann_json GTest::gtest_main)
target_compile_options(lobula_tests PRIVATE -O0) # The time goes into the library; optimising tests only slows the build.
add_dependencies(lobula_tests lobula_cli) # The command line's tests run it.

gtest_discover_tests(
  lobula_tests
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DISCOVERY_MODE PRE_TEST
  DISCOVERY_TIMEOUT 60
  PROPERTIES ENVIRONMENT "LOBULA_CACHE=${CMAKE_BINARY_DIR}/test-cache")
