# A base image with conda-forge's CPU build of PyTorch, a fraction of the size of PyPI's CUDA build.
# .ci/run mounts micromamba into the build.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN micromamba create --quiet --yes --root-prefix /tmp/mamba --prefix /opt/conda \
      --ssl-verify /etc/ssl/certs/ca-certificates.crt --channel conda-forge \
      python=3.11 pip 'pytorch=2.13.*=cpu_generic*' 'torchvision=0.28.*=cpu*' \
    && rm -r /tmp/mamba /opt/conda/include /opt/conda/lib/python3.11/site-packages/torch/include
ENV PATH=/opt/conda/bin:$PATH
