# lobula-stream. Of the library it sees only the public headers.
pkg_check_modules(GSTREAMER REQUIRED IMPORTED_TARGET GLOBAL gstreamer-1.0>=1.14 gstreamer-app-1.0 gstreamer-video-1.0
                  gstreamer-rtsp-server-1.0)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# All but main(), so that tests can link its parts.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(lobula_stream_parts STATIC ${sources})
target_include_directories(lobula_stream_parts PUBLIC ..)
target_link_libraries(lobula_stream_parts PUBLIC lobula lobula_telemetry PRIVATE PkgConfig::YAML)
target_link_libraries(lobula_stream_parts PRIVATE lobula_json nlohmann_json::nlohmann_json PkgConfig::GSTREAMER
                                                  ${CMAKE_DL_LIBS})
target_link_libraries(lobula_stream_parts PUBLIC PkgConfig::GSTREAMER PRIVATE CLI11::CLI11)
# Only declarations: the driver's libraries are loaded at run time.
find_path(NVCUVID_FOLDER ffnvcodec/dynlink_nvcuvid.h REQUIRED DOC "From the package libffmpeg-nvenc-dev")
target_include_directories(lobula_stream_parts SYSTEM PRIVATE ${NVCUVID_FOLDER})

add_executable(lobula_stream main.cpp)
set_target_properties(lobula_stream PROPERTIES OUTPUT_NAME lobula-stream)
target_link_libraries(lobula_stream PRIVATE lobula_stream_parts)
# These run once, and are slow to optimise.
file(GLOB startup flags.cpp config/*.cpp)
set_source_files_properties(${startup} PROPERTIES COMPILE_OPTIONS -O0)
lobula_link_library_first(lobula_stream)

if(LOBULA_INSTALL)
  install(TARGETS lobula_stream)
endif()
