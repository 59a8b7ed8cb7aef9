# shellcheck shell=sh

# With PrivateData, squeue shows an ordinary account an empty queue and exits 0.
if [ "$(id -u)" != 0 ] && scontrol show config | grep -qE '^PrivateData *=.*jobs'; then
    echo "PrivateData hides other users' jobs from this account" >&2
    exit 77
fi
