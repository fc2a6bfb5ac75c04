# lobula-serve. Of the library it sees only the public headers, and it shares the command's JSON.
find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_path(RAPIDJSON_FOLDER rapidjson/reader.h REQUIRED DOC "RapidJSON's headers, from the package rapidjson-dev")

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
foreach(asset http/assets/page.html http/assets/page.js http/assets/page.css http/assets/openapi.json
              ${PROJECT_SOURCE_DIR}/src/service/http/base.css)
  cmake_path(GET asset FILENAME name)
  string(MAKE_C_IDENTIFIER ${name} variable)
  file(READ ${asset} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
endforeach()
configure_file(http/assets.h.in ${generated}/serve/http/assets.h @ONLY)

add_library(lobula_serve_schemas STATIC)
foreach(schema models/config management grpc/inference)
  set(stem ${generated}/serve/${schema})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --cpp_out=${generated} --experimental_allow_proto3_optional -I${PROJECT_SOURCE_DIR}/src
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
    DEPENDS ${schema}.proto)
  target_sources(lobula_serve_schemas PRIVATE ${stem}.pb.cc)
endforeach()
target_include_directories(lobula_serve_schemas SYSTEM PUBLIC ${generated})
target_compile_options(lobula_serve_schemas PRIVATE -w)
# With this macro, protobuf's headers lay out a map differently from its library.
target_compile_options(lobula_serve_schemas PUBLIC -U__SANITIZE_THREAD__)
target_link_libraries(lobula_serve_schemas PUBLIC protobuf::libprotobuf)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(lobula_serve ${sources})
set_target_properties(lobula_serve PROPERTIES OUTPUT_NAME lobula-serve)
target_include_directories(lobula_serve PRIVATE ..)
target_include_directories(lobula_serve SYSTEM PRIVATE ${RAPIDJSON_FOLDER})
target_link_libraries(lobula_serve PRIVATE lobula lobula_json lobula_service lobula_serve_schemas PkgConfig::GRPC
                                           ${CMAKE_DL_LIBS})

# No request's time goes into these, and optimising them only slows the build.
set_source_files_properties(
  ${generated}/serve/models/config.pb.cc ${generated}/serve/management.pb.cc main.cpp management.cpp management_json.cpp
  metrics.cpp options.cpp models/layout.cpp models/network_signature.cpp models/placement.cpp models/ports.cpp
  models/settings.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
lobula_link_library_first(lobula_serve)

add_executable(lobula_load EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/serve_load.cpp)
set_target_properties(lobula_load PROPERTIES OUTPUT_NAME lobula-load)
target_link_libraries(lobula_load PRIVATE fmt::fmt)

if(LOBULA_INSTALL)
  install(TARGETS lobula_serve)
endif()
