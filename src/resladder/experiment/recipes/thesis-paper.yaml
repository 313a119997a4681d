# Liu's thesis with its published settings. On a CPU it takes days, so try it with --length 0.01.
#
#   resladder run thesis-paper --data SOURCE --length 0.01
#
# The thesis gives no length for the later rungs. Each takes a quarter of the first one's steps.
name: thesis-paper
net: net-3

solver:
  batch: 256
  rate: 0.01
  momentum: 0.9
  weight_decay: 5e-4
  schedule: drops          # tenfold after 50,000 and 100,000 of 120,000 steps

loop:
  test_every: 1000
  checkpoint_every: 10000

arms:
  added:
    rungs:
      - {size: 8, steps: 120000}
      - {size: 16, steps: 30000, filters: [16], init: gaussian/100, solver: {rate: 0.001}}
      - {size: 32, steps: 30000, filters: [24], init: gaussian/100, solver: {rate: 0.001}}
  scaled:
    rungs:
      - {size: 8, steps: 120000}
      - {size: 16, steps: 30000, solver: {rate: 0.001}}
      - {size: 32, steps: 30000, solver: {rate: 0.001}}

  # At 32 px the rate of 0.01 diverges, so the baselines take the later rungs' rate.
  scratch: {rungs: [{size: 32, steps: 120000, solver: {rate: 0.001}}]}
  scratch-24: {rungs: [{size: 32, steps: 120000, filters: [24], solver: {rate: 0.001}}]}
