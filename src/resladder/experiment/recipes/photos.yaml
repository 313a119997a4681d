# A residual net from scratch, up a ramp to 160 px, beside baselines at 160 and at 96 px.
#
#   resladder run photos --data SOURCE
#
# The lengths suit about ten thousand photographs. --length multiplies them all.
name: photos
data: {val_share: 0.1}     # curves and choices use this slice of the training images
net: {family: resnet, width: 24, depth: [0, 1, 1, 1], stride: 2}

# Every arm has the same solver and augmentation, so they differ in size and length alone.
solver:
  optimizer: muon
  batch: 64
  rate: 0.1
  muon_rate: 0.05
  schedule: linear
  warmup: 0.05
  hold: 0.3
  label_smoothing: 0.1
augmentation: {flip: true, crop: 0.5, crop_from: 192, full_at: 160}

arms:
  ladder:
    rungs:
      - {size: 160, epochs: 14, ramp: {start: 48, power: 2, until: 0.95}}

  top-short: {rungs: [{size: 160, epochs: 3}]}
  top-medium: {rungs: [{size: 160, epochs: 6}]}
  top-long: {rungs: [{size: 160, epochs: 12}]}

  small-short: {rungs: [{size: 96, epochs: 4}]}
  small-medium: {rungs: [{size: 96, epochs: 9}]}
  small-long: {rungs: [{size: 96, epochs: 18}]}
