format: 1
id: burn-in
title: Run the site's burn-in
part: true
params:
  node: node
steps:
  - {id: start_burn_in, title: Start it, act: reboot.start_burn_in, guide: The node takes no jobs meanwhile.}
  - id: burnt_in
    title: Wait for its result
    wait: {probe: reboot.burn_in, until: result.passed, fail_if: result.failed, deadline: 12h}
    retry_from: start_burn_in
  - id: unharmed
    title: Has the load brought out a fault?
    wait: {probe: node.health, until: not result.unfit, fail_if: result.unfit, deadline: 5min}
    with: {this_boot: "true"}
