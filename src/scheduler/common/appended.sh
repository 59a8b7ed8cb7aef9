# shellcheck shell=sh

# appended [INODE OFFSET]: prints a file's inode, an offset and "open", "closed" or "midway", then up to 16 MB from there.
appended() {
    files=$(accounting_files) || return
    chosen='' offset=0 how=open found=''
    while IFS= read -r file; do
        [ -n "$file" ] || continue
        facts=$(stat -L -c '%i %s' -- "$file") || return
        if [ -n "$found" ]; then
            [ "$size" -le "$offset" ] || { how=closed && break; }
            offset=0
        elif [ "${facts% *}" = "${1:-}" ]; then
            found=yes offset=$2
        fi
        chosen=$file inode=${facts% *} size=${facts#* }
    done <<FILES
$files
FILES
    [ -n "$chosen" ] || { echo "0 0 open" && return; }
    [ -r "$chosen" ] || { echo "this account may not read $chosen" >&2 && return 77; }
    [ "$size" -ge "$offset" ] || offset=0
    [ $# -gt 0 ] || [ "$size" -le 1000000 ] || offset=$((size - 1000000)) how=midway
    echo "$inode $offset $how"
    tail -c "+$((offset + 1))" -- "$chosen" | head -c 16000000
}
