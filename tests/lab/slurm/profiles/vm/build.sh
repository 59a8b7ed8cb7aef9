# shellcheck shell=bash
# shellcheck disable=SC2154 # The lab script sources this after the files that set its variables.
# Builds the emulator's root, and the machine's image: a disk made from the hosts' root, and its memory after a boot.

build_vm() {
    local packages recipe
    packages=$(paste -sd, "$(profile_folder)/emulator-packages")
    export LAB_EMULATOR LAB_IMAGE
    LAB_EMULATOR=$cache/emulator-$suite-$(digest <<<"$packages")
    recipe=$(cd "$(profile_folder)" && find machine guest -type f | LC_ALL=C sort | xargs sha256sum)
    LAB_IMAGE=$cache/image-$(digest <<<"$LAB_ROOT $LAB_EMULATOR $recipe")
    # Only unpacked, because QEMU's packages can conflict with those of the machine.
    cached "$LAB_EMULATOR" bootstrap extract "$packages"
    cached "$LAB_IMAGE" build_image
}

build_image() {
    say "booting the virtual machine to save it in $1; this takes a minute or two, once"
    mkdir -m 700 "$1"
    cp -r "$(profile_folder)"/{machine,guest} "$1/"
    LAB_IMAGE=$1 unshare --pid --mount --net --fork --kill-child --mount-proc "$1/machine/make-image" </dev/null
}
