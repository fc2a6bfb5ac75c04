# Sourced by the other scripts, which then run in the root of the checkout.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly CORE_PACKAGES=(
  g++ cmake ninja-build pkg-config
  libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libyaml-cpp-dev
  libprotobuf-dev protobuf-compiler libonnx-dev
  libhwy-dev libeigen3-dev
  libjpeg-dev libpng-dev libwebp-dev libexif-dev libstb-dev fonts-dejavu-core
  libcurl4-openssl-dev ca-certificates
)
readonly SERVE_PACKAGES=(libboost-dev libgrpc++-dev libssl-dev zlib1g-dev rapidjson-dev)
readonly HUB_PACKAGES=(libboost-dev libssl-dev zlib1g-dev libmosquitto-dev libsqlite3-dev libjs-chart.js)
readonly STREAM_PACKAGES=(
  libboost-dev libssl-dev zlib1g-dev libmosquitto-dev libsqlite3-dev
  libgstreamer-plugins-base1.0-dev libgstrtspserver-1.0-dev libffmpeg-nvenc-dev
)
readonly GSTREAMER_PLUGINS=(gstreamer1.0-{plugins-base,plugins-good,plugins-bad,plugins-ugly,libav,x})
readonly TEST_PACKAGES=(libgtest-dev libonnx-testdata)
readonly PYTHON_TEST_PACKAGES=(pybind11==3.1.0 pytest numpy pillow onnx 'tritonclient[http,grpc]' selenium paho-mqtt)

step() { printf '\n== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

apt_get_as_root() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
  if ((EUID == 0)); then
    "${command[@]}"
  elif command -v sudo >/dev/null; then
    sudo "${command[@]}"
  else
    die "this needs root, and there is no sudo. As root, run: apt-get $*"
  fi
}

# Installs those of the named Debian packages that are missing. With none missing, it needs neither root nor a network.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    step "This is not Debian or Ubuntu. Going on as if the equivalents of these were installed: $*"
    return
  fi
  local installed package missing=()
  # A package also counts if another provides it, as pkgconf provides pkg-config.
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides} \n' | grep '^installed ' | tr ',\n' '  ')
  for package in "$@"; do
    [[ $installed == *" $package "* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  step "Installing ${missing[*]}"
  # One broken third-party source fails the update, though the packages are still to be had.
  apt_get_as_root update || true
  apt_get_as_root install -y --no-install-recommends "${missing[@]}"
}

# download_package NAME FOLDER fetches a Debian package without installing it.
download_package() (
  cd "$2"
  local download=(apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1")
  if ! "${download[@]}" 2>/dev/null; then
    apt_get_as_root update || true
    "${download[@]}"
  fi
)

# Installs Python packages into the virtual environment build/venv.
install_python_packages() {
  install_packages python3-venv
  [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
  build/venv/bin/pip install --quiet --disable-pip-version-check "$@"
}

# Puts Arm's libraries, and those named, into build/aarch64/sysroot. They are unpacked, not installed, so that the
# system's own stay.
unpack_arm_libraries() {
  local arm=$PWD/build/aarch64 libraries package
  mapfile -t libraries < <(printf '%s\n' "${CORE_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "$@" | grep -e '-dev$')
  [[ $(cat "$arm/sysroot/packages" 2>/dev/null) != "${libraries[*]}" ]] || return 0
  step "Fetching Arm's libraries"
  mkdir -p "$arm"/{apt/lists/partial,apt/archives/partial,sysroot}
  touch "$arm/apt/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
    -o "Dir::State=$arm/apt" -o "Dir::State::status=$arm/apt/status" -o "Dir::Cache=$arm/apt")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends libc6-dev libstdc++6 "${libraries[@]}"
  for package in "$arm"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$arm/sysroot"; done
  # Where the packages keep everything under /usr, the loader is still looked for in /lib.
  [[ -e $arm/sysroot/lib ]] || ln -s usr/lib "$arm/sysroot/lib"
  echo "${libraries[*]}" >"$arm/sysroot/packages"
}

# Configures and builds one preset of CMakePresets.json. Further arguments go to cmake.
build() {
  step "Building"
  cmake --preset "$1" --log-level=WARNING "${@:2}"
  cmake --build --preset "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# Builds the tests, the server, the video pipeline, the hub, and the Python package for build/venv, in one preset.
build_tests() {
  install_packages python3-dev openssl "${SERVE_PACKAGES[@]}" "${STREAM_PACKAGES[@]}" "${HUB_PACKAGES[@]}"
  install_python_packages "${PYTHON_TEST_PACKAGES[@]}"
  # Only for its Triton client. Inside the environment, pip would complain of the PyTorch that it lacks.
  [[ -d build/ultralytics ]] || install_python_packages --no-deps --target build/ultralytics ultralytics==8.4.190
  build "$1" -DLOBULA_SERVE=ON -DLOBULA_STREAM=ON -DLOBULA_HUB=ON -DLOBULA_PYTHON=ON \
    -DPython_EXECUTABLE="$PWD/build/venv/bin/python"
}

# Puts nginx and mosquitto into build. Installing them would start a web server and a broker on this machine.
unpack_servers() {
  local server libraries
  for server in nginx mosquitto; do
    if [[ ! -e build/$server/usr/sbin/$server ]] && command -v apt-get >/dev/null; then
      step "Unpacking $server into build/$server"
      rm -rf "build/$server" && mkdir "build/$server"
      download_package "$server" "build/$server"
      mapfile -t libraries < <(dpkg-deb --field "build/$server"/*.deb Depends | grep -oP '(^|, )\Klib[^ ,]+')
      install_packages "${libraries[@]}"
      dpkg-deb --extract "build/$server"/*.deb "build/$server"
    fi
  done
}
