# The thesis's ablation: nine ways to start the filters that are added from 16 to 32 px.
#
#   resladder run filter-inits --data SOURCE
#
# The arms begin alike, so the 16 px rung is trained once.
name: filter-inits
net: net-3

solver: {batch: 256, rate: 0.001, schedule: linear, warmup: 0.05}

arms:
  zero:
    rungs:
      - &small {size: 16, epochs: 6, solver: {rate: 0.003}}
      - {size: 32, epochs: 1, filters: [24], init: zero}
  gaussian:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: gaussian}
  gaussian-10:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: gaussian/10}
  gaussian-100:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: gaussian/100}
  gaussian-1000:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: gaussian/1000}
  flip-horizontal:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: flip-horizontal}
  flip-vertical:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: flip-vertical}
  flip-diagonal:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: flip-diagonal}
  flip-centre:
    rungs:
      - *small
      - {size: 32, epochs: 1, filters: [24], init: flip-centre}
