format: 1
id: after-reboot
title: The site's steps after a reboot
guide: A rolling update puts one of the site's runbooks in the place of this one.
part: true
params:
  node: node
steps:
  - {id: none, title: There are none, end: succeeded}
