# shellcheck shell=bash
# What the scripts in setup/ install with. Everything goes into one cache directory, and nothing
# onto the host. Each function does its work once, and again when its list of packages changes.
set -euo pipefail

E2E=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/custody-e2e
# The last release, from which the tests upgrade.
RELEASED_COMMIT=efeb8162af907bc1443c19bbedfa6e30034c322c

say() { echo "e2e: $*" >&2; }
die() { say "$*"; exit 2; }

# once NAME WANTED COMMAND...: runs COMMAND to fill $CACHE/NAME, unless that holds WANTED already.
once() (
  local name=$1 wanted=$2
  mkdir -p "$CACHE"
  exec 9>>"$CACHE/$name.stamp"
  flock 9
  [[ $(<"$CACHE/$name.stamp") != "$wanted" ]] || exit 0
  say "installing $name"
  : >"$CACHE/$name.stamp"
  rm -rf "${CACHE:?}/$name"
  "${@:3}" >&2
  echo "$wanted" >&9
)

# conda_packages NAME PACKAGE=VERSION...: programs from conda-forge, in $CACHE/NAME/bin.
conda_packages() {
  command -v micromamba >/dev/null || die "micromamba is needed: https://mamba.readthedocs.io"
  once "$1" "${*:2}" micromamba create --quiet --yes --root-prefix "$CACHE/.conda" \
    --prefix "$CACHE/$1" --override-channels --channel conda-forge "${@:2}"
}

# debian_packages NAME PACKAGE...: just these packages, unpacked under $CACHE/NAME.
debian_packages() { once "$1" "${*:2}" unpack_debian "$CACHE/$1" "${@:2}"; }

unpack_debian() {
  local work=$1/.apt deb
  local options=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
  mkdir -p "$work/lists/partial"
  apt-get "${options[@]}" update
  (cd "$work" && apt-get "${options[@]}" download "${@:2}")
  for deb in "$work"/*.deb; do dpkg-deb --extract "$deb" "$1"; done
  rm -rf "$work"
}

# python_packages NAME [INTERPRETER]: peers/NAME/requirements.txt, as the environment $CACHE/NAME.
python_packages() {
  once uv uv==0.14.0 install_uv uv==0.14.0
  once "$1" "$(<"$E2E/peers/$1/requirements.txt")" make_environment "$1" "${2:-python3}"
}

install_uv() {
  python3 -m venv "$CACHE/uv"
  "$CACHE/uv/bin/pip" install --quiet --disable-pip-version-check "$1"
}

make_environment() {
  local uv=("$CACHE/uv/bin/uv" --quiet --cache-dir "$CACHE/.uv")
  "${uv[@]}" venv --python "$2" "$CACHE/$1"
  "${uv[@]}" pip install --python "$CACHE/$1" --requirement "$E2E/peers/$1/requirements.txt"
}

# node_packages NAME: Node, and peers/NAME/package.json as peers/NAME/node_modules.
node_packages() {
  conda_packages node nodejs=22.22
  once "$1.npm" "$(<"$E2E/peers/$1/package.json")" install_modules "$1"
  ln -sfn "$CACHE/$1.npm/node_modules" "$E2E/peers/$1/node_modules"
}

install_modules() {
  install -D --mode 644 "$E2E/peers/$1/package.json" "$CACHE/$1.npm/package.json"
  PATH=$CACHE/node/bin:$PATH npm install --prefix "$CACHE/$1.npm" --loglevel error --no-audit --no-fund
}

# browser: what peers/browser needs. Chromium has too many parts to unpack into the cache, so if
# the host has none, this one thing is installed there.
browser() {
  node_packages browser
  command -v chromium >/dev/null && return
  ((EUID == 0)) || die "chromium is needed on PATH; on Debian, run: sudo apt-get install chromium"
  say "installing chromium"
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends chromium >/dev/null
}

# released_programs: debug builds of the last release's programs, and its charts, in $CACHE/released.
released_programs() { once released "$RELEASED_COMMIT" build_release "$RELEASED_COMMIT" "$CACHE/released"; }

build_release() (
  local cargo=${CARGO:-cargo} build_dir
  cd "$E2E/.."
  git cat-file -e "$1^{commit}" 2>/dev/null ||
    die "the upgrade tests need commit $1, which this checkout lacks; in a shallow clone, run: git fetch --unshallow"
  mkdir -p "$2/source"
  git archive "$1" | tar --extract --touch --directory "$2/source"
  # Both versions build in one directory, so that they share their dependencies. Cargo keeps the
  # crates that were built through a wrapper apart, so neither version's replace the other's.
  # --examples gives the dependencies the features that they have in a build of the tests.
  build_dir=$("$cargo" metadata --no-deps --format-version 1 | jq --raw-output .build_directory)
  CARGO_BUILD_BUILD_DIR=$build_dir CARGO_INCREMENTAL=0 RUSTC_WORKSPACE_WRAPPER=env \
    "$cargo" build --locked --manifest-path "$2/source/Cargo.toml" --target-dir "$2/target" \
    --workspace --examples --bin custody --bin custody-operator
  cp -r "$2"/target/debug/custody{,-operator} "$2/source/charts" "$2"
  rm -r "$2/source" "$2/target"
)
