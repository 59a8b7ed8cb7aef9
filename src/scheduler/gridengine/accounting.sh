# shellcheck shell=sh

# The file is made when the first job ends.
accounting_files() {
    common=${SGE_ROOT:-/var/lib/gridengine}/${SGE_CELL:-default}/common
    [ -d "$common" ] || { echo "there is no $common; export SGE_ROOT and SGE_CELL in the cluster's setup line" >&2 && return 1; }
    [ ! -e "$common/accounting" ] || { echo "$common/accounting" && return; }
    ! qconf -sconf | grep -q 'accounting=false' || { echo "reporting_params has accounting=false" >&2 && return 1; }
}

# records_of NUMBER: qacct would read all of a file that may hold years.
records_of() {
    file=$(accounting_files) || return
    [ -n "$file" ] || return 0
    [ -r "$file" ] || { echo "this account may not read $file" >&2 && return 77; }
    tail -c 500000000 -- "$file" | grep -aF ":$1:" | awk -F: -v number="$1" '$6 == number'
    [ "$(stat -L -c %s -- "$file")" -le 500000000 ] || echo cut
}
