# shellcheck shell=bash
# The faults of the Torque simulator.

stage_offline() {
    local job
    job=$(submit "$1" cms001)
    on head pbsnodes -o -N 'fan 3 alarm on the BMC, check before the next jobs' "$1"
    echo "$job"
}
mend_offline() { on head pbsnodes -c -N '' "$1"; }

stage_not_responding() {
    on "$1" lab-stop pbs_mom
    scheduler_wait_lost "$1"
}
mend_not_responding() {
    on "$1" lab-stop pbs_mom
    on "$1" pbs_mom
    scheduler_wait_back "$1"
}

stage_health_error() {
    on "$1" tee /var/spool/torque/mom_priv/health_check <<<'echo "ERROR scratch is full, 0 blocks free"' >/dev/null
    scheduler_wait_lost "$1"
}
mend_health_error() {
    on "$1" rm -f /var/spool/torque/mom_priv/health_check
    scheduler_wait_back "$1"
}

stage_controller_down() { on head lab-stop pbs_server; }
mend_controller_down() {
    on head lab-stop pbs_server
    on head pbs_server
}

stage_maui_down() { on head lab-stop maui; }
mend_maui_down() {
    on head lab-stop maui
    on head maui
}
