# shellcheck shell=bash
# shellcheck disable=SC2154 # The lab script sources this after the files that set its variables.
# Builds and caches what is slow to make: a Debian root for each scheduler, and the compiled helpers.

cache=/var/cache/nodetriage-lab
suite=${LAB_SUITE:-trixie}

digest() { sha256sum | cut -c1-12; }

package_list() {
    local lists=("$LAB_SOURCE/packages" "$LAB_SOURCE/$LAB_FLAVOUR/packages")
    [[ ! -f $(profile_folder)/packages ]] || lists+=("$(profile_folder)/packages")
    sort -u "${lists[@]}" | paste -sd,
}

# Prints nothing where apt has no Debian source (Ubuntu); mmdebstrap then uses its own default.
debian_mirror() {
    # shellcheck disable=SC2016 # apt expands the field, not the shell.
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Created-By: Packages' | sed -n 1p
}

build_root() { bootstrap apt "$(package_list)" "$1"; }

# bootstrap VARIANT PACKAGES TARGET
bootstrap() {
    local target=$3 mirror=${LAB_MIRROR:-$(debian_mirror)} log=${3%.partial}.log
    say "building the $suite root for $LAB_FLAVOUR in $target; this takes a minute or two, once"
    # A mount namespace of its own, so that an interrupted build leaves no mount behind.
    # Grid Engine's package does not install unless the host's name resolves. A kernel needs no initramfs.
    # shellcheck disable=SC2016 # Expanded by mmdebstrap's shell.
    INITRD=No unshare --mount mmdebstrap --variant="$1" --include="$2" \
        --essential-hook='echo "127.0.0.1 localhost $(hostname)" >"$1/etc/hosts"' \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
        "$suite" "$target" ${mirror:+"$mirror"} </dev/null >"$log" 2>&1 || {
        tail -n 20 "$log" >&2
        die "could not build the root; see $log"
    }
}

build_helpers() {
    mkdir -p "$1/usr/local/lib" "$1/usr/local/sbin"
    gcc -O2 -shared -fPIC -o "$1/usr/local/lib/hardware.so" "$LAB_SOURCE/src/hardware.c"
    # Static, because the root's C library may be older than the machine's.
    gcc -O2 -static -o "$1/usr/local/sbin/hold-exit" "$LAB_SOURCE/src/hold-exit.c"
}

# cached TARGET BUILDER...: the rename is last, so a folder under its final name is complete.
cached() {
    [[ -d $1 ]] && return
    mkdir -p "$cache"
    (
        flock 9
        [[ -d $1 ]] && exit
        rm -rf --one-file-system "$1.partial"
        "${@:2}" "$1.partial" 9>&-
        mv "$1.partial" "$1"
    ) 9>"$1.lock"
}

# Builds what the loaded scheduler and profile need.
build() {
    [[ $suite =~ ^[a-z]+$ ]] || die "LAB_SUITE must name a Debian release, such as trixie"
    export LAB_ROOT LAB_HELPERS
    LAB_ROOT=$cache/$suite-$(package_list | digest)
    LAB_HELPERS=$cache/helpers-$(cat "$LAB_SOURCE"/src/*.c | digest)
    cached "$LAB_ROOT" build_root
    cached "$LAB_HELPERS" build_helpers
    [[ -z $LAB_VM ]] || build_vm
}

# build_all [SCHEDULER]
build_all() {
    local scheduler profile
    (($#)) || set -- "${schedulers[@]}"
    for scheduler; do
        check_scheduler "$scheduler"
        (load_scheduler "$scheduler"; build)
        for profile in "$LAB_SOURCE/$scheduler"/profiles/*; do
            [[ ! -d $profile ]] || (load_scheduler "$scheduler" "${profile##*/}"; build)
        done
    done
}
