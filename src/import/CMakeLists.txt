lobula_add_layer_sources()

# Only ONNX's schema is used. Its library would reject every file newer than itself.
find_package(Protobuf REQUIRED)
find_file(ONNX_SCHEMA onnx/onnx.proto REQUIRED DOC "onnx.proto, from the package libonnx-dev")
get_filename_component(onnx_schema_folder ${ONNX_SCHEMA} DIRECTORY)
add_custom_command(
  OUTPUT onnx.pb.cc onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=lite:. -I${onnx_schema_folder} ${ONNX_SCHEMA}
  DEPENDS ${ONNX_SCHEMA})
add_library(lobula_schemas STATIC onnx.pb.cc)
target_include_directories(lobula_schemas SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(lobula_schemas PRIVATE -O0 -w) # Reading a model is mostly copying its weights.
target_link_libraries(lobula_schemas PUBLIC protobuf::libprotobuf)
target_link_libraries(lobula PRIVATE lobula_schemas)

# A prototxt is protobuf's text format, which the lite classes cannot read.
add_custom_command(
  OUTPUT import/caffe/schema.pb.cc import/caffe/schema.pb.h
  COMMAND protobuf::protoc --cpp_out=. -I${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR}/caffe/schema.proto
  DEPENDS caffe/schema.proto)
target_sources(lobula_schemas PRIVATE import/caffe/schema.pb.cc)

# libcurl is loaded at the first download, so only its header is needed here.
find_package(CURL REQUIRED)
find_package(nlohmann_json REQUIRED)
target_include_directories(lobula SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_link_libraries(lobula PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
