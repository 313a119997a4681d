# The thesis's net and its two ladders on a modern schedule, beside tuned baselines.
#
#   resladder run thesis --data SOURCE
#
# docs/results.md has what to expect of it.
name: thesis
net: net-3

solver:
  batch: 256
  rate: 0.01
  layer_rates: {conv1: 0.1}    # it reads pixels on the 0-255 scale
  schedule: linear
  warmup: 0.05
  restart: false               # one schedule spans all of a ladder's rungs

augmentation: {flip: true}

arms:
  added:
    rungs:
      - {size: 8, epochs: 8}
      - {size: 16, epochs: 8, filters: [16]}
      - {size: 32, epochs: 0.5, filters: [24]}
  scaled:
    rungs:
      - {size: 8, epochs: 8}
      - {size: 16, epochs: 8}
      - {size: 32, epochs: 0.5}

  # Each ladder is compared with the baselines that end in its own net.
  scratch-short:
    solver: &tuned {rate: 0.006, layer_rates: {conv1: 0.05}}
    rungs: [{size: 32, epochs: 4}]
  scratch-medium: {solver: *tuned, rungs: [{size: 32, epochs: 8}]}
  scratch-long: {solver: *tuned, rungs: [{size: 32, epochs: 14}]}
  wide-short: {solver: *tuned, rungs: [{size: 32, epochs: 4, filters: [24]}]}
  wide-medium: {solver: *tuned, rungs: [{size: 32, epochs: 7, filters: [24]}]}
  wide-long: {solver: *tuned, rungs: [{size: 32, epochs: 12, filters: [24]}]}
