# The layer of the images that run a net. A base image that has PyTorch keeps its own build.
set -eu
pip install --no-deps -r /opt/torch.txt
pip show --quiet torch 2>/dev/null ||
  pip install ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch==2.14.1 torchvision==0.29.1
# Fail the build if torchvision does not fit this torch.
python -c 'import timm'
