defaults:
  - /method/svi@_here_

_partial_: true
particles: ${mc.train}
