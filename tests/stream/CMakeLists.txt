add_executable(lobula_test_camera camera/camera.cpp)
set_target_properties(lobula_test_camera PROPERTIES OUTPUT_NAME lobula-test-camera)
target_link_libraries(lobula_test_camera PRIVATE PkgConfig::GSTREAMER)

foreach(topic cameras files gpu limits outputs)
  add_test(NAME Stream.${topic} COMMAND ${Python_EXECUTABLE} -m pytest -ra -p no:cacheprovider tests/stream/test_${topic}.py
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(Stream.${topic} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
