# shellcheck shell=sh

# fence NAME ACCOUNT
fence() {
    file=$(own_file fence) || return
    case $(stat -f -c %T "${file%/*}") in tmpfs | ramfs) echo "${file%/*} would not outlast a reboot" >&2 && return 1 ;; esac
    restrict_start fence "START = (\$(START)) && (TARGET.Owner =?= \"$2\")
NodetriageFence = \"$1\"
STARTD_ATTRS = \$(STARTD_ATTRS) NodetriageFence" "*) && (TARGET.Owner =?= \"$2\")"
}

# Asks the running startd, so a fence that it has not read, or that a later file overrides, admits "anyone".
fences() {
    file=$(own_file fence) || return
    [ -e "$file" ] || return 0
    account=$(condor_config_val -startd START | sed -n 's/^(.*) && (TARGET.Owner =?= "\([^"]*\)")$/\1/p')
    echo "$1|$(condor_config_val FULL_HOSTNAME)|${account:-anyone}"
}

job_marks() {
    pgrep -x condor_starter || [ $? = 1 ]
}

head_marks() {
    for node; do
        slots=$(condor_status -constraint "Machine == \"$node\"" -af GlobalJobId Start) || return
        printf '%s\n' "$slots" | awk -v node="$node" 'NF {
            print node ":answers"
            if ($1 != "undefined") print $1
            if ($NF != "false") print node ":open"
        }'
    done
}
