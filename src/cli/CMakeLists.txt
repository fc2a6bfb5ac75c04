# The lobula command. It sees only the public headers.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The Python package, the server and the pipeline give the same JSON.
add_library(lobula_json STATIC json.cpp)
target_link_libraries(lobula_json PRIVATE lobula nlohmann_json::nlohmann_json)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/json\\.cpp$")
add_executable(lobula_cli ${sources})
set_target_properties(lobula_cli PROPERTIES OUTPUT_NAME lobula)
target_link_libraries(lobula_cli PRIVATE lobula lobula_json fmt::fmt Threads::Threads CLI11::CLI11
                                         nlohmann_json::nlohmann_json)
lobula_precompile_headers(lobula_cli)

target_compile_options(lobula_cli PRIVATE -O0) # The time goes into the library; optimising this only slows the build.
lobula_link_library_first(lobula_cli)
