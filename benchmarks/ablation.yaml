# The resnet recipe's ladder with one ingredient changed at a time, and the automatic ladder.
#
#   resladder run benchmarks/ablation.yaml --data SOURCE
name: ablation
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
  restart: false

arms:
  recipe:
    solver: &held {hold: 0.3}
    rungs: &rungs
      - &low {size: 32, epochs: 4}
      - &middle {size: 48, epochs: 2}
      - {size: 64, epochs: 1, solver: {batch: 64}}
  auto: {ladder: auto, size: 64, seconds: 270, solver: *held}
  no-hold: {rungs: *rungs}
  whole-batch: {solver: *held, rungs: [*low, *middle, {size: 64, epochs: 1}]}

  scratch-short: {rungs: [{size: 64, epochs: 3}]}
  scratch-medium: {rungs: [{size: 64, epochs: 4.5}]}
