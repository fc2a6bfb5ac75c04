# What the long-running programs share. Of the library it needs only the exceptions, which are all in a header.
find_package(Boost 1.74 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp http/*.cpp)
add_library(lobula_service STATIC ${sources})
target_include_directories(lobula_service PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(lobula_service PUBLIC fmt::fmt Threads::Threads PRIVATE Boost::boost OpenSSL::SSL ZLIB::ZLIB)

# The broker and the database are apart, so that the server needs neither.
if(LOBULA_STREAM OR LOBULA_HUB)
  pkg_check_modules(MOSQUITTO REQUIRED IMPORTED_TARGET libmosquitto)
  find_package(SQLite3 REQUIRED)
  add_library(lobula_telemetry STATIC telemetry/database.cpp telemetry/mqtt.cpp)
  target_link_libraries(lobula_telemetry PUBLIC lobula_service PRIVATE PkgConfig::MOSQUITTO SQLite::SQLite3)
endif()
