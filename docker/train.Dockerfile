# Every stage but `dataset` and `weights`. PyPI's torch is built for CUDA 13. For another build,
# set TORCH_INDEX, or a BASE_IMAGE that has one.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}
ENV PATH=/opt/venv/bin:$PATH PIP_PYTHON=/opt/venv/bin/python PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 HOME=/tmp USER=resladder
COPY docker/base.sh docker/base.txt /opt/
RUN sh /opt/base.sh

ARG TORCH_INDEX=
COPY docker/torch.sh docker/torch.txt /opt/
RUN sh /opt/torch.sh
# GKE mounts the NVIDIA driver's libraries here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64

COPY pyproject.toml README.md /opt/resladder/
COPY src /opt/resladder/src
RUN pip install --no-deps /opt/resladder
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["resladder"]
