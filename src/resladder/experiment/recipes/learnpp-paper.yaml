# Medera and Babinec's Learn++ with its published settings, for 28 px digits.
#
#   resladder run learnpp-paper --data MNIST
name: learnpp-paper
net: lenet

batches:
  count: 4
  images: 2500
  classes: random          # or accumulate, or disjoint

solver:
  optimizer: levenberg-marquardt
  batch: 25                # gradients are summed, so the rate is that of single examples
  rate: 5e-5
  drops: [[0.15, 0.4], [0.55, 0.2]]    # 2e-5 from epoch 4 of 20, and 1e-5 from epoch 12

loop: {precision: float32}

arms:
  ensemble:
    learner: {method: learn++, members: 5, vote: paper}
    rungs: [{size: 28, epochs: 20}]
  sequential:
    learner: {method: sequential}
    rungs: [{size: 28, epochs: 40}]
  joint:
    learner: {method: joint}
    rungs: [{size: 28, epochs: 40}]
