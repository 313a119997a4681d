# A residual net from scratch, up a ramp to 160 px, beside baselines at 160, 112 and 80 px.
#
#   resladder run photos --data SOURCE
#
# The lengths suit about ten thousand photographs. --length multiplies them all.
name: photos
data: {val_share: 0.1}     # curves and choices use this slice of the training images
net: {family: resnet, width: 16, depth: [0, 0, 1, 1], stride: 2}

solver:
  optimizer: muon
  batch: 128
  rate: 0.2
  muon_rate: 0.15
  schedule: linear
  warmup: 0.05
  label_smoothing: 0.1
augmentation: {flip: true, crop: 0.5, crop_from: 192, full_at: 160}

arms:
  ladder:
    rungs:
      - {size: 160, epochs: 12, ramp: {start: 48, power: 2, until: 0.95}}

  top-short:
    # So short a run needs more steps.
    solver: {batch: 64, rate: 0.1, muon_rate: 0.1, hold: 0.3}
    rungs: [{size: 160, epochs: 5}]
  top-long: {rungs: [{size: 160, epochs: 10}]}

  small-short: {rungs: [{size: 112, epochs: 7}]}
  small-long: {rungs: [{size: 112, epochs: 14}]}
  half: {rungs: [{size: 80, epochs: 14}]}
