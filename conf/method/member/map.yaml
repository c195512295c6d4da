defaults:
  - /method/map@_here_

_partial_: true
