# A pretrained ConvNeXt, fine-tuned up a ramp to 224 px, beside baselines at 224 and at 128 px.
#
#   resladder run finetune --data SOURCE
#
# The lengths suit one or two thousand photographs. --length multiplies them all.
name: finetune
data: {val_share: 0.15}    # curves and choices use this slice of the training images
net: timm:convnext_atto.d2_in1k

# Every arm has the same solver and augmentation, so they differ in size and length alone.
solver:
  optimizer: adamw
  batch: 16
  rate: 2e-4
  layer_rates: {head: 10}  # the head is new, and has further to go
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.1
  label_smoothing: 0.1
augmentation: {flip: true, crop: 0.6, crop_from: 256, full_at: 224}

arms:
  ladder:
    rungs:
      # This net shrinks an image 32 times, so the sizes are multiples of 32.
      - {size: 224, epochs: 6, ramp: {start: 96, unit: 32, power: 2, until: 0.95}}

  top-short: {rungs: [{size: 224, epochs: 1.5}]}
  top-medium: {rungs: [{size: 224, epochs: 3}]}
  top-long: {rungs: [{size: 224, epochs: 6}]}

  small-short: {rungs: [{size: 128, epochs: 3}]}
  small-medium: {rungs: [{size: 128, epochs: 6}]}
  small-long: {rungs: [{size: 128, epochs: 12}]}
