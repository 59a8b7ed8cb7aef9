#!/bin/sh
# Both packages run this before an upgrade too. At a removal, dpkg says "remove", and rpm that 0 copies will be left.
set -e

case $1 in
remove | 0)
    if [ -d /run/systemd/system ]; then
        systemctl stop nodetriage.service
    fi
    if command -v systemctl >/dev/null; then
        systemctl --quiet disable nodetriage.service || true
    fi
    echo "The account nodetriage, /etc/nodetriage and the data in /var/lib/nodetriage are kept."
    ;;
esac
