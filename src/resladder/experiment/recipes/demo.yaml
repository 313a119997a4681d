# A ladder beside training from scratch, on 5,000 handwritten digits. It takes about a minute.
#
#   resladder run demo
#
# Any setting can also be changed from the shell, as in --set solver.batch=64.
name: demo
data:
  source: sample:digits    # or a folder, an archive or an s3:// address; --data replaces it
  test_share: 0.2          # set aside if the source has no test split
seeds: [0]                 # several seeds give a mean and a spread
net: net-3                 # net-1 to net-4, resnet, or your own module:factory

solver:
  batch: 64
  rate: 0.002
  schedule: linear         # down to zero
  warmup: 0.05
  restart: false           # one schedule spans all of a ladder's rungs

augmentation:
  shift: 0.04              # move images by up to this share of their side

arms:
  # A ladder: each rung starts from the last one's upscaled parameters.
  ladder:
    rungs:
      - {size: 8, epochs: 10, solver: {rate: 0.01}}
      - {size: 16, epochs: 10, solver: {rate: 0.005}}
      - {size: 32, epochs: 2}

  # Baselines: one rung each. The speed-up is interpolated among them.
  scratch-short: {rungs: [{size: 32, epochs: 3}]}
  scratch-medium: {rungs: [{size: 32, epochs: 8}]}
  scratch-long: {rungs: [{size: 32, epochs: 24}]}
