# shellcheck shell=bash
# Slurm as a production site has it. files/etc/slurm/slurm.conf shows the nodes and the partitions.

node_name() { if [[ $1 == node03 ]]; then echo gpu01; else echo "$1"; fi; }

all_idle() { [[ $(on head sinfo -h -N -p batch,gpu -o %T | paste -sd' ') == 'idle idle idle idle' ]]; }

partition_of() { if [[ $1 == node03 ]]; then echo gpu; else echo batch; fi; }
