# The lobula command. It sees only the public headers.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lobula_cli ${sources})
set_target_properties(lobula_cli PROPERTIES OUTPUT_NAME lobula)
target_link_libraries(lobula_cli PRIVATE lobula fmt::fmt Threads::Threads CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(lobula_cli PRIVATE -O0) # The time goes into the library; optimising CLI11 only slows the build.
