# A project of its own, which uses an installed Lobula.
cmake_minimum_required(VERSION 3.16)
project(lobula_examples LANGUAGES CXX)

find_package(lobula 0.1 REQUIRED)

foreach(example detect own_head own_operator)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE lobula::lobula)
endforeach()
