# Learn batch after batch without the old data, whether or not a batch brings new classes.
#
#   resladder run learnpp --data SOURCE --name first
#   resladder learn first --data MORE --name second
#
# To start from one real batch, whole, pass --set batches={}.
name: learnpp
net: {family: resnet, width: 32, depth: [0, 0, 1], stride: 2}

batches:                   # how SOURCE is dealt out, to try the method on it
  count: 4
  images: 2500
  classes: random          # or accumulate, or disjoint

solver:
  optimizer: muon
  batch: 64
  rate: 0.1
  muon_rate: 0.1
  schedule: linear
  warmup: 0.05
  label_smoothing: 0.02
  restart: false

augmentation: {shift: 0.06}

arms:
  ensemble:
    learner:
      method: learn++
      members: 3
      even_share: 0.8      # most of each draw ignores the boosting weights
      vote: gated          # a classifier that cannot forget says which batches to hear
    rungs:                 # each member climbs a ladder
      - {size: 16, epochs: 4}
      - {size: 32, epochs: 3}
  sequential:              # one net, retrained on each batch
    learner: {method: sequential}
    rungs: [{size: 32, epochs: 8}]
  joint:                   # one net given all the batches at once
    learner: {method: joint}
    rungs: [{size: 32, epochs: 8}]
