# What tools/wine and tools/qemu share. Each defines `home`, `set_up` and `install`.
project=$(realpath "$(dirname "$0")/..")
metadata=$project/build/metadata
export OPENVINO_TELEMETRY_OPTOUT=1 ORT_DISABLE_TELEMETRY=1
unset PYTHONDONTWRITEBYTECODE # Emulated, compiling every module at each start takes minutes.

need_debian() {
    dpkg -s "$@" &> /dev/null && return
    local apt=(apt-get -qq -o DPkg::Lock::Timeout=600)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "$@"
}

# Installs into the folder $1. Further arguments name the platform.
pip_install() {
    python3 -m pip install -q --upgrade --no-compile --python-version 3.11 --only-binary=:all: \
        -r "$home/missing.txt" --target "$@"
}

# Several checkouts can share one home, so packages are only ever added.
prepare() (
    mkdir -p "$home"
    exec >&2 9> "$home/lock"
    flock 9
    [ "$metadata/requirements.txt" -nt "$project/pyproject.toml" ] ||
        python3 "$project/tools/metadata.py" "$metadata"
    if [ ! -e "$home/installed.txt" ]; then
        set_up 9>&-
        touch "$home/installed.txt"
    fi
    if grep -vxFf "$home/installed.txt" "$metadata/requirements.txt" > "$home/missing.txt"; then
        install
        cat "$home/missing.txt" >> "$home/installed.txt"
    fi
)
