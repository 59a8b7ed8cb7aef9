format: 1
id: set-queue-access
title: Set who may submit to a queue
scheduler: torque
task: 140
guide: >-
  Replaces both lists; with both blank, everyone may. **Any group** sets `acl_group_sloppy`, without
  which only a user's primary group counts. **Either list** sets `acl_logic_or`, without which a user
  must be on both. You see who loses access before you confirm. A change **for now** enters the
  register, with its undo.
params:
  queue: text
  groups: {type: text, optional: true}
  users: {type: text, optional: true}
  membership: {type: choice, label: Membership counts in, choices: [any-group, primary-group]}
  needed: {type: choice, label: A user must be on, choices: [either-list, both-lists]}
  lasts: {type: choice, label: The change is, choices: [for-now, for-good]}
steps:
  - {id: set_access, title: Set the access lists, act: torque.set_access}
