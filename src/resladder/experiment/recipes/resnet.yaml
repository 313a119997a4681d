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
  restart: false           # one schedule spans all of a ladder's rungs

augmentation: {flip: true}

arms:
  ladder:
    # The higher rungs need enough rate left to adapt to their sizes.
    solver: &climbing {muon_rate: 0.05, hold: 0.5}
    rungs:
      - {size: 32, epochs: 6}
      - {size: 40, epochs: 4}
      - {size: 48, epochs: 3, augmentation: {shift: 0.03}}
      - {size: 64, epochs: 1.5, augmentation: {shift: 0.02}}

  # Or let it choose the rungs for a time budget:
  # auto: {ladder: auto, size: 64, seconds: 180, solver: *climbing}

  scratch-short: {rungs: [{size: 64, epochs: 4}]}
  scratch-medium:
    solver: {muon_rate: 0.08}
    augmentation: {shift: 0.03}
    rungs: [{size: 64, epochs: 7}]
  scratch-long:
    solver: {muon_rate: 0.06}
    augmentation: {shift: 0.06}
    rungs: [{size: 64, epochs: 13}]
