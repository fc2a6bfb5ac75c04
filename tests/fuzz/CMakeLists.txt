# The fuzz targets. With LOBULA_FUZZ they make a program; otherwise they only compile, so that they keep up.
set(targets main.cpp models.cpp pipeline.cpp requests.cpp left_out.cpp)
if(NOT LOBULA_FUZZ)
  add_library(lobula_fuzz OBJECT ${targets})
  target_compile_options(lobula_fuzz PRIVATE -O0)
  target_link_libraries(lobula_fuzz PRIVATE lobula lobula_service)
  return()
endif()

# Instrumented code is slow to compile, so this takes only what reads a model, a configuration or a request.
get_target_property(parsers lobula SOURCES)
list(FILTER parsers INCLUDE REGEX "/src/(base|graph|import|vision/description|vision/heads)/")
list(FILTER parsers EXCLUDE REGEX "/import/hub/|/heads/(reading|slots|tiles)\\.cpp$")
foreach(source engine/options serve/grpc/inference serve/http/inference serve/json serve/models/regions
               serve/models/request serve/models/served_model serve/models/settings serve/models/signature
               service/access service/http/message service/text service/workers stream/address)
  list(APPEND parsers ${PROJECT_SOURCE_DIR}/src/${source}.cpp)
endforeach()
file(GLOB pipeline_parsers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/stream/config/*.cpp)

add_executable(lobula_fuzz ${targets} ${parsers} ${pipeline_parsers})
foreach(property COMPILE_DEFINITIONS INCLUDE_DIRECTORIES LINK_LIBRARIES)
  get_target_property(value lobula ${property})
  set_property(TARGET lobula_fuzz PROPERTY ${property} ${value})
endforeach()
target_link_libraries(lobula_fuzz PRIVATE lobula_serve_schemas z crypto)
target_link_options(lobula_fuzz PRIVATE -fsanitize=fuzzer)
target_compile_options(lobula_fuzz PRIVATE -O1)
target_compile_options(lobula_serve_schemas PRIVATE -O0)
lobula_precompile_headers(lobula_fuzz)
# RapidJSON 1.1 adds to the null pointer of its empty stack before it grows.
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/serve/json.cpp PROPERTIES COMPILE_OPTIONS
                                                                                -fno-sanitize=pointer-overflow)
