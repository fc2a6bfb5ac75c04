add_library(lobula_mock_nvml SHARED ../mock_driver/nvml.cpp)
set_target_properties(lobula_mock_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                                                  LIBRARY_OUTPUT_DIRECTORY ../mock_driver)

foreach(topic batching gpu page perf_analyzer pictures protocol replicas repository safety shared_memory)
  add_test(NAME Serve.${topic} COMMAND ${Python_EXECUTABLE} -m pytest -ra -p no:cacheprovider tests/serve/test_${topic}.py
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(Serve.${topic} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
