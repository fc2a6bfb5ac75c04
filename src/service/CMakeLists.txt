# What the long-running programs share. Of the library it needs only the exceptions, which are all in a header.
find_package(Boost 1.74 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp http/*.cpp)
add_library(lobula_service STATIC ${sources})
target_include_directories(lobula_service PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(lobula_service PUBLIC fmt::fmt Threads::Threads PRIVATE Boost::boost OpenSSL::SSL ZLIB::ZLIB)
