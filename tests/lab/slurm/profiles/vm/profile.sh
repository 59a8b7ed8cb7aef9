# shellcheck shell=bash
# The only node is a virtual machine, with Debian's kernel, systemd, cgroups and a BMC.

export LAB_VM=node01
# Older releases' QEMU cannot restore from a file.
# shellcheck disable=SC2034 # Used by the lab script.
hosts=(head "$LAB_VM") suite=trixie

# shellcheck source=build.sh
. "$(profile_folder)/build.sh"
# shellcheck source=control.sh
. "$(profile_folder)/control.sh"
# shellcheck source=faults.sh
. "$(profile_folder)/faults.sh"

all_idle() { [[ $(on head sinfo -h -N -o %T) == idle ]]; }
