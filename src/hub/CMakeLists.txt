# lobula-hub. It runs no model, so it does not link the library.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED NO_CMAKE_FIND_ROOT_PATH
          DOC "Chart.js 3, from the package libjs-chart.js")

file(READ assets/page.html page_html)
file(GLOB assets CONFIGURE_DEPENDS assets/*.js assets/*.css)
list(APPEND assets ${CHART_JS} ${PROJECT_SOURCE_DIR}/src/service/http/base.css)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS assets/page.html ${assets})
set(files "")
foreach(asset IN LISTS assets)
  cmake_path(GET asset FILENAME name)
  file(READ ${asset} text)
  string(APPEND files "File{\"${name}\", R\"asset(${text})asset\"sv},\n")
endforeach()
configure_file(assets.h.in generated/hub/assets.h @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lobula_hub ${sources})
set_target_properties(lobula_hub PROPERTIES OUTPUT_NAME lobula-hub)
target_include_directories(lobula_hub SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(lobula_hub PRIVATE lobula_telemetry CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS
                                                   LOBULA_VERSION="${PROJECT_VERSION}")

if(LOBULA_INSTALL)
  install(TARGETS lobula_hub)
  install(FILES /usr/share/doc/libjs-chart.js/copyright TYPE DOC RENAME LICENSE.chart.js OPTIONAL)
endif()
