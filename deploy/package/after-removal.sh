#!/bin/sh
# Even a purge keeps the data: it is the only copy of the evidence.

if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi
