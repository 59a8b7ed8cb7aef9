# shellcheck shell=bash
# What the building and the running of the machine share. LAB_IMAGE is its image, and $parts a folder for one run.

parts=/run/vm

# The emulator's programs need the C library of their own root.
emulator=("$LAB_EMULATOR/usr/lib64/ld-linux-x86-64.so.2" --library-path "$LAB_EMULATOR/usr/lib/x86_64-linux-gnu")

# make_parts: the switch must exist.
make_parts() {
    mkdir -p "$parts"
    mount -t tmpfs -o mode=700,size=4g tmpfs "$parts"
    ip link set lo up
    ip tuntap add to-vm mode tap
    ip link set to-vm master switch up
}

# exec_qemu HOME_FOLDER OPTION...: a saved state can only be restored on the same devices. The kernel's options from
# `quiet` on save a third of the boot. The chipset's watchdog would reset a machine that has panicked.
exec_qemu() {
    local kernel='console=ttyS0 net.ifnames=0 quiet mitigations=off cryptomgr.notests no_timer_check tsc=reliable'
    QEMU_MODULE_DIR=$LAB_EMULATOR/usr/lib/x86_64-linux-gnu/qemu exec "${emulator[@]}" \
        "$LAB_EMULATOR/usr/bin/qemu-system-x86_64" -L "$LAB_EMULATOR/usr/share/qemu" -L "$LAB_EMULATOR/usr/share/seabios" \
        -machine q35 -accel tcg,tb-size=256 -cpu Nehalem -m 1024 -nodefaults -no-user-config -display none \
        -action watchdog=none \
        -kernel "$LAB_IMAGE/vmlinuz" -initrd "$LAB_IMAGE/initrd" -append "root=/dev/vda rw $kernel" \
        -chardev "file,id=console,path=$parts/console,append=on" -serial chardev:console \
        -monitor "unix:$parts/monitor,server,nowait" \
        -device virtio-blk-pci,drive=root -device virtio-rng-pci \
        -netdev tap,id=net,ifname=to-vm,script=no,downscript=no -device virtio-net-pci,netdev=net,romfile= \
        -virtfs "local,path=$1,mount_tag=home,security_model=passthrough" \
        -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off -device pcie-root-port,id=slot1,chassis=1 \
        -object "memory-backend-file,id=erst,mem-path=$parts/erst,size=0x40000,share=on" -device acpi-erst,memdev=erst \
        -chardev socket,id=ipmi,host=127.0.0.1,port=9002,reconnect-ms=1000 \
        -device ipmi-bmc-extern,id=bmc,chardev=ipmi -device isa-ipmi-kcs,bmc=bmc,irq=5 "${@:2}"
}
