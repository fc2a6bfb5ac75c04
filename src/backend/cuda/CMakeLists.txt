lobula_add_layer_sources()

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.cuh)
lobula_embed(kernel_files ${CMAKE_CURRENT_SOURCE_DIR}/kernels ${kernels})
target_link_libraries(lobula PRIVATE ${CMAKE_DL_LIBS})
