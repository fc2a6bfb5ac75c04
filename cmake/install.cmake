# What `cmake --install` and CPack deliver: the command, the headers, a shared library and its CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The static library's objects, linked once more. A program then needs none of our dependencies' development files.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(lobula_shared SHARED $<TARGET_OBJECTS:lobula>)
target_link_libraries(lobula_shared PRIVATE lobula)
target_link_options(lobula_shared PRIVATE LINKER:--version-script=${exports})
target_include_directories(lobula_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(lobula_shared INTERFACE cxx_std_20)
# Structs gain fields in a minor release, so its number is part of the binary interface's.
set_target_properties(
  lobula_shared
  PROPERTIES OUTPUT_NAME lobula
             EXPORT_NAME lobula
             VERSION ${PROJECT_VERSION}
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
             LINK_DEPENDS ${exports})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lobula)
write_basic_package_version_file(lobulaConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS lobula_cli)
install(TARGETS lobula_shared EXPORT lobula)
install(EXPORT lobula NAMESPACE lobula:: FILE lobulaConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/lobulaConfigVersion.cmake DESTINATION ${package_folder})
install(DIRECTORY include/lobula TYPE INCLUDE)
install(FILES CONTRIBUTING.md LICENSE README.md TYPE DOC)
install(DIRECTORY deploy docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT Lobula CACHE STRING "The Maintainer field of the .deb")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, ca-certificates") # Loaded at the first download.
if(LOBULA_STREAM) # Loaded for the sources and outputs that need them.
  foreach(plugins plugins-base plugins-good plugins-bad plugins-ugly libav x)
    string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", gstreamer1.0-${plugins}")
  endforeach()
endif()
include(CPack)
