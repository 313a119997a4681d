# The thesis's four nets at 8 px, to choose the one that a ladder starts from.
#
#   resladder run base-nets --data SOURCE
name: base-nets

solver: {batch: 256, rate: 0.01, schedule: linear, warmup: 0.05}

arms:
  net-1: {net: net-1, rungs: [{size: 8, epochs: 20}]}
  net-2: {net: net-2, rungs: [{size: 8, epochs: 20}]}
  net-3: {net: net-3, rungs: [{size: 8, epochs: 20}]}
  net-4: {net: net-4, rungs: [{size: 8, epochs: 20}]}
