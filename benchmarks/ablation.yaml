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
  restart: false

augmentation: {flip: true}

arms:
  recipe:
    solver: &climbing {muon_rate: 0.05, hold: 0.5}
    rungs: &rungs
      - {size: 32, epochs: 6}
      - {size: 40, epochs: 4}
      - {size: 48, epochs: 3, augmentation: {shift: 0.03}}
      - &top {size: 64, epochs: 1.5, augmentation: {shift: 0.02}}
  auto: {ladder: auto, size: 64, seconds: 180, solver: *climbing}
  ramp:
    solver: *climbing
    rungs: [{size: 64, epochs: 14.5, ramp: {start: 32, power: 2, until: 0.9, unit: 4}}]
  random-sizes:
    solver: *climbing
    rungs: [{size: 64, epochs: 14.5, ramp: {start: 32, power: 2, until: 0.9, jitter: 0.25}}]
  growing-batch:
    solver: *climbing
    rungs: [{size: 64, epochs: 14.5, ramp: {start: 32, power: 2, until: 0.9, batch_power: 1}}]
  no-hold: {solver: {muon_rate: 0.05}, rungs: *rungs}
  two-rungs: {solver: *climbing, rungs: [{size: 32, epochs: 16}, *top]}

  scratch-medium:
    solver: {muon_rate: 0.08}
    augmentation: {shift: 0.03}
    rungs: [{size: 64, epochs: 7}]
  scratch-long:
    solver: {muon_rate: 0.06}
    augmentation: {shift: 0.06}
    rungs: [{size: 64, epochs: 13}]
