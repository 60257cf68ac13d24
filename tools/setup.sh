# Sourced by the scripts here and by bench/run: installs what is missing, and builds.
# Debian's packages are used where apt is there, and conda-forge's, in .deps, otherwise.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
deps=$root/.deps

say() { echo "$*" >&2; }
uses_apt() { [[ ${REWRITE_PACKAGES:-apt} == apt ]] && command -v apt-get >/dev/null; }

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

install_with_apt() {
  local missing=() package as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2 </dev/null && return
  [[ ${missing[*]} != *-22* ]] || say "Debian 12 has clang 22 in the suite bookworm-security, which apt's sources must list."
  exit 2
}

install_with_conda() {
  local missing=() package conda verb=install
  for package; do
    compgen -G "$deps/conda-meta/${package%%=*}-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  if ((${#missing[@]})); then
    conda=$(find_conda) ||
      { say "Neither apt-get nor micromamba, mamba or conda is here. Install one, or these: ${missing[*]}"; exit 2; }
    [[ -d $deps/conda-meta ]] || verb=create
    say "Installing from conda-forge into $deps: ${missing[*]}"
    "$conda" $verb -y -q -p "$deps" --override-channels -c conda-forge "${missing[@]}" >&2
  fi
  export PATH=$deps/bin:$PATH CMAKE_PREFIX_PATH=$deps${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
}

# Takes Debian's names, then conda-forge's.
install() {
  # shellcheck disable=SC2086
  if uses_apt; then install_with_apt $1; else install_with_conda $2; fi
}

install_build_tools() {
  install "g++ cmake ninja-build tao-pegtl-dev libflatbuffers-dev libcli11-dev libfmt-dev libabsl-dev libeigen3-dev
           libprotobuf-dev libre2-dev libsnappy-dev nlohmann-json3-dev" \
          "cxx-compiler cmake ninja cpp-pegtl flatbuffers cli11 fmt libabseil eigen libprotobuf re2 snappy
           nlohmann_json"
}

# Makes .venv from requirements.txt; given a suffix, .venv-SUFFIX from requirements-SUFFIX.txt.
install_python() {
  local venv=$root/.venv${1:+-$1} requirements=$root/tools/requirements${1:+-$1}.txt
  install "python3 python3-venv" "python=3.12"
  cmp -s "$requirements" "$venv/requirements.txt" && return
  say "Installing into $venv: $(grep -o '^[a-z][a-z-]*' "$requirements" | xargs)"
  python3 -m venv "$venv" &&
    "$venv/bin/pip" install -q --disable-pip-version-check -r "$requirements" >&2 &&
    cp "$requirements" "$venv/requirements.txt"
}

# Kaldi's programs judge the Kaldi adapter. Only conda-forge has them.
install_kaldi() {
  [[ -x $root/.kaldi/bin/nnet3-compute ]] && return
  local conda
  conda=$(find_conda) || return
  say "Installing from conda-forge into $root/.kaldi: kaldi"
  "$conda" create -y -q -p "$root/.kaldi" --override-channels -c conda-forge 'kaldi=5.5.1172=cpu*' >&2
}

# Builds one target; further arguments go to CMake. A build that has nothing to do says nothing.
build_target() {
  local target=$1 log=$build/build.log generator=()
  shift
  mkdir -p "$build"
  [[ -f $build/CMakeCache.txt ]] || generator=(-G Ninja)
  [[ -x $build/rewrite ]] || say "Building $build/rewrite; the first time takes a few minutes."
  {
    if (($#)) || [[ ! -f $build/cmake_install.cmake ]]; then
      cmake -S "$root" -B "$build" "${generator[@]}" -DCMAKE_BUILD_TYPE=Release "$@"
    fi && cmake --build "$build" --target "$target" --parallel "$(getconf _NPROCESSORS_ONLN)"
  } >"$log" 2>&1 </dev/null || { cat "$log" >&2; exit 2; }
}
