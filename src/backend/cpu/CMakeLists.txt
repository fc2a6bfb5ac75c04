lobula_add_layer_sources()

pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET GLOBAL libhwy)
target_link_libraries(lobula PRIVATE PkgConfig::HIGHWAY)

# An element must get the same bits from every routine that may compute it, so the compiler may not fuse on its own.
set(simd_options -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND simd_options -fno-schedule-insns) # On Arm, that pass makes the product's inner loop spill.
endif()
set_source_files_properties(simd/routines.cpp TARGET_DIRECTORY lobula PROPERTIES COMPILE_OPTIONS "${simd_options}"
                                                                                 SKIP_PRECOMPILE_HEADERS ON)
