# Sourced by scripts/package: the libraries that go into the archives and the wheel, and the glibc that they link to.
# The sources compile as they always do. Only the link differs: static libraries, and an old glibc's symbols.
# shellcheck shell=bash disable=SC2034

# Each Debian package that has a part in what is shipped, and its static libraries.
readonly BUNDLED=(
  'libfmt-dev' 'libhwy-dev' # Debian has no static ones, so they are compiled below.
  'libprotobuf-dev protobuf' 'libxxhash-dev xxhash' 'libyaml-cpp-dev yaml-cpp' 'libexif-dev exif'
  'libjpeg62-turbo-dev jpeg' 'libpng-dev png16' 'zlib1g-dev z' 'libwebp-dev webp webpdemux'
  'libcli11-dev' 'nlohmann-json3-dev' 'libonnx-dev' 'libeigen3-dev' 'libstb-dev' 'fonts-dejavu-core' 'libstdc++6'
)
readonly BUNDLED_FOR_SERVER=(
  'libgrpc++-dev grpc++' 'libgrpc-dev grpc gpr upb address_sorting' 'libabsl-dev absl_*' 'libc-ares-dev cares'
  'libre2-dev re2' 'libssl-dev ssl crypto' 'libboost1.74-dev' 'rapidjson-dev'
)
readonly BUNDLED_FOR_VIDEO=('libmosquitto-dev' 'libsqlite3-dev sqlite3' 'libjs-chart.js' 'libffmpeg-nvenc-dev')
# These stay shared: a system's decoders and cameras, such as Jetson's, are plugins of its own GStreamer.
readonly GSTREAMER_LIBRARIES=(gstreamer-1.0 gst{base,app,video,rtsp,rtspserver}-1.0 {glib,gobject,gio}-2.0)

readonly PORTABLE=$PWD/build/portable

old_glibc() { echo "$PORTABLE/$1/glibc/$1-conda-linux-gnu/sysroot"; }

# conda-forge has 2.17 and 2.28. Debian's libstdc++ needs more than the first, and `check` refuses what the second adds.
# Debian's libgcc_s needs a newer glibc than either, so conda-forge's stands in for the old system's.
fetch_old_glibc() {
  local platform=linux-${1/x86_64/64} prefix=$PORTABLE/$1/glibc
  [[ ! -f $(old_glibc "$1")/lib64/libgcc_s.so.1 ]] || return 0
  step "Fetching an old glibc for $1"
  micromamba create --quiet --yes --prefix "$prefix" --platform "$platform" --override-channels --channel conda-forge \
    "sysroot_$platform=2.28" libgcc
  cp "$prefix/lib/libgcc_s.so.1" "$(old_glibc "$1")/lib64"
}

# fetch_source PACKAGE unpacks Debian's source of it into $PORTABLE/sources/PACKAGE, leaving apt's own lists alone.
fetch_source() {
  local sources=$PORTABLE/sources
  [[ ! -d $sources/$1 ]] || return 0
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$sources/debian.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$sources/lists" -o "Dir::Cache=$sources" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$sources"/{lists/partial,"$1.download"}
  # shellcheck disable=SC2016 # These are apt's variables.
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >"$sources/debian.list"
  [[ -s $sources/debian.list ]] || die "apt knows no Debian archive. On Debian 12, run apt-get update first"
  "${apt[@]}" update
  (cd "$sources/$1.download" && "${apt[@]}" source --download-only "$1")
  dpkg-source -q --no-copy --extract "$sources/$1.download"/*.dsc "$sources/$1"
}

# compile_library ARCHITECTURE PACKAGE TARGET CMAKE_OPTIONS... puts a static library into $PORTABLE/ARCHITECTURE/lib.
compile_library() {
  local folder=$PORTABLE/$1
  step "Compiling $2 for $1"
  fetch_source "$2"
  cmake -S "$PORTABLE/sources/$2" -B "$folder/$2" -G Ninja --log-level=ERROR -Wno-dev --no-warn-unused-cli \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$1" \
    -DCMAKE_C_COMPILER="$1-linux-gnu-gcc" -DCMAKE_CXX_COMPILER="$1-linux-gnu-g++" \
    -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG' -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DCMAKE_ARCHIVE_OUTPUT_DIRECTORY="$folder/lib" "${@:4}"
  cmake --build "$folder/$2" --target "$3"
}

# compile_missing_libraries ARCHITECTURE
compile_missing_libraries() {
  fetch_old_glibc "$1"
  compile_library "$1" libfmt-dev fmt -DFMT_TEST=OFF -DFMT_DOC=OFF
  compile_library "$1" libhwy-dev hwy -DBUILD_TESTING=OFF -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF
  "$1-linux-gnu-g++" -O2 -fPIC -c scripts/portable/newer_glibc.cpp -o "$PORTABLE/$1/newer_glibc.o"
}

debian_libraries() {
  [[ $1 == "$(uname -m)" ]] || printf %s "$PWD/build/aarch64/sysroot"
  echo "/usr/lib/$1-linux-gnu"
}

# compile_mosquitto ARCHITECTURE, which Debian has only as a shared library.
compile_mosquitto() {
  local debian
  debian=$(debian_libraries "$1")
  compile_library "$1" libmosquitto-dev libmosquitto_static -DWITH_STATIC_LIBRARIES=ON -DWITH_PIC=ON -DDOCUMENTATION=OFF \
    -DWITH_{BROKER,CLIENTS,APPS,PLUGINS,CJSON}=OFF -DCMAKE_SYSROOT="${debian%usr/lib/*}" \
    -DCMAKE_LIBRARY_ARCHITECTURE="$1-linux-gnu" -DCMAKE_C_FLAGS=-w
}

# link_gstreamer ARCHITECTURE adds it to the last link_launcher's options, for the programs that call it.
link_gstreamer() {
  local name
  {
    echo -Wl,--allow-shlib-undefined # Debian's build of it needs a newer glibc, but the system's is the one that runs.
    for name in "${GSTREAMER_LIBRARIES[@]}"; do printf '"%s"\n' "$(debian_libraries "$1")/lib$name.so"; done
  } >>"$PORTABLE/$1/link-options"
}

# link_launcher ARCHITECTURE PACKAGES... prints a CMAKE_CXX_LINKER_LAUNCHER, for those lines of BUNDLED.
link_launcher() {
  local folder=$PORTABLE/$1 debian glibc line words name
  debian=$(debian_libraries "$1")
  glibc=$(old_glibc "$1")
  # shellcheck disable=SC2206 # A name may be a pattern.
  {
    local options=("--sysroot=$glibc" "-B$glibc/usr/lib64" "-L$glibc/usr/lib64" "-L$glibc/lib64" -s -static-libstdc++
      "$folder/newer_glibc.o" '-Wl,--gc-sections,--as-needed,--start-group' "$folder"/lib/*.a)
    for line in "${@:2}"; do
      read -ra words <<<"$line"
      for name in "${words[@]:1}"; do options+=("$debian"/lib$name.a); done
    done
  }
  printf '"%s"\n' "${options[@]}" -Wl,--end-group -lpthread -ldl -lrt >"$folder/link-options"
  echo "$PWD/scripts/portable/link;$folder/link-options"
}

# copy_licenses FOLDER PACKAGES... copies the terms of those lines of BUNDLED, and the texts that they refer to.
copy_licenses() {
  local line
  for line in "${@:2}"; do install -Dm644 "/usr/share/doc/${line%% *}/copyright" "$1/${line%% *}.txt"; done
  cp -rL /usr/share/common-licenses "$1"
  {
    echo "These libraries are linked in, as Debian has them. \`apt-get source PACKAGE=VERSION\` fetches the source of each."
    echo "libexif is under the LGPL: Lobula's scripts/package links these programs anew, with whichever is installed."
    echo
    for line in "${@:2}"; do dpkg-query --show --showformat='${source:Package}=${source:Version}\n' "${line%% *}"; done
  } >"$1/README.txt"
}
