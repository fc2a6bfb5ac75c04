# A project of its own, which uses an installed Lobula.
cmake_minimum_required(VERSION 3.16)
project(lobula_examples LANGUAGES CXX)

find_package(lobula 0.1 REQUIRED)

add_executable(detect detect.cpp)
target_link_libraries(detect PRIVATE lobula::lobula)
