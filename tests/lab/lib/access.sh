# shellcheck shell=bash
# shellcheck disable=SC2154 # The lab script sources this after the files that set its variables.
# Makes an instance's keys, and the SSH configuration that reaches its hosts from the machine.

# ssh_config HOST...: the given hosts go through their sockets, and no other can be reached.
ssh_config() {
    local host
    for host; do
        printf 'Host %s\n    ProxyCommand socat - UNIX-CONNECT:%s\n' "$host $host.lab" "$LAB_DIR/ssh/$host.sock"
    done
    cat <<CONFIG
Host *
    ProxyCommand false
    IdentityFile $LAB_DIR/ssh/id
    IdentitiesOnly yes
    UserKnownHostsFile $LAB_DIR/ssh/known_hosts
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
    UpdateHostKeys no
CONFIG
}

make_access() {
    local folder=$LAB_DIR/ssh host
    mkdir -m 700 "$folder"
    ssh-keygen -q -t ed25519 -N '' -C lab -f "$folder/id"
    for host in "${hosts[@]}"; do
        ssh-keygen -q -t ed25519 -N '' -C '' -f "$LAB_DIR/$host.key"
        echo "$host,$host.lab $(<"$LAB_DIR/$host.key.pub")"
    done >"$folder/known_hosts"
    ssh_config "${hosts[@]}" >"$folder/ssh_config"
    ssh_config head >"$folder/ssh_config.head-only"
    # ssh refuses an included file that belongs to another user, so those stay root's.
    chown "${SUDO_UID:-0}" "$folder" "$folder/id"
}
