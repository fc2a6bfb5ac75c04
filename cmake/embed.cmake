# lobula_embed(FUNCTION ROOT FILES...) compiles files into the library and defines
#   std::span<const lobula::EmbeddedFile> lobula::FUNCTION();
# Each file is named by its path relative to ROOT. See src/base/embedded.h.
function(lobula_embed function root)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DROOT=${root} "-DFILES=${ARGN}" -DSOURCE=${source} -P
            ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  add_library(${function} OBJECT ${source})
  target_include_directories(${function} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_sources(lobula PRIVATE $<TARGET_OBJECTS:${function}>)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  foreach(path IN LISTS FILES)
    file(RELATIVE_PATH name ${ROOT} ${path})
    file(SIZE ${path} size)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND entries "    {\"${name}\", {\"${bytes}\", ${size}}},\n")
  endforeach()
  file(WRITE ${SOURCE} "#include \"base/embedded.h\"\nnamespace lobula {\n"
                       "std::span<const EmbeddedFile> ${FUNCTION}() {\n  static const EmbeddedFile files[] = {\n"
                       "${entries}  };\n  return files;\n}\n}\n")
endif()
