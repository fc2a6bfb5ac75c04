# The Python package: an extension on the public headers, the Python files around it, and the command.
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir OUTPUT_VARIABLE pybind11_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "'" "" pybind11_folder "${pybind11_folder}") # A path with spaces comes quoted for a shell.
find_package(pybind11 3 CONFIG REQUIRED HINTS ${pybind11_folder})

pybind11_add_module(lobula_python NO_EXTRAS bindings.cpp shutdown.cpp)
target_link_libraries(lobula_python PRIVATE lobula lobula_json)
target_link_options(lobula_python PRIVATE LINKER:--exclude-libs,ALL) # The onnx package has classes of the same names.
target_link_options(lobula_python PRIVATE LINKER:--wrap=__gxx_personality_v0,--wrap=__cxa_atexit) # For shutdown.cpp.
set(package ${CMAKE_BINARY_DIR}/python/lobula)
set_target_properties(lobula_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS lobula_python lobula_cli DESTINATION lobula)
else()
  # With these links, PYTHONPATH=build/python imports the package from the checkout.
  file(MAKE_DIRECTORY ${package})
  file(GLOB files CONFIGURE_DEPENDS lobula/*.py lobula/*.pyi lobula/py.typed)
  foreach(file IN LISTS files ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/lobula)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
