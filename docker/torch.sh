# The layer of the image that runs a net. A base image that has PyTorch keeps its own build.
set -eu
pip install --no-deps -r /opt/torch.txt
pip show --quiet torch 2>/dev/null ||
  pip install ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch==2.14.1 torchvision==0.29.1
# On a GPU, torch compiles some kernels when they are first used, which takes a C compiler.
if python -c 'import torch; exit(not torch.version.cuda)' && ! command -v cc; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends gcc libc6-dev
  rm -r /var/lib/apt/lists/*
fi
# Fail the build if torchvision does not fit this torch.
python -c 'import timm'
