# shellcheck shell=sh

# has_hash SHA256 PATH [SHA256 PATH...]
has_hash() {
    while [ $# -gt 0 ]; do
        [ "$(sha256sum <"$2")" = "$1  -" ] || return
        shift 2
    done
}

# still_short NODE: Slurm drops the flag when the node registers with all its memory.
still_short() {
    scontrol -a show node "$1" | sed -n '/^   State=/{ p; q; }' | grep -q INVALID_REG
}

# validate TEXT HOST...: has Slurm read a candidate, and print the nodes that it has on each host.
validate() {
    candidate=$(mktemp) || return
    trap 'rm -f "$candidate"' EXIT
    printf %b "$1" >"$candidate" || return
    shift
    for host; do SLURM_CONF=$candidate scontrol show aliases "$host" || return; done
}

# edit_conf PATH OLD_SHA256 NEW_SHA256 FROM TO TEXT: replaces those bytes. The new file is written
# beside the old one and renamed only if its hash is right, so a full disk changes nothing.
edit_conf() {
    real=$(readlink -f "$1") || return
    if cp -a "$real" "$real.nodetriage" && mv "$real.nodetriage" "$real.before-nodetriage" &&
        cp -a "$real" "$real.nodetriage" &&
        { head -c "$4" "$real" && printf %b "$6" && tail -c "+$(($5 + 1))" "$real"; } >"$real.nodetriage" &&
        sync "$real.nodetriage" && has_hash "$3" "$real.nodetriage" "$2" "$real"; then
        printf '%s %s\n' "$3" "$real" >/run/nodetriage/last-edited-conf && mv "$real.nodetriage" "$real"
    else
        rm -f "$real.nodetriage"
        return 1
    fi
}

# copy_conf PATH OLD_SHA256 NEW_SHA256 HOSTLIST: a node whose file is not the old one keeps it.
copy_conf() {
    # shellcheck disable=SC2016 # The node's shell expands these.
    replace='f=$(readlink -f "$1") && [ "$(sha256sum <"$f")" = "$2  -" ] && cp -a "$f" "$f.nodetriage" &&
        printf %s "$text" | base64 -d >"$f.nodetriage" && [ "$(sha256sum <"$f.nodetriage")" = "$3  -" ] && mv "$f.nodetriage" "$f"'
    script=$(mktemp) || return
    # shellcheck disable=SC2016 # The path travels in base64 too, so that the node's shell cannot read it as syntax.
    printf '{ text="%s"\nset -- "$(echo %s | base64 -d)" %s %s\n%s; }\n' \
        "$(base64 "$1")" "$(printf %s "$1" | base64 -w 0)" "$2" "$3" "$replace" >"$script"
    # shellcheck disable=SC2016 # The inner shell expands these.
    scontrol show hostnames "$4" | xargs -P 32 -n 1 sh -c '
        timeout 30 ssh -T -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=5 -o LogLevel=ERROR -- "$1" sh -s <"$0" ||
            echo "slurm.conf was not copied to $1" >&2' "$script"
    rm -f "$script"
}

# Needs no answer from the controller.
saved_conf() {
    read -r _ real </run/nodetriage/last-edited-conf && sha256sum -- "$real" "$real.before-nodetriage"
}

is_as_we_left_it() {
    read -r hash real </run/nodetriage/last-edited-conf && has_hash "$hash" "$real"
}

# Prints up, gone or silent. A controller that is only slow is DOWN to `scontrol ping` too. Its
# process is renamed by a reconfigure, so the name is not matched whole.
controller_state() {
    said=$(scontrol ping)
    case $said in
    *" UP"*) echo up ;;
    *" DOWN"*)
        pgrep '^slurmctld' >/dev/null
        case $? in 0) echo silent ;; 1) echo gone ;; *) return 1 ;; esac
        ;;
    *) return 1 ;;
    esac
}

controller_is_gone() {
    [ "$(controller_state)" = gone ]
}

# restore_conf PATH
restore_conf() {
    cp -a "$1.before-nodetriage" "$1.nodetriage" && mv "$1.nodetriage" "$1" && systemctl restart slurmctld
}
