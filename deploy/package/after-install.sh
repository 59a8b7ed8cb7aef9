#!/bin/sh
# Both packages run this after an install and after an upgrade.
set -e

# ssh starts its jump through the account's shell, so that cannot be nologin. The account has no password.
getent passwd nodetriage >/dev/null ||
    useradd --system --user-group --no-create-home --home-dir /var/lib/nodetriage --shell /bin/sh nodetriage

# Neither folder belongs to the package, so no upgrade or removal touches what is in them.
[ -e /var/lib/nodetriage ] || install -d -m 700 -o nodetriage -g "$(id -g nodetriage)" /var/lib/nodetriage
[ -e /etc/nodetriage ] || install -d -m 750 -o nodetriage -g "$(id -g nodetriage)" /etc/nodetriage

if [ "$(stat -c %U /var/lib/nodetriage)" != nodetriage ]; then
    echo "/var/lib/nodetriage does not belong to the account nodetriage. Was the service run as root?"
    echo "See \"Moving to the package\" in /usr/share/doc/nodetriage/deploying.md."
fi
for by_hand in /etc/systemd/system/nodetriage.service /usr/local/bin/nodetriage; do
    if [ -f $by_hand ]; then
        echo "$by_hand is used in place of the package's file. Remove it to use the package's."
    fi
done

if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart nodetriage.service || echo "nodetriage did not start again. See: journalctl -u nodetriage"
fi
