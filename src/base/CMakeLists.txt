lobula_add_layer_sources()

pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
target_link_libraries(lobula PRIVATE PkgConfig::XXHASH)
