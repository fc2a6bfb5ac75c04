set(topics collecting dashboard routes)
if(LOBULA_STREAM)
  list(APPEND topics device faces outbox)
endif()
foreach(topic IN LISTS topics)
  add_test(NAME Hub.${topic} COMMAND ${Python_EXECUTABLE} -m pytest -ra -p no:cacheprovider tests/hub/test_${topic}.py
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(Hub.${topic} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
