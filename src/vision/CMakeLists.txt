lobula_add_layer_sources()

pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET GLOBAL libjpeg libpng libwebp libwebpdemux libexif)
target_link_libraries(lobula PRIVATE PkgConfig::CODECS)

pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-cpp)
target_link_libraries(lobula PRIVATE PkgConfig::YAML)

find_path(EIGEN_INCLUDE_DIR eigen3/Eigen/Core REQUIRED)
target_include_directories(lobula SYSTEM PRIVATE ${EIGEN_INCLUDE_DIR})

find_path(STB_INCLUDE_DIR stb/stb_truetype.h REQUIRED)
target_include_directories(lobula SYSTEM PRIVATE ${STB_INCLUDE_DIR})

find_file(
  LOBULA_LABEL_FONT DejaVuSans.ttf
  PATHS /usr/share/fonts
  PATH_SUFFIXES truetype/dejavu dejavu dejavu-sans-fonts TTF
  DOC "The TrueType font of drawn labels (package fonts-dejavu-core)" REQUIRED)
cmake_path(GET LOBULA_LABEL_FONT PARENT_PATH font_folder)
lobula_embed(label_font_files ${font_folder} ${LOBULA_LABEL_FONT})
