# A residual net up a ladder to 64 px, beside tuned baselines of three lengths.
#
#   resladder run resnet --data SOURCE
#
# docs/results.md has what to expect of it. For other sizes, add --set scale=0.5 (32 px),
# scale=2.5 (160 px) or scale=3.5 (224 px).
name: resnet
net: {family: resnet, width: 32, depth: [0, 1, 2], stride: 2}

solver:
  optimizer: muon
  batch: 128
  rate: 0.2
  muon_rate: 0.1
  schedule: linear
  warmup: 0.05
  label_smoothing: 0.1
  flip: true
  restart: false           # one schedule spans all of a ladder's rungs

arms:
  ladder:
    solver: {hold: 0.3}    # the top rung needs enough rate left to adapt to its size
    rungs:
      - {size: 32, epochs: 4}
      - {size: 48, epochs: 2}
      - {size: 64, epochs: 1, solver: {batch: 64}}

  # Or let it choose the rungs for a time budget:
  # auto: {ladder: auto, size: 64, seconds: 60, solver: {hold: 0.3}}

  scratch-short: {rungs: [{size: 64, epochs: 3}]}
  scratch-medium: {rungs: [{size: 64, epochs: 4.5}]}
  scratch-long: {rungs: [{size: 64, epochs: 7}]}
